"""Fill in an instructor's own export: a Canvas gradebook or a Moodle grading worksheet.

Only the grade cells of matched students change. Scores are scaled to the points that the
export gives the assignment. Students are matched by an id, a login or an address, never by name.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from course_lib.checks import Assignment
from course_lib.core.errors import CourseError
from course_lib.grading.results import Record
from course_lib.grading.uploads import printable

MAX_BYTES = 50 * 10**6
_LOGINS = ("sis user id", "sis login id", "id number", "email address", "username")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_PARTICIPANT = re.compile(r"\D+?(\d+)")
_CANVAS_ASSIGNMENT = re.compile(r"(.*?)\s*\(\d+\)")

Row = list[str]


@dataclass(eq=False)
class Seat:
    """One student's row."""

    row: Row
    key: str  # as in a download from the same platform
    name: str
    maximum: str
    logins: list[str]
    late: bool = False
    locked: bool = False


@dataclass
class Filled:
    """A filled-in export, and the names that need a look, under a heading for each reason."""

    content: bytes
    entered: int = 0
    matched: int = 0  # rows with a submission, entered or not
    left: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


class Gradebook:
    """An export, read. `column` picks a Canvas assignment by its title or its whole heading."""

    def __init__(self, path: Path, assignment: Assignment, column: str | None = None) -> None:
        self.path, self.assignment = path, assignment
        if path.stat().st_size > MAX_BYTES:
            raise CourseError(f"{path} is over {MAX_BYTES // 10**6} MB: it is no gradebook.")
        # Bytes that are not UTF-8 pass through untouched.
        text = path.read_bytes().decode("utf-8", "surrogateescape")
        self._start = "\ufeff" if text.startswith("\ufeff") else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._delimiter, self.rows = self._table(text.removeprefix("\ufeff"))
        self.headings = [_heading(cell) for cell in self.rows[0]]
        if _is_canvas(self.rows[0]):
            self.column = self._canvas_column(column)
            self.seats = self._canvas_seats()
        else:
            self.column, self.seats = self._moodle()
        self.title = self.rows[0][self.column]
        if not self.seats:
            raise CourseError(f"{path} has a header, but no students.")

    def fill(self, records: Iterable[Record], overwrite: bool = False) -> Filled:
        """Enter the scores. A grade that is there already stays, unless `overwrite`."""
        filled = Filled(b"")
        for seat, found in self._match(records, filled.left).items():
            # A notebook sent by mail stands in for an upload that could not be graded.
            matched = [record for record in found if record.score is not None] or found[:1]
            filled.matched += bool(matched)
            if not matched:
                filled.left["In the gradebook, with no submission"].append(seat.name)
            elif len(matched) > 1:
                filled.left["Several submissions, so none was entered"].append(seat.name)
            elif (score := matched[0].score) is None:
                filled.left["No score to enter"].append(f"{seat.name} ({matched[0].status})")
            elif seat.locked:
                filled.left["The grade is locked"].append(seat.name)
            else:
                self._enter(seat, score, overwrite, filled)
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter, lineterminator=self._newline).writerows(
            self.rows
        )
        filled.content = (self._start + text.getvalue()).encode("utf-8", "surrogateescape")
        return filled

    def points(self, seat: Seat) -> float:
        """What a perfect score is entered as."""
        return _number(seat.maximum) or self.assignment.points

    def _enter(self, seat: Seat, score: float, overwrite: bool, filled: Filled) -> None:
        scaled = score * self.points(seat) / self.assignment.points
        new = f"{scaled:.2f}".replace(".", "," if "," in seat.maximum else ".")
        old = seat.row[self.column].strip()
        differs = old not in ("", "-") and _number(old) != _number(new)
        if differs and not overwrite:
            heading = "Has another grade, which was kept (--overwrite replaces it)"
            filled.left[heading].append(f"{seat.name} ({printable(old)}, not {new})")
            return
        if differs:
            filled.left["The grade was replaced"].append(f"{seat.name} ({printable(old)} by {new})")
        seat.row[self.column] = new
        filled.entered += 1

    def _match(
        self, records: Iterable[Record], left: dict[str, list[str]]
    ) -> dict[Seat, list[Record]]:
        seats_of = defaultdict(set)
        for seat in self.seats:
            for name in [seat.key, *seat.logins]:
                seats_of[name].add(seat)
        matched: dict[Seat, list[Record]] = {seat: [] for seat in self.seats}
        for record in records:
            has_id = record.key.startswith(("canvas:", "moodle:"))
            seats = seats_of[record.key if has_id else _plain(record.student)]
            if len(seats) == 1:
                matched[next(iter(seats))].append(record)
            else:
                reason = "fits several rows" if seats else "is not in the gradebook"
                left[f"Submitted, but {reason}"].append(record.student)
        return matched

    def _table(self, text: str) -> tuple[str, list[Row]]:
        """The delimiter, and the rows from the header down that are not empty."""
        for delimiter in ",;\t|":
            try:
                reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
                rows = [row for row in reader if any(map(str.strip, row))]
            except csv.Error:
                continue
            for start, row in enumerate(rows):
                if _is_canvas(row) or _is_moodle(row, rows[start + 1 : start + 2]):
                    return delimiter, [r + [""] * (len(row) - len(r)) for r in rows[start:]]
        raise CourseError(
            f"{self.path} has neither Canvas's header (Student, ID, ...) nor that of Moodle's "
            "grading worksheet (Identifier, ..., Grade). Export it again, as CSV in UTF-8."
        )

    def _cell(self, row: Row, heading: str) -> str:
        return row[self.headings.index(heading)].strip() if heading in self.headings else ""

    def _logins(self, row: Row) -> list[str]:
        cells = [_plain(self._cell(row, heading)) for heading in _LOGINS]
        return [name for cell in cells if cell for name in {cell, cell.partition("@")[0]}]

    def _canvas_column(self, wanted: str | None) -> int:
        titles = {
            index: match[1]
            for index, heading in enumerate(self.headings)
            if (match := _CANVAS_ASSIGNMENT.fullmatch(heading))
        }
        if wanted:
            found = [
                i for i, title in titles.items() if _heading(wanted) in (title, self.headings[i])
            ]
        else:
            ours = [_words(self.assignment.name), _words(self.assignment.title)]
            if number := re.match(r"hw(\d+)", self.assignment.name):
                ours += [f" {word} {number[1]} " for word in ("hw", "homework")]
            found = [i for i, title in titles.items() if any(o in _words(title) for o in ours)]
            if not found and len(titles) == 1:  # unless it is graded, and so some other work
                found = [i for i in titles if not any(row[i].strip() for row in self._students())]
        if len(found) != 1:
            choices = ", ".join(repr(self.rows[0][index]) for index in titles)
            advice = f"Choose with --column from: {choices}" if titles else "Create it in Canvas."
            raise CourseError(f"which column of {self.path} is {self.assignment.name}? {advice}")
        return found[0]

    def _canvas_seats(self) -> list[Seat]:
        # The row may be translated, but it is nobody's, and has a number for this assignment.
        spare = [row for row in self.rows[1:] if not self._cell(row, "id")]
        possible = [row for row in spare if "points possible" in map(_plain, row)]
        possible = possible or [row for row in spare if _NUMBER.search(row[self.column])]
        # With no such row, scores go in as they are.
        maximum = self._maximum(possible[0][self.column]) if possible else ""
        seats = []
        for row in self._students():
            user = self._cell(row, "id").removesuffix(".0")  # as a spreadsheet may write it
            parts = (self._cell(row, part) for part in ("student", "firstname", "lastname"))
            name = printable(" ".join(filter(None, parts)))
            seats.append(Seat(row, f"canvas:{user}", name, maximum, [user, *self._logins(row)]))
        return seats

    def _students(self) -> list[Row]:
        return [row for row in self.rows[1:] if self._cell(row, "id")]

    def _moodle(self) -> tuple[int, list[Seat]]:
        identifier = self.headings.index("identifier") if "identifier" in self.headings else 0
        rows = [row for row in self.rows[1:] if _PARTICIPANT.fullmatch(row[identifier].strip())]
        if "grade" in self.headings and "maximum grade" in self.headings:
            grade, maximum = self.headings.index("grade"), self.headings.index("maximum grade")
        else:
            # In every language the maximum is the last column of one number, after the grade.
            columns = [{row[i].strip() for row in rows} for i in range(len(self.headings))]
            fixed = [i for i, cells in enumerate(columns) if len(cells) == 1 and _number(*cells)]
            if not fixed or not all(_number(c) is not None for c in columns[fixed[-1] - 1] - {""}):
                raise CourseError(
                    f"{self.path} has no maximum grade: grade by points, not a scale."
                )
            grade, maximum = fixed[-1] - 1, fixed[-1]
        seats = []
        for row in rows:
            user = re.findall(r"\d+", row[identifier])[-1]
            name = printable(self._cell(row, "full name") or " ".join(row[:2]))
            seat = Seat(row, f"moodle:{user}", name, self._maximum(row[maximum]), self._logins(row))
            seat.late = "late" in _plain(self._cell(row, "status")).split()
            seat.locked = _plain(self._cell(row, "grade can be changed")) == "no"
            seats.append(seat)
        return grade, seats

    def _maximum(self, cell: str) -> str:
        cell = cell.strip()
        if _number(cell) is None or re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
            raise CourseError(f"{self.path} gives the points as {cell!r}: write them as in 100.00")
        return cell


def _is_canvas(row: Row) -> bool:
    headings = set(map(_heading, row))
    return "id" in headings and bool(headings & {"student", "lastname"})


def _is_moodle(row: Row, following: list[Row]) -> bool:
    if {"identifier", "grade"} <= set(map(_heading, row)):
        return True
    # Translated: a full row of headings, over a row that starts with "Participant 7".
    return (
        len(row) >= 6
        and all(cell.strip() and not _NUMBER.search(cell) for cell in row[:6])
        and any(_PARTICIPANT.fullmatch(below[0].strip()) for below in following)
    )


def _plain(cell: str) -> str:
    return " ".join(cell.casefold().split())


def _heading(cell: str) -> str:
    return _plain(cell.replace("_", " "))


def _words(title: str) -> str:
    return f" {' '.join(re.findall(r'[a-z]+|[0-9]+', title.casefold()))} "


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell.strip()) else None
