"""Run an exercise's checks against a student's kernel, and score it."""

import traceback
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from course_lib.checks.answer import Failed
from course_lib.checks.assignment import Assignment, Exercise, Property
from course_lib.checks.kernel import Kernel
from course_lib.checks.outcome import Outcome, Runner
from course_lib.checks.results import ExerciseResult, PropertyResult, Status
from course_lib.checks.show import show

PRACTICE_SEED = 0  # for checking one's own work; a grader draws a secret seed
IN_PLACE_DEDUCTION = 0.2  # of the points earned


def run_assignment(assignment: Assignment, runner: Runner, seed: int) -> Iterator[ExerciseResult]:
    """The result of each exercise in turn."""
    known: dict[str, ExerciseResult] = {}
    for exercise in assignment.exercises:
        known[exercise.name] = run_exercise(exercise, runner, seed, known)
        yield known[exercise.name]


def run_exercise(
    exercise: Exercise,
    runner: Runner,
    seed: int,
    known: Mapping[str, ExerciseResult] | None = None,
) -> ExerciseResult:
    """Check one kernel on inputs that depend only on ``seed``.

    If it fails, the earlier kernels that it called are checked too, unless their results are
    ``known``. An exception in a check or in the runner gives a ``grader_error``, with no score.
    """
    try:
        with np.errstate(all="ignore"):
            result, called = _run_properties(exercise, runner, seed)
    except Exception as error:
        message = f"The checks themselves went wrong, so there is no score.\n{_describe(error)}"
        return ExerciseResult(exercise.name, "grader_error", None, exercise.points, message)
    if result.status != "failed":
        return result
    known = dict(known or {})
    for earlier in exercise.earlier:
        if earlier.name in called:
            if earlier.name not in known:
                known[earlier.name] = run_exercise(earlier, runner, seed, known)
            if known[earlier.name].status not in ("passed", "grader_error"):
                result.blamed.append(earlier.name)
    if result.blamed:
        result.message = (
            f"This calls `{result.blamed[0]}`, which does not pass its own checks. "
            "Start there: this function may be right as it is."
        )
    return result


def _run_properties(
    exercise: Exercise, runner: Runner, seed: int
) -> tuple[ExerciseResult, set[str]]:
    """The result, and the student's functions that ran in the calls that lost points."""
    total_weight = sum(prop.weight for prop in exercise.properties)
    results: list[PropertyResult] = []
    called: set[str] = set()
    change, stopped = None, False
    for prop in exercise.properties:
        points = exercise.points * prop.weight / total_weight
        if stopped:
            results.append(PropertyResult(prop.title, False, 0, points, prop.hidden, "Not tried."))
            continue
        kernel, failure = _try_property(exercise, prop, runner, seed)
        outcome = failure.answer.outcome if failure else Outcome("returned")
        if unmarked := _why_unmarked(exercise, outcome, is_first=not results):
            status, message = unmarked
            return ExerciseResult(exercise.name, status, 0, exercise.points, message), called
        if failure or kernel.change:
            called |= kernel.called
        if kernel.change and not change:
            change = kernel.change, prop.hidden
        if not failure:
            results.append(PropertyResult(prop.title, True, points, points, prop.hidden))
            continue
        results.append(_explain(prop.title, failure, 0, points, prop.hidden))
        stopped = outcome.ending in ("timed_out", "crashed")
    if change:
        lost = IN_PLACE_DEDUCTION * sum(result.score for result in results)
        results.append(_explain("leave its arguments as they were", change[0], -lost, 0, change[1]))
    score = round(sum(result.score for result in results), 2)
    status = "passed" if all(result.passed for result in results) else "failed"
    return ExerciseResult(exercise.name, status, score, exercise.points, "", results), called


def _why_unmarked(
    exercise: Exercise, outcome: Outcome, is_first: bool
) -> tuple[Status, str] | None:
    """The status and message of an exercise that is not attempted, or that breaks a rule."""
    if outcome.ending == "refused":
        return "refused", outcome.error
    if is_first and outcome.ending == "not_started":
        return "not_started", "Not started: replace `raise NotImplementedError` with code."
    if is_first and outcome.ending == "missing":
        return "missing", outcome.error or f"There is no function called `{exercise.name}`."
    return None


def _try_property(
    exercise: Exercise, prop: Property, runner: Runner, seed: int
) -> tuple[Kernel, Failed | None]:
    # A stream of its own, so that no property's inputs depend on how another one went.
    rng = np.random.default_rng([zlib.crc32(f"{exercise.name} {prop.title}".encode()), seed])
    kernel = Kernel(exercise.name, exercise.parameters, runner, rng)
    try:
        prop.check(kernel, rng)
    except Failed as failure:
        return kernel, failure
    return kernel, None


def _explain(
    title: str, failure: Failed, score: float, max_score: float, hidden: bool
) -> PropertyResult:
    result = PropertyResult(title, False, score, max_score, hidden, failure.message)
    if failure.mistake:
        result.mistake, result.advice = failure.mistake.id, failure.mistake.advice
    if hidden:
        result.message = "The inputs of this check are hidden."
        return result
    result.details = failure.answer.details()
    if failure.expected is not None:
        result.details["expected"] = show(failure.expected)
    return result


def _describe(error: Exception) -> str:
    """Where an exception arose, without the source of a check that may be hidden."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
