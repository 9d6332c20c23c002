"""The rules about how a kernel may be written.

It does the work itself. In the course's own assignments it also keeps to NumPy: a browser has no
more, and an answer must score the same in the page as in the grader.
"""

import dis
import sys
from collections.abc import Iterable, Mapping
from types import CodeType, ModuleType
from typing import Any

OFF_LIMITS = {"course_lib": "course_lib", "sklearn": "scikit-learn"}
BEYOND_NUMPY = {"scipy": "SciPy", "networkx": "NetworkX", "pandas": "pandas"}
GRADER_SECONDS = 3.0  # of CPU time for all the calls of one exercise, unless the instructor says


def off_limits(module_name: str) -> str | None:
    """The library that a module belongs to, if a kernel may not use it."""
    return OFF_LIMITS.get(module_name.partition(".")[0])


class HandedOver(BaseException):
    """Stops a kernel that uses such a library. ``except Exception`` does not swallow it."""

    def __init__(self, library: str) -> None:
        super().__init__(
            f"This hands the work to {library}, which earns nothing: the exercise is to write it "
            "yourself. Use NumPy and your own earlier functions."
        )


def beyond_numpy(module_names: Iterable[str]) -> set[str]:
    """The packages of `BEYOND_NUMPY` that these modules belong to."""
    return {name.partition(".")[0] for name in module_names} & BEYOND_NUMPY.keys()


def named_beyond_numpy(code: CodeType, namespace: Mapping[str, Any]) -> set[str]:
    """The packages of `BEYOND_NUMPY` that ``code`` imports, or reaches by a global name."""
    homes = {name: _home(name, namespace) for name in code.co_names}
    if not beyond_numpy(homes.values()):
        return set()
    # Attributes are among the names too: `math.erf` is innocent beside SciPy's `erf`.
    steps = dis.get_instructions(code)
    return beyond_numpy(
        homes[s.argval] for s in steps if s.opname in ("LOAD_GLOBAL", "IMPORT_NAME")
    )


def _home(name: str, namespace: Mapping[str, Any]) -> str:
    """The module that a global comes from. Any other name may be that of a module."""
    if name not in namespace:
        return name
    value = namespace[name]
    if isinstance(value, ModuleType):
        return value.__name__
    if type(value).__name__ == "ufunc":  # which does not say where it is from
        is_special = getattr(sys.modules.get("scipy.special"), value.__name__, None) is value
        return "scipy.special" if is_special else "numpy"
    return str(getattr(value, "__module__", ""))


def too_slow(seconds: float) -> str:
    """A warning for checks that took this long where the grader's limit does not apply."""
    if seconds <= GRADER_SECONDS:
        return ""
    return (
        f"These checks took {seconds:.1f} s here, and the grader stops an exercise after "
        f"{GRADER_SECONDS:g} s. Make it faster before you hand in."
    )
