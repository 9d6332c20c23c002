"""Check your own notebook or script, as the grader will.

It runs the grader's checks on other random inputs. The exit status is 0 only if every exercise
passes. Save your notebook first: this reads the file.
"""

import argparse
import difflib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from course_lib.cli._grading import add_time_limit, whole_number
from course_lib.core.errors import CourseError

if TYPE_CHECKING:
    from course_lib.checks import Assignment
    from course_lib.grading.results import Record
    from course_lib.grading.work import Work


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a notebook, script, folder or zip")
    parser.add_argument(
        "--assignment",
        help="your instructor's checks file; the course's own assignments are recognised",
    )
    parser.add_argument("--seed", type=whole_number, help="try other random inputs")
    add_time_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    from course_lib.checks import PRACTICE_SEED, load_assignment, render_text, summary_text
    from course_lib.grading.marking import mark
    from course_lib.grading.results import Record
    from course_lib.grading.sandbox.process import Sandbox, Settings
    from course_lib.grading.sandbox.selftest import confined
    from course_lib.grading.work import read_own_work

    work = read_own_work(arguments.file)
    if not work.files:
        raise CourseError(work.why_no_code())
    named = arguments.assignment
    assignment = load_assignment(named) if named else _recognize(work, arguments.file)

    def show(record: Record) -> None:
        result = record.exercises[-1]
        is_written = any(file.program.definition(result.name) for file in work.files)
        if is_written and result.status not in ("passed", "not_started"):
            print(render_text(result), end="\n\n", flush=True)

    seed = PRACTICE_SEED if arguments.seed is None else arguments.seed
    with Sandbox(confined(Settings(seconds=arguments.time_limit), or_not=True)) as sandbox:
        record = mark(work, assignment, sandbox, Record("", "", seed), show)
    if not record.exercises:
        raise CourseError(record.problem)
    for note in [*record.notes, *_misspellings(work, record)]:
        print(note, end="\n\n")
    print(f"{assignment.name}, from {record.files[0]}")
    print(summary_text(record.exercises))
    if helpers := record.files[1:]:
        print(f"Your work imports {', '.join(helpers)}: hand in every file, in one zip.")
    return 0 if all(record.exercises) else 1


def _recognize(work: "Work", path: Path) -> "Assignment":
    """The one assignment of the course that the work answers."""
    assignment = work.builtin_assignment()
    if not assignment:
        raise CourseError(
            f"{path} defines no function of the course's assignments. Keep the functions' "
            "names; or, if your instructor wrote this one, add --assignment CHECKS_FILE."
        )
    notebooks = [replace(work, files=[file]) for file in work.files if not file.module]
    names = sorted({found.name for one in notebooks if (found := one.builtin_assignment())})
    if len(names) > 1:
        raise CourseError(f"{path} holds {', '.join(names)}: name the one notebook to check.")
    return assignment


def _misspellings(work: "Work", record: "Record") -> Iterator[str]:
    """For each function that was not found, one of the student's with nearly its name."""
    statements = [statement for file in work.files for statement in file.program.statements]
    defined = {name for s in statements if s.kind == "definition" for name in s.binds}
    spare = sorted(defined - {result.name for result in record.exercises})
    for result in record.exercises:
        if result.status == "missing":
            for near in difflib.get_close_matches(result.name, spare, n=1, cutoff=0.8):
                yield f"There is no `{result.name}`, but there is `{near}`. Is that a misspelling?"
