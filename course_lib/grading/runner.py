"""A `Runner` whose calls go to a child process: a new child for each exercise."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from course_lib.checks import Exercise, ExerciseResult, run_exercise
from course_lib.checks.outcome import MAX_TEXT, Ending, Outcome
from course_lib.checks.plain import NotPlain, plain_copy
from course_lib.checks.rules import OFF_LIMITS, HandedOver
from course_lib.grading.program import END, Plan, Program
from course_lib.grading.sandbox.piecemeal import LIBRARIES
from course_lib.grading.sandbox.process import Child, Sandbox, Stopped
from course_lib.grading.statements import Statement

MAX_RESTARTS = 2  # for top-level statements that hang or crash
_REFUSALS = {str(HandedOver(library)) for library in OFF_LIMITS.values()}
_SCIPY_PARTS = {"linalg", "optimize", "sparse", "spatial", "special", "stats"}


class ChildRunner(contextlib.ExitStack):
    """Runs the functions of `program`, which may import `helpers`. Use it in a ``with`` block."""

    def __init__(self, sandbox: Sandbox, program: Program, helpers: dict[str, Program]) -> None:
        super().__init__()
        self.sandbox, self.program, self.helpers = sandbox, program, helpers
        self.failures: dict[Statement, str] = {}  # top-level statements that did not run
        self.waited = False  # whether the wall clock, and not CPU time, ended a child
        self._fatal: list[Statement] = []
        self._name = ""
        self._child: Child | None = None
        self._verdict: Outcome | None = None  # the end of every further call to `_name`
        everything = [program, *helpers.values()]
        self._words = set().union(*(part.words() for part in everything))
        self._cells = {cell.name: cell.text for part in everything for cell in part.cells}
        self._modules = {name: _module(helper, everything) for name, helper in helpers.items()}
        self._plans: dict[str, Plan] = {}  # that replace an exercise's first

    def result(
        self, exercise: Exercise, seed: int, known: Mapping[str, ExerciseResult] | None = None
    ) -> ExerciseResult:
        """The result of `run_exercise` under the best of the exercise's plans."""
        best = run_exercise(exercise, self, seed, known)
        if best.status not in ("failed", "refused"):
            return best
        for plan in self.program.plans(exercise.name)[1:]:
            self.close()
            self._name = ""
            # What hangs under another plan must not use up the restarts of later exercises.
            with ChildRunner(self.sandbox, self.program, self.helpers) as other:
                other._plans[exercise.name] = plan
                result = run_exercise(exercise, other, seed, known)
            best = max(best, result, key=lambda one: one.score or 0)
            if best.passed:
                break
        return best

    def __call__(
        self, name: str, arguments: Sequence[Any], /, *, measure_memory: bool = False
    ) -> Outcome:
        try:
            if name != self._name:
                self._name, self._verdict = "", None
                self._load(name)
                self._name = name
            if self._verdict:
                return self._verdict
            assert self._child
            return _outcome(self._child.ask("call", name, tuple(arguments), measure_memory))
        except Stopped as stop:
            self.waited |= stop.waited
            self._name, self._verdict = name, Outcome(stop.ending, error=str(stop))
            return self._verdict

    def _load(self, name: str) -> None:
        """Start a child, and run in it what `name` needs."""
        self.close()
        definition = self.program.definition(name)
        if definition is None:
            self._verdict = Outcome("missing")
            return
        if definition.kind == "broken":
            error = f"Python cannot read it: {definition.cell.name}, {definition.source}"
            self._verdict = Outcome("missing", error=error)
            return
        plan = self._plans.get(name) or self.program.needed_for([name])
        statements = [s for s in plan if s not in self._fatal]
        uses_scipy = any(re.search(r"\bscipy\b", statement.source) for statement in statements)
        parts = sorted(self._words & _SCIPY_PARTS) if uses_scipy else []
        self._child = self.enter_context(self.sandbox.child([f"scipy.{part}" for part in parts]))
        self._child.ask("start", self._cells, self._modules)
        for statement in statements:
            try:
                error = self._child.ask("run", _message(statement, plan))
                if isinstance(error, str) and error:
                    self.failures[statement] = error[:MAX_TEXT]
            except Stopped as stop:
                cause = "It ran out of time." if stop.ending == "timed_out" else "It crashed."
                self.failures[statement] = f"{cause} {stop}"
                self._fatal.append(statement)
                if len(self._fatal) > MAX_RESTARTS:
                    raise
                self._load(name)
                return
        self._child.ask("ready", None)


def _module(helper: Program, everything: list[Program]) -> list[tuple]:
    """What to run on importing a student's own module: all that the other files may want of it."""
    words = set().union(*(part.words() for part in everything if part is not helper))
    plan = helper.plan(sorted(words), END)
    return [_message(statement, plan) for statement in plan]


def _message(statement: Statement, plan: Plan) -> tuple:
    is_plain = statement.kind != "branch"  # A block may bind names that owe a library nothing.
    names = sorted(statement.binds) if is_plain else [], sorted(plan[statement])
    return statement.cell.name, statement.line, statement.source, *names


def _outcome(reply: Any) -> Outcome:
    """The child's reply as an `Outcome` that the checks can rely on."""
    match reply:
        case {
            "ending": str(ending),
            "value": value,
            "arguments": tuple(arguments),
            "error": str(error),
            "printed": str(printed),
            "called": list(called),
            "peak_bytes": None | int() as peak,
        } if ending in get_args(Ending):
            # These messages are shown even for hidden checks, so they must carry no input.
            if ending == "missing":
                error = "That name holds something else, or the statement that sets it failed."
            if ending == "refused" and error not in _REFUSALS:
                error = str(HandedOver(LIBRARIES))
            with contextlib.suppress(NotPlain):
                return Outcome(
                    reply["ending"],
                    plain_copy(value),
                    plain_copy(arguments),
                    error[: 2 * MAX_TEXT],
                    printed[:MAX_TEXT],
                    [name for name in called if isinstance(name, str)],
                    peak,
                )
    raise Stopped("crashed", "It wrote into the grader's own channel.")
