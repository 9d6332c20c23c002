"""What student code finds around it in a child, the same on every system.

Plots are swallowed, unseeded generators repeat, threads take turns, and course_lib and
scikit-learn refuse to work. None of this is a guard, and a student who undoes it gains nothing.
"""

import builtins
import random
import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from course_lib.checks.rules import off_limits
from course_lib.grading.sandbox import threads
from course_lib.grading.sandbox.piecemeal import LIBRARIES, Attempt
from course_lib.grading.sandbox.stand_ins import PLOTTING, NoPlot, Refusal

POOLS = "multiprocessing.pool"
REFUSED = f"It uses {LIBRARIES}, which the grader leaves out, so no answer can rest on that part."


class Importer:
    """Serves the stand-ins, and the student's own modules."""

    def __init__(self, helpers: dict[str, list]) -> None:
        self.helpers = helpers

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in (*self.helpers, POOLS) or off_limits(name) or name.partition(".")[0] in PLOTTING:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self.helpers:
            for statement in self.helpers[module.__name__]:
                run_statement(vars(module), *statement)
            return
        if module.__name__ == POOLS:
            vars(module)["ThreadPool"] = threads.Pool
            return
        library = off_limits(module.__name__)
        stand_in = Refusal(library) if library else NoPlot()
        vars(module)["__getattr__"] = lambda name: getattr(stand_in, name)


def run_statement(
    namespace: dict[str, Any], cell: str, line: int, source: str, binds: list, reuses: list
) -> str:
    """Run one top-level statement, and return its error if it has one.

    It `binds` some names, and must leave the functions whose names it `reuses` as they are.
    """
    kept = {name: namespace[name] for name in reuses if name in namespace}
    attempt = Attempt(namespace)
    try:
        attempt.run("\n" * (line - 1) + source, cell, binds)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    finally:
        namespace.update(kept)
    return REFUSED if attempt.was_refused else ""


class Clock:
    """Ends the child, through `stop(where)`, once it has had its CPU time or slept as long."""

    def __init__(self, seconds: float, stop: Callable[[str], None]) -> None:
        self.seconds, self.stop = seconds, stop
        self.slept, self.started = 0.0, time.process_time()
        self.real_sleep = time.sleep

    def restart(self) -> None:
        self.slept, self.started = 0.0, time.process_time()

    def tick(self, _signal: object, frame: FrameType | None) -> None:
        if time.process_time() - self.started + self.slept > self.seconds:
            while frame and frame.f_globals.get("__name__") != "submission":
                frame = frame.f_back
            sys.setprofile(None)
            self.stop(frame.f_code.co_name if frame else "")

    def sleep(self, seconds: float) -> None:
        self.slept += seconds
        self.tick(None, sys._getframe())
        self.real_sleep(seconds)


def arrange(helpers: dict[str, list], clock: Clock) -> None:
    """Make this process the place described above."""
    for name in [name for name in sys.modules if off_limits(name) or name == POOLS]:
        del sys.modules[name]
    # There is no GPU here, and a student's fallback to NumPy expects an ImportError.
    sys.modules["cupy"] = None  # type: ignore[assignment]
    sys.meta_path.insert(0, Importer(helpers))
    vars(builtins).update(display=NoPlot(), get_ipython=NoPlot(), exit=sys.exit, quit=sys.exit)
    threads.take_turns(clock.sleep)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    vars(np.random.bit_generator)["randbits"] = random.Random(0).getrandbits
