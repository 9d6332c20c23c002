"""What student code gets when it imports a plotting library, or one that is off limits."""

from typing import Any, NoReturn

import numpy as np

from course_lib.checks.rules import HandedOver

PLOTTING = {"matplotlib", "mpl_toolkits", "seaborn", "plotly", "IPython", "ipywidgets"}


class StandIn:
    """Any attribute of it is itself."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class Refusal(StandIn):
    """Anything from a library that is off limits. To import it is harmless, and to use it not."""

    def __init__(self, library: str) -> None:
        self._library = library

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise HandedOver(self._library)


_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or"
_USES = "array bool contains float getitem index iter len mro_entries neg setitem lt le gt ge"
for _use in [*_USES.split(), *(side + name for name in _OPERATORS.split() for side in ("", "r"))]:
    setattr(Refusal, f"__{_use}__", Refusal.__call__)


class NoPlot(StandIn):
    """Anything from a plotting library."""

    def __call__(self, *arguments: Any, **options: Any) -> "NoPlot":
        return self

    __getitem__ = __setitem__ = __enter__ = __call__

    def __exit__(self, *error: Any) -> None:
        pass

    def __iter__(self) -> Any:
        return iter([self])

    def hist(self, *arguments: Any, **options: Any) -> tuple[Any, Any, Any]:
        return self, self, self

    def subplots(self, nrows: int = 1, ncols: int = 1, **options: Any) -> tuple[Any, Any]:
        axes = np.empty((nrows, ncols), dtype=object)
        axes.fill(self)
        return self, axes.squeeze()[()] if options.get("squeeze", True) else axes
