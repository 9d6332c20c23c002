"""The student's function, as a check sees it."""

from typing import Any

import numpy as np

from course_lib.checks import mistakes as common
from course_lib.checks.answer import Answer, Failed
from course_lib.checks.mistakes import Mistake
from course_lib.checks.outcome import Runner
from course_lib.checks.plain import plain_copy, same

SHAPE_ERRORS = ("could not be broadcast", "mismatch in its core dimension", "not aligned")


class Kernel:
    """Makes the calls of one property through a runner, and notes what they reveal."""

    def __init__(
        self, name: str, parameters: tuple[str, ...], runner: Runner, rng: np.random.Generator
    ) -> None:
        self.name, self.parameters, self.runner, self.rng = name, parameters, runner, rng
        self.called: set[str] = set()
        self.change: Failed | None = None  # the first sign that it writes into its arguments

    def __call__(
        self,
        *arguments: Any,
        measure_memory: bool = False,
        on_error: Mistake | None = None,
        allow_none: bool = False,
    ) -> Answer:
        """Call it on copies of the arguments. ``on_error`` names the likely cause if it raises."""
        # The check's own generator would let a kernel work out the inputs to come.
        arguments = plain_copy(tuple(fork(a) if a is self.rng else a for a in arguments))
        inputs = dict(zip(self.parameters[: len(arguments)], arguments, strict=True))
        outcome = self.runner(self.name, arguments, measure_memory=measure_memory)
        self.called.update(outcome.called)
        answer = Answer(outcome.value, "your answer", inputs, outcome)
        _require_a_return(answer, on_error)
        if answer.value is None and not allow_none:
            answer.fail("It returned nothing.", common.RETURNED_NOTHING)
        for (name, before), after in zip(inputs.items(), outcome.arguments, strict=False):
            if not self.change and not same(before, after):
                changed = answer.derive(f"`{name}` after the call", after)
                self.change = Failed(changed, f"It changed `{name}`.", common.CHANGED_INPUT)
        return answer


def fork(rng: np.random.Generator) -> np.random.Generator:
    """A new generator. Kernels get copies, so passing it twice gives the same draws twice."""
    return np.random.default_rng(rng.integers(2**63))


def _require_a_return(answer: Answer, on_error: Mistake | None) -> None:
    ending, error = answer.outcome.ending, answer.outcome.error
    if ending == "raised":
        last_line = error.rpartition("\n")[2]
        suspects = {
            # With no line of the student's above it, the error came from the call itself.
            common.WRONG_ARGUMENTS: error.startswith("TypeError") and "argument" in error,
            common.NO_NUMPY: last_line.startswith("NameError: name 'np' is"),
            common.UNDEFINED_NAME: last_line.startswith("NameError"),
            **({on_error: True} if on_error else {}),
            common.SHAPE_MISMATCH: any(sign in error for sign in SHAPE_ERRORS),
        }
        answer.fail("It raised an error.", suspects)
    if ending == "unreadable":
        answer.fail(f"It gave back {error}, which is not what the exercise asks for.")
    if ending == "timed_out":
        answer.fail(f"It ran out of time. {error}".strip(), common.TOO_SLOW)
    if ending == "crashed":
        answer.fail(f"It stopped Python itself. {error}".strip())
    if ending != "returned":
        answer.fail(error or ending)  # `run_exercise` reports these for the whole exercise
