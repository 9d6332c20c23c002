"""Generate what students get from a solution file, without ever overwriting their work."""

import contextlib
import hashlib
import io
import json
import runpy
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jupytext
import nbformat

from course_lib.checks import (
    PRACTICE_SEED,
    Assignment,
    builtin_names,
    load_assignment,
    local_runner,
    render_text,
    run_assignment,
)
from course_lib.checks.assignment import CHECKS_FILE, HIDDEN_CHECKS_FILE, SOLUTION_FILE
from course_lib.core.errors import CourseError
from course_lib.grading.release_cells import Cell, student_cells

NOTEBOOK_FORMAT = 1  # of the "course" metadata, in the notebook and in its cells
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


@dataclass
class Release:
    """An assignment, its solution file, and the folder for the students' copy."""

    assignment: Assignment
    solution: Path
    folder: Path

    @property
    def notebook_path(self) -> Path:
        return self.folder / f"{self.assignment.name}.ipynb"

    def files(self) -> dict[Path, str]:
        """The text of each file that students get."""
        files = {self.notebook_path: self.notebook()}
        if checks := self._own_checks():
            files[self.folder / self._checks_name()] = checks.read_text(encoding="utf-8")
        return files

    def notebook(self, *, solved: bool = False) -> str:
        """The notebook's text, which depends on nothing but the solution and the checks."""
        source = jupytext.reads(self.solution.read_text(encoding="utf-8-sig"), fmt="py:percent")
        checks = self._own_checks()
        cells = student_cells(
            self.assignment,
            [(cell.cell_type, cell.source) for cell in source.cells],
            self._checks_name() if checks else None,
            self._checkable(),
            solved=solved,
        )
        course = {
            "format": NOTEBOOK_FORMAT,
            "assignment": self.assignment.name,
            "digest": _digest(cell.source for cell in cells),
        }
        notebook = nbformat.v4.new_notebook(
            cells=[self._node(cell, position) for position, cell in enumerate(cells)],
            metadata={"course": course, "kernelspec": KERNEL, "language_info": {"name": "python"}},
        )
        return nbformat.writes(notebook) + "\n"

    def _node(self, cell: Cell, position: int) -> nbformat.NotebookNode:
        metadata: dict[str, object] = {"tags": [f"course-{cell.role}"]}
        if cell.exercise:
            points = self.assignment[cell.exercise].points
            metadata["course"] = {"exercise": cell.exercise, "points": points}
        new = nbformat.v4.new_markdown_cell if cell.is_markdown else nbformat.v4.new_code_cell
        return new(cell.source, id=f"{cell.role}-{position}", metadata=metadata)

    def _checks_name(self) -> str:
        return f"{self.assignment.name}_{CHECKS_FILE}"

    def _own_checks(self) -> Path | None:
        source = self.assignment.source
        return source / CHECKS_FILE if source and (source / CHECKS_FILE).is_file() else None

    def _checkable(self) -> set[str]:
        checks = self._own_checks()
        if self.assignment.source and not checks:
            return set()
        public = load_assignment(checks) if checks else self.assignment
        if any(prop.hidden for exercise in public.exercises for prop in exercise.properties):
            raise CourseError(
                f"students get all of {CHECKS_FILE}: move its hidden properties to "
                f"{HIDDEN_CHECKS_FILE}"
            )
        return {exercise.name for exercise in public.exercises}


def find_releases(folder: Path, only: str | None = None) -> list[Release]:
    """The assignments of a checkout of the course, or the one in an instructor's own folder."""
    if (folder / SOLUTION_FILE).is_file():
        assignment = load_assignment(folder.resolve())
        return [Release(assignment, folder / SOLUTION_FILE, folder / "release")]
    names = [load_assignment(only).name] if only else builtin_names()
    solutions = [folder / "solutions" / f"{name}.py" for name in names]
    releases = [
        Release(load_assignment(solution.stem), solution, folder / "exercises")
        for solution in solutions
        if solution.is_file()
    ]
    if not releases:
        raise CourseError(
            f"{folder.resolve()} holds neither a {SOLUTION_FILE} nor the course's solutions folder"
        )
    return releases


def write_release(release: Release) -> list[Path]:
    """Write the students' files, and return those that changed."""
    _require_full_marks(release)
    files = release.files()
    path = release.notebook_path
    if path.exists() and not _is_untouched(path):
        raise CourseError(
            f"{path} has been edited, so it is left as it is. Move it away and release again."
        )
    release.folder.mkdir(exist_ok=True)
    changed = [p for p, text in files.items() if not p.exists() or p.read_bytes() != text.encode()]
    for path in changed:
        path.write_bytes(files[path].encode())
    return changed


def _require_full_marks(release: Release) -> None:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            namespace = runpy.run_path(str(release.solution))
    except Exception as error:
        message = f"{release.solution} does not run: {type(error).__name__}: {error}"
        raise CourseError(message) from error
    for result in run_assignment(release.assignment, local_runner(namespace), PRACTICE_SEED):
        if result.status == "grader_error":
            cause = result.message.rpartition("\n")[2]
            raise CourseError(f"a check of {result.name} does not run: {cause}")
        if not result.passed:
            raise CourseError(f"{release.solution} fails its checks.\n{render_text(result)}")


def _digest(sources: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(sources)).encode()).hexdigest()[:16]


def _is_untouched(path: Path) -> bool:
    """Whether a notebook's cells are still the ones that it was released with."""
    try:
        notebook = json.loads(path.read_bytes())
        sources = ("".join(cell["source"]) for cell in notebook["cells"])
        return notebook["metadata"]["course"]["digest"] == _digest(sources)
    except (ValueError, KeyError, TypeError):
        return False
