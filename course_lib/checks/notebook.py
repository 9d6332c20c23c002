"""What a student calls in a notebook: `check`, `ready` and `progress`."""

import difflib
import inspect
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from course_lib.checks.assignment import Exercise, builtin_names, load_assignment
from course_lib.checks.outcome import Runner, local_runner
from course_lib.checks.render import render_html, render_text, summary_html, summary_text
from course_lib.checks.results import ExerciseResult
from course_lib.checks.rules import too_slow
from course_lib.checks.run import PRACTICE_SEED, run_assignment, run_exercise
from course_lib.core.errors import CourseError


class _Shown(ExerciseResult):
    """A result that is on the screen already, so a notebook does not show it again."""

    def _ipython_display_(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"<{self.name}: {self.status}>"


def check(
    function: Callable[..., Any], assignment: str | Path | None = None, *, seed: int = PRACTICE_SEED
) -> ExerciseResult:
    """Check your answer to an exercise, and show the feedback that the grader would give.

    Parameters
    ----------
    function
        Your function itself, as in ``check(pca)``. Its name says which exercise it answers.
    assignment
        Needed only for an instructor's own assignment: the path of its checks file.
    seed
        Another seed gives other inputs. The grader uses one that you do not know.

    Returns
    -------
    ExerciseResult
        True if every property holds. It has ``score`` and ``max_score``.
    """
    exercise, runner = _prepare(function, assignment, sys._getframe(1).f_globals)
    started = time.thread_time()  # the grader too has one thread
    result = run_exercise(exercise, runner, seed)
    result.message = f"{result.message} {too_slow(time.thread_time() - started)}".strip()
    _display(render_text(result), render_html(result))
    return _Shown(**vars(result))


def ready(*functions: Callable[..., Any], assignment: str | Path | None = None) -> bool:
    """Whether all these functions pass. If not, say which ones a cell is waiting for."""
    notebook = sys._getframe(1).f_globals
    results = [run_exercise(*_prepare(f, assignment, notebook), PRACTICE_SEED) for f in functions]
    waiting = [result.name for result in results if not result.passed]
    if waiting:
        print(f"This cell runs once these pass their checks: {', '.join(waiting)}.")
    return not waiting


def progress(assignment: str | Path, *, seed: int = PRACTICE_SEED) -> None:
    """Check every exercise as the notebook now defines it, and show the score so far."""
    runner = local_runner(sys._getframe(1).f_globals)
    results = list(run_assignment(load_assignment(assignment), runner, seed))
    _display(summary_text(results), summary_html(results))


def _prepare(
    function: Callable[..., Any], assignment: str | Path | None, notebook: dict[str, Any]
) -> tuple[Exercise, Runner]:
    """The exercise that a function answers, and a runner for it and the functions beside it."""
    if not callable(function):
        raise CourseError("give the function itself, as in check(pca), not its name or its result")
    # A lambda, an alias or a wrapper has its exercise's name only in the notebook.
    aliases = [name for name, value in notebook.items() if value is function]
    exercise = _find_exercise([getattr(function, "__name__", repr(function)), *aliases], assignment)
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return exercise, local_runner({**namespace, exercise.name: function})


def _find_exercise(wanted: list[str], assignment: str | Path | None) -> Exercise:
    names = []
    for which in [assignment] if assignment else builtin_names():
        for exercise in load_assignment(which).exercises:
            if exercise.name in wanted:
                return exercise
            names.append(exercise.name)
    near = difflib.get_close_matches(wanted[0], names, n=1, cutoff=0.75)
    hint = f"Did you mean {near[0]}?" if near else f"The exercises are: {', '.join(names)}"
    raise CourseError(f"no exercise is called {wanted[0]}. {hint}")


def _display(text: str, html: str) -> None:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display({"text/plain": text, "text/html": html}, raw=True)
    else:
        print(text)
