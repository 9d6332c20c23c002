"""Pack an assignment as a Gradescope autograder, and be that autograder.

The zip holds ``setup.sh``, ``run_autograder``, this package and the checks, but no solution.
On Gradescope, ``run_autograder`` runs this module.
"""

import hashlib
import io
import json
import os
import secrets
import sys
import zipfile
from dataclasses import replace
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from course_lib.checks import Assignment, ExerciseResult, load_assignment, render_text
from course_lib.checks.assignment import CHECKS_FILE, HIDDEN_CHECKS_FILE
from course_lib.core.errors import CourseError
from course_lib.grading.marking import data_files, mark
from course_lib.grading.results import Record, write_whole
from course_lib.grading.sandbox.process import Sandbox, Settings
from course_lib.grading.sandbox.selftest import confined, faults
from course_lib.grading.uploads import list_folder
from course_lib.grading.work import read_own_work

DISTRIBUTION = "unsupervised-learning-course"
MEMORY = 400 * 2**20  # for a child: Gradescope's default is 768 MB in all
NOT_REACHED = "The grader stopped before this exercise. Tell your instructor."
_PACKAGE = Path(__file__).parents[1]


def autograder_zip(assignment: Assignment, seconds: float) -> bytes:
    """The zip to upload. It holds hidden checks and a secret, so it is not for students."""
    files = {name: _PACKAGE / "grading/templates" / name for name in ("setup.sh", "run_autograder")}
    for upload in list_folder(_PACKAGE):
        if upload.path.parts[0] not in ("site", "_sources"):  # the book, and what builds it
            files[f"course_lib/{upload.path}"] = _PACKAGE / upload.path
    files |= {f"assignment/{name}": path for name, path in _own_files(assignment).items()}
    contents = {name: path.read_bytes() for name, path in files.items() if path.is_file()}

    needed = [line for line in requires(DISTRIBUTION) or [] if "extra ==" not in line]
    contents["requirements.txt"] = "\n".join([*needed, ""]).encode()
    which = "assignment" if assignment.source else assignment.name
    settings = {"assignment": which, "seconds": seconds, "secret": secrets.token_hex(16)}
    contents["settings.json"] = json.dumps(settings).encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            is_script = name in ("setup.sh", "run_autograder")
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, so that the mode counts even if Windows wrote it
            member.external_attr = (0o100755 if is_script else 0o100644) << 16
            data = content.replace(b"\r\n", b"\n") if is_script else content
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _own_files(assignment: Assignment) -> dict[str, Path]:
    """An instructor's checks, and the NumPy data files beside them."""
    source = assignment.source
    if source is None:
        return {}
    if source.is_file():
        return {CHECKS_FILE: source}
    files = [source / CHECKS_FILE, source / HIDDEN_CHECKS_FILE, *data_files(assignment)]
    return {path.name: path for path in files}


def run(root: Path) -> None:
    """Mark ``root/submission``, leaving a valid ``results.json`` at every moment."""

    def write(results: dict[str, Any]) -> None:
        write_whole(root / "results/results.json", json.dumps(results, allow_nan=False).encode())

    try:
        options = json.loads((root / "source/settings.json").read_text())
        assignment = load_assignment(options["assignment"])
        work = read_own_work(root / "submission")
        # The same work gets the same inputs, and changed work new ones: none can be memorised.
        seed = hashlib.sha256(f"{options['secret']}{work.digest()}".encode()).digest()[:6]
        record = Record("", "", int.from_bytes(seed))
        with Sandbox(_settings(root, options["seconds"])) as sandbox:
            mark(work, assignment, sandbox, record, lambda r: write(_results(r, assignment)))
        write(_results(record, assignment))
    except Exception as error:
        apology = "The grader failed. This is not your score: tell your instructor."
        write({"score": 0, "output": f"{apology}\n{type(error).__name__}: {error}"})
        raise


def _settings(root: Path, seconds: float) -> Settings:
    """All the guards if the kernel has them, and otherwise an unprivileged user."""
    full = Settings("full", seconds, MEMORY, (root / "source",))
    if not (found := faults(full)):
        return full
    if os.getuid() != 0:
        raise CourseError(f"cannot confine code without being root: {'; '.join(found)}")
    return confined(replace(full, confinement="nobody"), or_not=False)


def _results(record: Record, assignment: Assignment) -> dict[str, Any]:
    if record.problem and not record.exercises:
        advice = "Submit your notebook or script again."
        return {"score": 0, "output": f"Nothing was graded ({record.problem}). {advice}"}
    waiting = [
        ExerciseResult(exercise.name, "grader_error", None, exercise.points, NOT_REACHED)
        for exercise in assignment.exercises[len(record.exercises) :]
    ]
    tests = [
        test
        for number, result in enumerate([*record.exercises, *waiting], start=1)
        for test in _tests(number, result)
    ]
    lines = [f"Graded {', '.join(record.files)}.", *record.notes]
    if record.problem:
        lines.append("The grader failed on an exercise, so this total is not final.")
    return {
        "output": "\n".join(lines),
        "output_format": "text",
        "tests": tests,
        "extra_data": {"seed": record.seed, "attention": record.attention},
    }


def _tests(number: int, result: ExerciseResult) -> list[dict[str, Any]]:
    """One test for an exercise, and a second for its hidden checks, shown with the grades."""
    hidden = [prop for prop in result.properties if prop.hidden]
    parts = [(result.name, "visible", result)]
    if hidden:
        public = [prop for prop in result.properties if not prop.hidden]
        parts = [
            (result.name, "visible", _part(result, public)),
            (f"{result.name} (hidden checks)", "after_published", _part(result, hidden)),
        ]
    return [
        {
            "name": name,
            "number": f"{number}.{index}",
            "score": part.score or 0,
            "max_score": part.max_score,
            "status": "passed" if part.passed else "failed",
            "output": render_text(part),
            "output_format": "text",
            "visibility": visibility,
        }
        for index, (name, visibility, part) in enumerate(parts, start=1)
        if part.max_score or part.score
    ]


def _part(result: ExerciseResult, properties: list) -> ExerciseResult:
    passed = all(prop.passed for prop in properties)
    return replace(
        result,
        status="passed" if passed else "failed",
        score=round(sum(prop.score for prop in properties), 2),
        max_score=round(sum(prop.max_score for prop in properties), 2),
        message="" if passed else result.message,
        properties=properties,
    )


if __name__ == "__main__":
    run(Path(sys.argv[1]))
