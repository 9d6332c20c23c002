"""Mark one student's work. `course check`, `course grade` and Gradescope all come here."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path

from course_lib.checks import Assignment
from course_lib.grading.results import Record
from course_lib.grading.runner import ChildRunner
from course_lib.grading.sandbox.process import Sandbox
from course_lib.grading.similarity import fingerprints
from course_lib.grading.uploads import Unreadable, printable
from course_lib.grading.work import CodeFile, Work

MAX_NOTES = 10


def mark(
    work: Work,
    assignment: Assignment,
    sandbox: Sandbox,
    record: Record,
    on_progress: Callable[[Record], None] = lambda record: None,
) -> Record:
    """Fill in `record`, which brings the seed, calling `on_progress` after each exercise."""
    try:
        *passed_over, main = work.candidates(assignment)
    except Unreadable as problem:
        record.problem = printable(str(problem))
        return record
    names = [exercise.name for exercise in assignment.exercises]
    helpers = work.helpers(main)
    record.files = [file.name for file in (main, *helpers.values())]
    record.late |= main.sender.late
    record.fingerprints = fingerprints(
        [main.program, *(h.program for h in helpers.values())], names
    )

    programs = {name: helper.program for name, helper in helpers.items()}
    with ChildRunner(sandbox, main.program, programs) as runner:
        for exercise in assignment.exercises:
            known = {result.name: result for result in record.exercises}
            record.exercises.append(runner.result(exercise, record.seed, known))
            on_progress(record)

    record.notes = _notes(main, runner)
    record.attention = [printable(problem) for problem in work.problems[:MAX_NOTES]]
    rivals = [file.name for file in passed_over if _is_rival(file, main, names)]
    if rivals:
        record.attention.append(f"marked {main.name}, the latest, and not {', '.join(rivals[:5])}")
    if runner.waited:
        record.attention.append("stopped by the wall clock: the code waits, or the machine stalled")
    if runner.failures and not all(record.exercises):
        record.attention.append("an import or another statement that an exercise needs failed")
    if missing := [result.name for result in record.exercises if result.status == "missing"]:
        record.attention.append(f"no readable definition of {', '.join(missing)}")
    if refused := [result.name for result in record.exercises if result.status == "refused"]:
        record.attention.append(f"handed the work to a library in {', '.join(refused)}")
    if not any(map(main.program.is_written, names)):
        record.attention.append("no exercise was started: is this an unsaved copy?")
    if errors := [result for result in record.exercises if result.status == "grader_error"]:
        cause = errors[0].message.rpartition("\n")[2]
        record.problem = printable(f"grader error: in {errors[0].name}, {cause}")
    return record


def _is_rival(file: CodeFile, main: CodeFile, names: list[str]) -> bool:
    """Whether `file` holds other answers, and only its date says that `main` replaces it."""

    def answers(one: CodeFile) -> list[str | None]:
        return [found.source if (found := one.program.definition(n)) else None for n in names]

    is_earlier_attempt = file.sender.key.startswith("blackboard:") and (
        file.sender.attempt < main.sender.attempt
    )
    return not is_earlier_attempt and answers(file) != answers(main)


def _notes(main: CodeFile, runner: ChildRunner) -> list[str]:
    """What the student should know about the file as a whole."""
    notes = [
        f"Left out, for a syntax error: {statement.cell.name}, {statement.source}"
        for statement in main.program.statements
        if statement.kind == "broken"
    ]
    notes += [
        f"Did not run: {statement.cell.name}, line {statement.line}. {error}"
        for statement, error in runner.failures.items()
    ]
    return [printable(note)[:500] for note in notes[:MAX_NOTES]]


def data_files(assignment: Assignment) -> list[Path]:
    """The NumPy files in the folder of an instructor's assignment, which its checks may load."""
    return sorted(assignment.source.glob("*.np[yz]")) if assignment.source else []


def checks_digest(assignment: Assignment) -> str:
    """Changes when the files that hold the assignment's checks and their data do."""
    checks = (prop.check for exercise in assignment.exercises for prop in exercise.properties)
    codes = (getattr(inspect.unwrap(check), "__code__", None) for check in checks)
    files = {Path(code.co_filename) for code in codes if code}
    contents = sorted(file.read_text("utf-8") for file in files if file.is_file())
    contents += [hashlib.sha256(file.read_bytes()).hexdigest() for file in data_files(assignment)]
    points = [(exercise.name, exercise.points) for exercise in assignment.exercises]
    return hashlib.sha256(ascii((points, contents)).encode()).hexdigest()[:16]
