"""Grade a file, a folder or a zip of submissions.

A download from Canvas, Moodle or Blackboard works as it comes. The results are grades.csv,
report.html and a feedback page for each student. Run it again with the same --out to finish an
interrupted run or to add late work: only what is new or has changed is graded.
"""

import argparse
import secrets
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from course_lib.cli._grading import add_assignment, add_time_limit, whole_number
from course_lib.core.errors import CourseError

if TYPE_CHECKING:
    from course_lib.grading.classroom import Plan
    from course_lib.grading.gradebook import Filled, Gradebook
    from course_lib.grading.results import Record, Results
    from course_lib.grading.sandbox.process import Settings
    from course_lib.grading.submissions import Submission

MAX_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_assignment(parser)
    add("submissions", type=Path, metavar="SUBMISSIONS", help="a file, a folder or a zip")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--gradebook", type=Path, metavar="FILE", help="a Canvas or Moodle export to fill in")
    add("--column", metavar="TITLE", help="the assignment's title in the Canvas export")
    add("--overwrite", action="store_true", help="replace grades that the export already has")
    add("--due", type=_time, metavar="TIME", help="for Blackboard, as in 2027-02-01T23:59")
    add("--seed", type=whole_number, help="default: that of DIR's last run, or a new secret one")
    add("--jobs", type=whole_number, metavar="N", help="default: one for each core")
    add_time_limit(parser, remembered=True)
    add("--unconfined", action="store_true", help="go on even if code cannot be confined here")


def _time(text: str) -> datetime:
    """A date alone means the end of that day."""
    try:
        return datetime.fromisoformat(f"{text}T23:59:59" if len(text) == 10 else text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as in 2027-02-01T23:59") from None


def run(arguments: argparse.Namespace) -> int:
    from course_lib.checks import load_assignment
    from course_lib.grading.gradebook import Gradebook
    from course_lib.grading.marking import checks_digest
    from course_lib.grading.reports import in_name_order, write_pages
    from course_lib.grading.results import Results, grades_csv, keep
    from course_lib.grading.sandbox.process import Settings
    from course_lib.grading.sandbox.selftest import confined

    out, assignment = arguments.out, load_assignment(arguments.assignment)
    submissions = _submissions(arguments)
    book = arguments.gradebook and Gradebook(arguments.gradebook, assignment, arguments.column)
    private = tuple(filter(None, [assignment.source, arguments.submissions, out]))
    settings = confined(Settings(secrets=private), or_not=arguments.unconfined)
    if settings.confinement == "none":
        print("Students' code is not confined: it can do whatever you can.")

    with Results(out, assignment.name) as results:
        late = {seat.key for seat in book.seats if seat.late} if book else set()
        if not arguments.due:  # so that leaving it out of a later run excuses nobody
            late |= {k for k, r in results.records.items() if r.late and _is_blackboard(k)}
        for submission in submissions:
            submission.late = submission.key in late
        plan = _plan(arguments, settings, results.last)
        is_changed = _mark(plan, submissions, results, arguments.jobs)
        records = in_name_order(results)
        _write(out / "grades.csv", grades_csv(records, assignment))
        export = out / "gradebook.csv"
        filled = _fill(book, records, export, arguments.overwrite) if book else None
        if is_changed and not book and export.exists():
            print(f"{export} was out of date, and is now {keep(export)}. --gradebook renews it.")
        conditions = (plan.seed, checks_digest(assignment), plan.settings.seconds)
        flagged = write_pages(results, assignment, conditions, filled)
    print(f"Wrote {out / 'report.html'} and {out / 'feedback'}. Students to look at: {flagged}.")
    return int(any(record.is_grader_error for record in records))


def _submissions(arguments: argparse.Namespace) -> "list[Submission]":
    from course_lib.grading.submissions import find_submissions

    if arguments.out.resolve() == arguments.submissions.resolve():
        raise CourseError("--out must not be the folder of submissions itself.")
    if arguments.out.is_file():
        raise CourseError(f"--out takes a folder, and {arguments.out} is a file.")
    ours = filter(None, [arguments.out, arguments.gradebook])
    found = find_submissions(arguments.submissions, skip=ours, due=arguments.due)
    if arguments.due and not any(_is_blackboard(submission.key) for submission in found):
        print("--due marks nobody late here: only Blackboard's file names hold a time.")
    return found


def _is_blackboard(key: str) -> bool:
    return key.startswith("blackboard:")


def _plan(arguments: argparse.Namespace, settings: "Settings", last: "Record | None") -> "Plan":
    """Unless told otherwise, a run goes on with the seed and the time limit of the `last`."""
    from course_lib.grading.classroom import Plan

    seed, seconds = (last.seed, last.seconds) if last else (secrets.randbits(48), settings.seconds)
    return Plan(
        arguments.assignment,
        seed if arguments.seed is None else arguments.seed,
        replace(settings, seconds=arguments.time_limit or seconds),
    )


def _mark(plan: "Plan", submissions: "list[Submission]", results: "Results", jobs: int) -> bool:
    """Mark with a progress bar, list what changed, and return whether anything was marked."""
    from tqdm import tqdm

    from course_lib.grading.classroom import mark_class
    from course_lib.grading.results import points

    before = {key: record.score for key, record in results.records.items()}
    marking = mark_class(plan, submissions, results, jobs)
    new = [r for r in tqdm(marking, total=len(submissions), unit=" students", mininterval=0.5) if r]
    unchanged = len(submissions) - len(new)
    kept = f", and kept the results of {unchanged}" if unchanged else ""
    print(f"Graded {len(new)} with seed {plan.seed}{kept}.")
    _list("No score", sorted(f"{r.student} ({r.status})" for r in new if r.problem))
    changes = [
        f"{r.student} (from {points(before[r.key])} to {points(r.score) or 'none'})"
        for r in new
        if before.get(r.key) not in (None, r.score)
    ]
    _list("The score changed", sorted(changes))
    return bool(new)


def _fill(book: "Gradebook", records: "list[Record]", path: Path, overwrite: bool) -> "Filled":
    filled = book.fill(records, overwrite)
    _write(path, filled.content)
    out_of = book.points(book.seats[0])
    print(f"Entered {filled.entered} grades under {book.title!r}, out of {out_of:g}.")
    for reason, names in filled.left.items():
        _list(reason, names)
    if not filled.matched:
        print(
            f"Nobody matched. Is {book.path} from the same course and platform? A file from "
            "elsewhere matches if it is named after an id, a login or an email address."
        )
    return filled


def _write(path: Path, content: bytes) -> None:
    from course_lib.grading.results import write_keeping

    kept = write_keeping(path, content)
    print(f"Wrote {path}." + (f" The one that was there is now {kept}." if kept else ""))


def _list(heading: str, names: list[str]) -> None:
    if names:
        more = [f"and {len(names) - MAX_LISTED} more: see the report"] * (len(names) > MAX_LISTED)
        print(f"{heading}:", *names[:MAX_LISTED], *more, sep="\n  ")
