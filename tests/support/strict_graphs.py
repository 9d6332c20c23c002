"""CUDA graphs for the stand-in: while a stream captures, calls are listed and have no effect."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

# These use cuBLAS or cuSOLVER, or copy to or from the host.
REFUSED = {"matmul", "dot", "tensordot", "vdot", "einsum", "eigh", "qr"}
REFUSED |= {"fill_diagonal", "nonzero", "flatnonzero", "unique", "bincount", "host copy"}
MOST_JOINED = 8

_capturing = []


def refuse_in_capture(name):
    if _capturing and name in REFUSED:
        raise RuntimeError(f"CuPy cannot capture {name}")


def launch(name, function, args, kwargs):
    """Call a NumPy function now or, during a capture, whenever the graph is launched."""
    if not _capturing:
        return function(*args, **kwargs)
    refuse_in_capture(name)
    if name == "concatenate" and len(args[0]) > MOST_JOINED:
        refuse_in_capture("host copy")
    arrays = [a for a in (*args, *kwargs.values()) if isinstance(a, np.ndarray) and a.flags["W"]]
    before = [array.copy() for array in arrays]
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    for array, values in zip(arrays, before, strict=True):
        array[...] = values
    result = np.asarray(result) if isinstance(result, np.generic) else result

    def again():
        values = function(*args, **kwargs)
        if isinstance(result, np.ndarray) and not np.may_share_memory(result, values):
            result[...] = values

    _capturing[-1].append(again)
    return result


class Stream(nullcontext):
    def __init__(self, non_blocking):
        super().__init__()

    def begin_capture(self):
        assert not _capturing
        _capturing.append([])

    def end_capture(self):
        calls = _capturing.pop()
        return SimpleNamespace(launch=lambda: [call() for call in calls])
