"""One call of a student's kernel, and everything that came of it.

A check never holds the student's function. It asks a `Runner`, which may call the function here
(`local_runner`) or in another process. Either way `call_kernel` makes the call.
"""

import contextlib
import gc
import inspect
import io
import linecache
import sys
import traceback
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Literal, Protocol

import numpy as np

from course_lib.checks.plain import NotPlain, plain_copy
from course_lib.checks.rules import HandedOver, off_limits

MAX_TEXT = 2000
MAX_FRAMES = 6
# Code of ours that can run during a call without being asked: output capture, import hooks.
MACHINERY = (__name__, off_limits.__module__, "course_lib.grading.")

Ending = Literal[
    "returned",
    "raised",  # `error` is the traceback, cut to the student's lines
    "unreadable",  # it returned something that is not plain data; `error` says what
    "not_started",  # its own body raised NotImplementedError
    "missing",  # there is no such function; `error` may say why
    "refused",  # it handed the work to a library; `error` is the message of `HandedOver`
    "timed_out",  # this and the next come only from a runner with a process of its own,
    "crashed",  # which may say more in `error`
]


@dataclass
class Outcome:
    """What came of one call. Every field is plain data."""

    ending: Ending
    value: Any = None
    arguments: tuple[Any, ...] = ()  # as they were after a call that returned
    error: str = ""
    printed: str = ""  # warnings too
    called: list[str] = field(default_factory=list)  # the student's functions that ran
    peak_bytes: int | None = None  # allocated during the call, if that was asked for


class Runner(Protocol):
    """Calls the student's function ``name`` on a copy of ``arguments``."""

    def __call__(
        self, name: str, arguments: Sequence[Any], /, *, measure_memory: bool = False
    ) -> Outcome: ...


def local_runner(namespace: Mapping[str, Any]) -> Runner:
    """A runner for the functions in ``namespace``, in this process and with no time limit."""

    def run(name: str, arguments: Sequence[Any], /, *, measure_memory: bool = False) -> Outcome:
        function = namespace.get(name)
        if not callable(function):
            return Outcome("missing")
        return call_kernel(function, arguments, measure_memory=measure_memory)

    return run


def call_kernel(
    function: Callable[..., Any], arguments: Sequence[Any], *, measure_memory: bool = False
) -> Outcome:
    """Call ``function`` on a copy of ``arguments``. Only ``KeyboardInterrupt`` gets out."""
    arguments = plain_copy(tuple(arguments))
    outcome, watch = Outcome("returned"), _Watch(function)
    try:
        with _captured(outcome), _memory(outcome) if measure_memory else contextlib.nullcontext():
            value = watch.call(arguments)
        outcome.value, outcome.arguments = plain_copy(value), plain_copy(arguments)
    except KeyboardInterrupt:
        print(outcome.printed, end="")  # the only clue to a loop that never ends
        raise
    except NotPlain as error:
        outcome.ending, outcome.error = "unreadable", str(error)
    except BaseException as error:
        frames = watch.own_frames(error)
        is_stub = isinstance(error, NotImplementedError) and len(frames) == 1
        outcome.ending = "not_started" if is_stub else "raised"
        outcome.error = _traceback_text(frames, error)
        if isinstance(error, HandedOver):
            watch.refusal = error
    if watch.refusal:
        outcome.ending, outcome.error = "refused", str(watch.refusal)
    outcome.called = sorted({code.co_name for code in watch.own_code.values()})
    return outcome


class _Watch:
    """Sees every function that a kernel enters, under whatever name it was imported."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.own_globals = getattr(inspect.unwrap(function), "__globals__", None)
        self.own_code: dict[int, CodeType] = {}  # by id, since hashing code is slow
        self.refusal: HandedOver | None = None
        self.collecting = False

    def call(self, arguments: Sequence[Any]) -> Any:
        previous = sys.getprofile()
        gc.callbacks.append(self.on_collection)
        sys.setprofile(self.on_event)
        try:
            return self.function(*arguments)
        finally:
            sys.setprofile(previous)
            gc.callbacks.remove(self.on_collection)

    def on_collection(self, phase: str, _: Any) -> None:
        """The garbage collector may run anyone's clean-up code, which is not the kernel's doing."""
        self.collecting = phase == "start"

    def on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "call" or self.collecting or id(frame.f_code) in self.own_code:
            return
        modules = [str(frame.f_globals.get("__name__"))]
        if modules[0].startswith(MACHINERY):
            return
        if frame.f_globals is self.own_globals:
            self.own_code[id(frame.f_code)] = frame.f_code
            modules += frame.f_code.co_names  # an import counts, even of a module already loaded
        for library in filter(None, map(off_limits, modules)):
            self.refusal = HandedOver(library)
            raise self.refusal

    def own_frames(self, error: BaseException) -> list[tuple[FrameType, int]]:
        frames = traceback.walk_tb(error.__traceback__)
        return [(frame, line) for frame, line in frames if frame.f_globals is self.own_globals]


def _traceback_text(frames: list[tuple[FrameType, int]], error: BaseException) -> str:
    lines = []
    for frame, number in frames[-MAX_FRAMES:]:
        lines.append(f"in {frame.f_code.co_name}, line {number}")
        if source := linecache.getline(frame.f_code.co_filename, number or 0).strip():
            lines.append(f"    {source[:200]}")
    lines.append(traceback.format_exception_only(error)[-1].strip()[:MAX_TEXT])
    return "\n".join(lines)


class _FirstCharacters(io.StringIO):
    def write(self, text: str, /) -> int:
        super().write(text[: max(0, MAX_TEXT - self.tell())])
        return len(text)

    def close(self) -> None:
        """Stay open, so that what was printed can still be read."""


@contextlib.contextmanager
def _captured(outcome: Outcome) -> Iterator[None]:
    """Collect printing and warnings, so that neither reaches the screen or costs points."""
    text = _FirstCharacters()
    with (
        contextlib.redirect_stdout(text),
        contextlib.redirect_stderr(text),
        warnings.catch_warnings(),
        np.errstate(all="warn", under="ignore"),
    ):
        warnings.simplefilter("default")
        warnings.showwarning = lambda message, *_: print(f"warning: {message}")
        try:
            yield
        finally:
            outcome.printed = text.getvalue()


@contextlib.contextmanager
def _memory(outcome: Outcome) -> Iterator[None]:
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    try:
        yield
        outcome.peak_bytes = tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
