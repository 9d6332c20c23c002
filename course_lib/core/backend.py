"""The only module that imports CuPy.

An algorithm asks ``xp = namespace(X)`` and then calls ``xp.exp``, ``xp.linalg.eigh`` and so on.
The type of the input picks the backend, and the result stays on that device. Random numbers are
always drawn on the host and moved with `to_backend`, so one seed means the same draws on both.
"""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

#: A NumPy or a CuPy array. They share an interface but no type.
Array: TypeAlias = Any

DEVICE_SETTING = "COURSE_DEVICE"


def on_gpu(array: object) -> bool:
    """Whether `array` is a CuPy array, dense or sparse."""
    if type(array) is np.ndarray:
        return False
    # Whoever holds such an array has imported its module, so we never need to.
    cupy, sparse = sys.modules.get("cupy"), sys.modules.get("cupyx.scipy.sparse")
    return bool((cupy and isinstance(array, cupy.ndarray)) or (sparse and sparse.issparse(array)))


def namespace(array: object) -> ModuleType:
    """The module that computes with `array`: ``cupy`` for a CuPy array, else ``numpy``."""
    return sys.modules["cupy"] if on_gpu(array) else np


def scipy_module(name: str, like: object) -> ModuleType:
    """``scipy.<name>``, or its CuPy twin if `like` is on the GPU. It is imported on first use."""
    return import_module(f"cupyx.scipy.{name}" if on_gpu(like) else f"scipy.{name}")


def is_sparse(array: object) -> bool:
    """Whether `array` is a sparse matrix of either backend."""
    modules = (sys.modules.get("scipy.sparse"), sys.modules.get("cupyx.scipy.sparse"))
    return any(module.issparse(array) for module in modules if module)


def to_host(array: Array) -> Array:
    """`array` in the computer's main memory: copied if it is on the GPU, else as it is."""
    return array.get() if on_gpu(array) else array


def to_backend(array: Array, like: object, dtype: Any = None) -> Array:
    """The dense `array` on the same device as `like`, converted to `dtype` if one is given."""
    if on_gpu(like):
        return namespace(like).asarray(array, dtype=dtype)
    return np.asarray(to_host(array), dtype=dtype)


def to_device(array: Array, device: str | None = None) -> Array:
    """Move a dense array to the ``"cpu"`` or the ``"gpu"``.

    Parameters
    ----------
    array : array
    device : {"cpu", "gpu"}, optional
        By default the environment variable ``COURSE_DEVICE``, or ``"cpu"`` if that is unset.
        The book's heavy cells rely on this default, so that one setting moves them all.

    Raises
    ------
    RuntimeError
        If the GPU is asked for and there is none, or CuPy is not installed.
    """
    device = (device or os.environ.get(DEVICE_SETTING) or "cpu").lower()
    if device == "cpu":
        return np.asarray(to_host(array))
    if device != "gpu":
        raise ValueError(f"device (or {DEVICE_SETTING}) must be 'cpu' or 'gpu', not {device!r}.")
    return _working_cupy().asarray(array)


def _working_cupy() -> ModuleType:
    way_out = f"To use the CPU, unset {DEVICE_SETTING} or pass device='cpu'."
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise RuntimeError(
            "A GPU was asked for, but CuPy is not installed. "
            f"Install the course's extra 'cuda12' or 'cuda13'. {way_out}"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(
            f"A GPU was asked for, but CuPy finds none that it can use ({error}). {way_out}"
        ) from error
    return cupy


def synchronize(like: object) -> None:
    """Wait until the device of `like` has finished its queued work. Timers need this."""
    if on_gpu(like):
        namespace(like).cuda.runtime.deviceSynchronize()


def total_memory(like: object) -> int:
    """Bytes of memory on the device of `like`, or 16 GiB where the system does not say."""
    if on_gpu(like):
        return namespace(like).cuda.runtime.memGetInfo()[1]
    if sys.platform in ("linux", "darwin"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 16 * 2**30
