"""Checks made once, where input enters. Each error names the argument and the cause.

Some phrases ("Reshape your data", "0 feature(s)") are scikit-learn's, whose estimator checks
look for them.
"""

import math
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from course_lib.core.backend import (
    Array,
    is_sparse,
    namespace,
    on_gpu,
    to_backend,
    to_host,
    total_memory,
)
from course_lib.core.blocks import map_blocks

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
EPSILON = {dtype: float(np.finfo(dtype).eps) for dtype in FLOATS}
# A sum of squares under this has lost digits to underflow.
SMALLEST_SUM = {dtype: float(np.finfo(dtype).tiny / np.finfo(dtype).eps) for dtype in FLOATS}
LARGEST_SUM = {dtype: float(np.finfo(dtype).max) for dtype in FLOATS}
ENTRIES_SCANNED_AT_ONCE = 2**21
# OpenBLAS wakes its threads for a longer dot product. They then spin, and take the cores from ours.
LONGEST_QUIET_DOT = 10_000


def as_floats(values: Any, name: str, *, scan: bool = True) -> Array:
    """`values` as a finite, C-ordered float array on its own device. Never write to the result.

    float32 and float16 give float32, and everything else gives float64, so integers cannot wrap.

    Scanning for bad values reads the whole array. A caller that reads it only once itself may
    turn `scan` off, and call `require_finite` if its result shows that something was wrong.
    """
    if type(values) is np.ndarray and values.dtype in FLOATS:
        array = np.asarray(values, order="C")
    else:
        array = _converted(values, name)
    if scan:
        require_finite(array, name)
    return array


def _converted(values: Any, name: str) -> Array:
    if is_sparse(values):
        raise TypeError(f"{name} is sparse, and must be dense here: pass {name}.toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop or fill in the missing values first.")
    xp = namespace(values)
    try:
        array = xp.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype.kind in "mM":
            raise ValueError("it holds dates or durations. Convert them to a unit of your choice.")
        single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
        return xp.asarray(array, dtype=np.float32 if single else np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a rectangular array of real numbers: {error}") from None


def is_well_scaled(array: Array) -> bool:
    """Whether the sum of squares neither overflows nor underflows. If so, every entry is finite."""
    return SMALLEST_SUM[array.dtype] < sum_of_squares(array) <= LARGEST_SUM[array.dtype]


def require_finite(array: Array, name: str) -> None:
    """Refuse NaN, infinity, and values whose squares overflow or underflow."""
    if is_well_scaled(array) or not bool(array.any()):
        return
    xp, flat = namespace(array), array.reshape(-1)
    if bool(xp.isnan(flat).any()):
        raise ValueError(f"{name} contains NaN. Drop or fill in the missing values first.")
    if bool(xp.isinf(flat).any()):
        raise ValueError(f"{name} contains infinity.")
    size = float(xp.abs(flat).max())
    fault = "underflow" if size < 1 else "overflow"
    raise ValueError(
        f"{name} holds values of size {size:.3g}, whose squares "
        f"{fault} {array.dtype}. Rescale it first."
    )


def sum_of_squares(array: Array) -> float:
    """Of all the entries, in one pass. A NaN or an overflow shows in it, with no warning."""
    # Unlike the operator @, vdot does not warn.
    flat, vdot = array.reshape(-1), namespace(array).vdot
    if on_gpu(flat) or len(flat) <= LONGEST_QUIET_DOT:
        return float(vdot(flat, flat))
    is_large = len(flat) > ENTRIES_SCANNED_AT_ONCE
    step = ENTRIES_SCANNED_AT_ONCE if is_large else LONGEST_QUIET_DOT
    parts = [flat[start : start + step] for start in range(0, len(flat), step)]
    sums = map_blocks(lambda v: vdot(v, v), parts, flat) if is_large else map(vdot, parts, parts)
    return sum(map(float, sums))


def as_points(
    X: Any, name: str = "X", *, min_rows: int = 1, like: Array = None, scan: bool = True
) -> Array:
    """`X` as a float matrix with one point a row, by the rules of `as_floats`.

    If `like` is given, `X` must have its width and be on its device.
    """
    X = as_floats(X, name, scan=scan)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be a 2D array with one point a row, but has shape {X.shape}. Reshape "
            f"your data: {name}.reshape(1, -1) is one point, {name}.reshape(-1, 1) one feature."
        )
    if X.shape[0] < min_rows:
        raise ValueError(f"{name} has {X.shape[0]} sample(s) (rows), and needs {min_rows} or more.")
    if X.shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    if like is not None:
        require_same_device(X, like, name)
        if X.shape[1] != like.shape[-1]:
            raise ValueError(
                f"{name} has {X.shape[1]} features (columns), but must have {like.shape[-1]}."
            )
    return X


