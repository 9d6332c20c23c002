"""Pick the file to mark, and its helper modules, from all that a student sent."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from course_lib.checks import Assignment, builtin_names, load_assignment
from course_lib.core.errors import CourseError
from course_lib.grading.cells import read_cells
from course_lib.grading.program import Program
from course_lib.grading.submissions import CODE, Sender, Submission, is_download
from course_lib.grading.uploads import (
    MAX_STUDENT_BYTES,
    MEGABYTE,
    Unreadable,
    Upload,
    list_folder,
    on_disk,
    unzipped,
)

MAX_CODE_FILES = 100
_MAYBE_CODE = (".txt", ".json", "")  # what browsers and mail make of a notebook's name


@dataclass(eq=False)
class CodeFile:
    """A notebook or a script, read."""

    name: str
    program: Program
    sender: Sender
    modified: float

    @property
    def module(self) -> str:
        """The name to import it by. Canvas adds -1, -2, ... to a file that is sent again."""
        match = re.fullmatch(r"(?:.*/)?(\w+)(?:-\d+)?\.py", self.name)
        return match[1] if match else ""

    def imports(self) -> set[str]:
        text = "\n".join(cell.text for cell in self.program.cells)
        lines = re.findall(r"(?m)^[ \t]*(?:from +(\w+)|import +([\w, ]+))", text)
        return set(re.findall(r"\w+", " ".join(map("".join, lines)))) - {self.module}


@dataclass
class Work:
    """The code in a submission, oldest first, and what could not be read."""

    files: list[CodeFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # the names of files that hold no code

    def digest(self) -> str:
        """Changes when the work does."""
        code = [(file.name, file.sender.late, file.program.cells) for file in self.files]
        text = ascii((code, self.problems, self.others))
        return hashlib.sha256(text.encode()).hexdigest()

    def candidates(self, assignment: Assignment) -> list[CodeFile]:
        """The files that could be the answer, the one to mark last. Or `Unreadable`."""
        names = [exercise.name for exercise in assignment.exercises]
        found = [file for file in self.files if any(map(file.program.definition, names))]
        if not found:
            raise Unreadable(self._why_nothing(assignment))
        imported = set().union(*(file.imports() for file in found))
        found = [file for file in found if file.module not in imported] or found
        written = {file: sum(map(file.program.is_written, names)) for file in found}
        found = [file for file in found if written[file]] or found
        return sorted(found, key=lambda f: (f.sender.attempt, f.modified, written[f]))

    def helpers(self, main: CodeFile) -> dict[str, CodeFile]:
        """The student's own modules that `main` imports, directly or not."""
        modules = {file.module: file for file in self.files if file.module and file is not main}
        helpers: dict[str, CodeFile] = {}
        waiting = [main]
        while waiting:
            for name in sorted(waiting.pop().imports() & modules.keys() - helpers.keys()):
                helpers[name] = modules[name]
                waiting.append(modules[name])
        return helpers

    def builtin_assignment(self) -> Assignment | None:
        """The course's own assignment that this work answers most of, if any."""

        def defined(assignment: Assignment) -> int:
            programs = [file.program for file in self.files]
            return sum(any(p.definition(e.name) for p in programs) for e in assignment.exercises)

        best = max(map(load_assignment, builtin_names()), key=defined)
        return best if defined(best) else None

    def why_no_code(self) -> str:
        others = ", ".join(self.others[:3]) or "an empty folder or zip"
        return self.problems[-1] if self.problems else f"no code: found only {others}"

    def _why_nothing(self, assignment: Assignment) -> str:
        if self.problems or not self.files:
            return self.why_no_code()
        if other := self.builtin_assignment():
            return f"wrong assignment: this is {other.name}, not {assignment.name}"
        file = self.files[-1]
        errors = [s.source for s in file.program.statements if s.kind == "broken"]
        error = f" (syntax error at {errors[0]})" if errors else ""
        return f"no exercises: {file.name} defines no function of {assignment.name}{error}"


def read_work(submission: Submission) -> Work:
    """Read every notebook and script in a submission, and in its zips."""
    work, count, size = Work(), 0, 0
    for sender, upload in _files(submission, work.problems):
        name = upload.path.as_posix()
        if upload.suffix not in CODE + _MAYBE_CODE:
            work.others.append(name)
            continue
        count, size = count + (upload.suffix in CODE), size + upload.size
        if count > MAX_CODE_FILES or size > MAX_STUDENT_BYTES:
            limits = f"{MAX_CODE_FILES} files or {MAX_STUDENT_BYTES // MEGABYTE} MB"
            return Work(problems=[f"refused: over {limits} of notebooks and scripts"])
        try:
            content = upload.read() if upload.size or upload.refusal else b""
            if upload.suffix not in CODE and b"def " not in content:
                work.others.append(name)
                continue
            program = Program(read_cells(name, content))
            work.files.append(CodeFile(name, program, sender, upload.modified))
        except Unreadable as problem:
            work.problems.append(str(problem))
    work.files.sort(key=lambda file: (file.sender.attempt, file.modified))
    return work


def _files(submission: Submission, problems: list[str]) -> Iterator[tuple[Sender, Upload]]:
    def is_many(uploads: list[Upload], name: str) -> bool:
        """Whether a download was put where one student's work belongs."""
        if found := (submission.key.startswith("file:") and is_download(uploads)):
            problems.append(f"refused: {name} is a whole class's download; grade it by itself")
        return found

    if is_many([upload for _, upload in submission.files], submission.student):
        return
    for sender, upload in submission.files:
        if upload.suffix != ".zip":
            yield sender, upload
            continue
        try:
            if not is_many(inside := unzipped(upload), upload.path.name):
                yield from ((sender, replace(u, path=upload.path / u.path)) for u in inside)
        except Unreadable as problem:
            problems.append(str(problem))


def read_own_work(path: Path) -> Work:
    """A student's own file, folder or zip. A file comes with the scripts that it imports."""
    path = path.resolve()
    if not path.exists():
        raise CourseError(f"{path} does not exist.")
    if path.is_dir():
        return read_work(Submission.of(list_folder(path)))
    paths = [path]
    while True:
        work = read_work(Submission.of([on_disk(file, path.parent) for file in paths]))
        beside = {path.with_name(f"{name}.py") for file in work.files for name in file.imports()}
        new = sorted(file for file in beside if file.is_file() and file not in paths)
        if not new or path.suffix == ".zip":
            return work
        paths += new
