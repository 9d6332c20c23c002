"""The stored results of a class, and ``grades.csv``.

``results.jsonl`` is the record, and everything else in the folder is made from it. Its first
line is ``{"format": 1, "assignment": name}``, and each further line is a `Record`. Lines are
only ever added, as each student is marked; a student's last line is the one that counts.
"""

import csv
import io
import itertools
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from course_lib.checks import Assignment, ExerciseResult
from course_lib.core.errors import CourseError

FORMAT = 1
RESULTS_FILE = "results.jsonl"


@dataclass
class Record:
    """One marking of one student's work."""

    key: str
    student: str
    seed: int
    checks: str = ""  # a digest of the checks
    seconds: float = 0  # the time limit
    digest: str = ""  # of the work
    attempt: int = 0
    late: bool = False
    marked_at: str = ""
    problem: str = ""  # why there is no score
    files: list[str] = field(default_factory=list)
    exercises: list[ExerciseResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the student
    attention: list[str] = field(default_factory=list)  # for the instructor
    fingerprints: dict[str, str] = field(default_factory=dict)

    @property
    def score(self) -> float | None:
        if self.problem:
            return None
        return round(sum(result.score or 0 for result in self.exercises), 2)

    @property
    def status(self) -> str:
        return (self.problem or "graded") + (", late" if self.late else "")

    @property
    def is_grader_error(self) -> bool:
        return self.problem.startswith("grader error")

    @property
    def conditions(self) -> tuple[int, str, float]:
        """With the work itself, all that a score depends on."""
        return self.seed, self.checks, self.seconds

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Record":
        exercises = [ExerciseResult.from_dict(result) for result in data["exercises"]]
        return cls(**{**data, "exercises": exercises})


class Results:
    """The results in a folder, open for adding to. Use it in a ``with`` block."""

    def __init__(self, folder: Path, assignment: str) -> None:
        self.folder = folder
        self.records: dict[str, Record] = {}  # by key, in order of first marking
        self.earlier_scores: dict[str, list[float]] = {}  # that a later marking changed
        self.last: Record | None = None  # the latest marking of anyone
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / RESULTS_FILE).open("a+b")
        try:
            self._lock()
            self._load(assignment)
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, record: Record) -> None:
        self._write(asdict(record))
        self._remember(record)

    def _remember(self, record: Record) -> None:
        previous = self.records.get(record.key)
        if previous and previous.score is not None and previous.score != record.score:
            self.earlier_scores.setdefault(record.key, []).append(previous.score)
        self.records[record.key] = record
        self.last = record

    def _write(self, data: dict[str, Any]) -> None:
        self._file.write(json.dumps(data, separators=(",", ":")).encode() + b"\n")
        self._file.flush()

    def _lock(self) -> None:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CourseError(f"another run is writing to {self.folder}.") from None

    def _load(self, assignment: str) -> None:
        self._file.seek(0)
        complete = 0
        for number, line in enumerate(self._file, start=1):
            try:
                data = json.loads(line)
                if number == 1:
                    self._check_header(data, assignment)
                else:
                    self._remember(Record.from_dict(data))
            except (ValueError, KeyError, TypeError) as error:
                if number > 1 and not line.endswith(b"\n"):  # A run was killed as it wrote this.
                    self._file.truncate(complete)
                    break
                raise CourseError(
                    f"line {number} of {self._file.name} is damaged. Delete that line, and its "
                    "student will be marked again; or choose another --out."
                ) from error
            complete += len(line)
            if not line.endswith(b"\n"):
                self._file.write(b"\n")
                break
        if not complete:
            self._write({"format": FORMAT, "assignment": assignment})

    def _check_header(self, header: dict[str, Any], assignment: str) -> None:
        if header["format"] > FORMAT:
            raise CourseError(f"a later release wrote {self._file.name}: upgrade to open it.")
        if header["assignment"] != assignment:
            raise CourseError(
                f"{self.folder} holds the results of {header['assignment']}: choose another --out."
            )


def grades_csv(records: Iterable[Record], assignment: Assignment) -> bytes:
    """A row a student. Where there is no score the cell is empty, and never zero."""
    names = [exercise.name for exercise in assignment.exercises]
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["student", "score", "max_score", "status", *names])
    for record in records:
        scores = {result.name: result.score for result in record.exercises}
        totals = [points(record.score), points(assignment.points)]
        parts = [points(scores.get(name)) for name in names]
        table.writerow([_as_text(record.student), *totals, _as_text(record.status), *parts])
    return text.getvalue().encode()


def points(score: float | None) -> str:
    return "" if score is None else f"{round(score, 2) + 0:g}"


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_whole(path: Path, content: bytes) -> None:
    """Write all of a file or, if the run is killed, none of it."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_keeping(path: Path, content: bytes) -> Path | None:
    """Write a file that people may have edited. A different one is first kept, and returned."""
    kept = keep(path) if path.exists() and path.read_bytes() != content else None
    write_whole(path, content)
    return kept


def keep(path: Path) -> Path:
    """Move a file into ``earlier/`` beside it, and return its place there."""
    names = (path.parent / "earlier" / f"{path.stem}-{n}{path.suffix}" for n in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    kept.parent.mkdir(exist_ok=True)
    return path.rename(kept)