def require_same_device(array: Array, like: Array, name: str) -> None:
    """Refuse to mix host and GPU arrays: a silent copy would hide where the time goes."""
    if on_gpu(array) != on_gpu(like):
        here, there = ("gpu", "cpu") if on_gpu(array) else ("cpu", "gpu")
        raise ValueError(
            f"{name} is on the {here.upper()}, but the data it must work with is on the "
            f"{there.upper()}. Move it with course_lib.to_device({name}, {there!r})."
        )


def as_labels(y: Any, like: Array, name: str = "y") -> tuple[np.ndarray, Array]:
    """Split one label for each row of `like` into ``(classes, codes)``, with y = classes[codes].

    The labels may be words or any integers. `classes` is sorted and stays on the host. `codes`
    counts from zero and is on the device of `like`.
    """
    if y is None:
        raise ValueError(f"This method requires {name} to be passed, but the target y is None.")
    labels = np.asarray(to_host(y))
    if labels.shape != (like.shape[0],):
        raise ValueError(
            f"{name} should be a 1d array with one label for each of the {like.shape[0]} points, "
            f"but has shape {labels.shape}."
        )
    try:
        if labels.dtype.kind == "U" and isinstance(y, list | tuple):
            # NumPy has turned any NaN or number among the words into a word. This raises if so.
            "".join(y)
        if (labels != labels).any():
            raise ValueError(f"{name} contains NaN. Drop the points that have no label.")
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes kinds of label, or has missing ones.") from None
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(f"Unknown label type: {name} is continuous, and must name classes.")
    return classes, to_backend(codes, like)


def check_count(value: Any, name: str, low: int = 1, high: int | None = None, why: str = "") -> int:
    """`value` as a Python integer in [low, high]. `why` says where the limit comes from."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not whole or int(value) < low or (high is not None and int(value) > high):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        reason = f" ({why})" if why else ""
        raise ValueError(f"{name} must be an integer {bounds}{reason}, not {value!r}.")
    return int(value)


def check_number(
    value: Any, name: str, low: float = 0.0, high: float = math.inf, *, closed: bool = False
) -> float:
    """`value` as a finite Python float between `low` and `high`, which it may equal if `closed`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if math.isfinite(number) and (low < number < high or (closed and number in (low, high))):
        return number
    above, below = ("at least", "at most") if closed else ("above", "below")
    upper = f" and {below} {high:g}" if high < math.inf else ""
    raise ValueError(f"{name} must be a number {above} {low:g}{upper}, not {value!r}.")


def check_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """`value`, if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def as_generator(random_state: Seed) -> np.random.Generator:
    """A host random generator from a seed, from scikit-learn's kind of generator, or itself."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31 - 1))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        random_state = check_count(random_state, "random_state", low=0)
    return np.random.default_rng(random_state)


def require_memory(shape: tuple[int, ...], like: Array, what: str, alternative: str) -> None:
    """Refuse at once a dense array that the device of `like` cannot hold.

    The limit is a quarter of its memory, which leaves room for the temporaries beside it.
    """
    needed = math.prod(shape) * like.dtype.itemsize
    if needed > 2**26 and needed > (limit := total_memory(like) // 4):
        raise MemoryError(
            f"{what} is a dense {' x '.join(f'{n:,}' for n in shape)} array of "
            f"{needed / 1e9:,.1f} GB, and the limit here is {limit / 1e9:,.1f} GB. {alternative}"
        )
