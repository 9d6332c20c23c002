r"""Giving each point to its nearest centre: fast through a matrix product, and still exact.

In :math:`\|x - c\|^2 = \|x\|^2 + (\|c\|^2 - 2\,x^\top c)` only the bracket, the centre's *score*,
depends on the centre, and one matrix product gives every score. If the two lowest scores differ
by more than rounding can explain, the lowest has won. If not, we measure again.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import for_each_block, row_blocks
from course_lib.core.distances import squared_norms
from course_lib.core.threads import own_threads
from course_lib.core.validation import EPSILON, SMALLEST_SUM, require_finite

# With more centres than this, the time goes on the scores, and not on reading the points.
FEW_CENTERS = 40
# Below this squared length, no score can overflow float32.
FITS_FLOAT32 = 1e36
# OpenBLAS has a faster routine, which copies nothing, for a product with at most this many
# entries and multiplications.
SMALL_PRODUCT_ENTRIES, SMALL_PRODUCT_WORK = 1200, 10**6

#: For each point: the index of its lowest score, that score, and the second lowest.
Winners: TypeAlias = tuple[Array, Array, Array]


class Points(NamedTuple):
    """Valid points and their squared lengths. The product reads `rough`, in `precision`."""

    exact: Array
    norms: Array
    rough: Array
    precision: Any


def measured(X: Array) -> Points:
    """`X` with its squared lengths. A bad value shows in their sum, which spares a scan for it."""
    norms = namespace(X).empty(len(X), dtype=X.dtype)

    def measure(rows: slice) -> None:
        norms[rows] = squared_norms(X[rows])

    for_each_block(measure, row_blocks(len(X), X.shape[1], X), X)
    with np.errstate(over="ignore"):
        if not SMALLEST_SUM[X.dtype] < float(norms.sum()) < math.inf:
            require_finite(X, "X")
    return Points(X, norms, X, X.dtype)


def screened_in_float32(points: Points, *, copy: bool) -> Points:
    """On a CPU, float32 halves the work of the product. `assign` makes up for its errors.

    Points that will be read many times are worth a `copy`. Otherwise each block is converted.
    """
    X = rough = points.exact
    if X.dtype == np.float32 or on_gpu(X) or points.norms.max() > FITS_FLOAT32:
        return points
    if copy:
        rough, blocks = np.empty(X.shape, dtype=np.float32), row_blocks(len(X), X.shape[1], X)
        for_each_block(lambda rows: np.copyto(rough[rows], X[rows]), blocks, X)
    return Points(X, points.norms, rough, np.float32)


def assign(points: Points, centers: Array, subset: Array = None) -> tuple[Array, Array]:
    """The nearest centre of each point, and its margin: how much farther the second nearest is.

    `subset` lists the points to do, by default all. Rounding can only make a margin too small.
    """
    X, norms, rough, precision = points
    if precision != X.dtype and np.vdot(centers, centers) > FITS_FLOAT32:
        rough, precision = X, X.dtype
    lengths = norms if subset is None else norms.take(subset)
    labels, margins = _by_product(rough, lengths, centers.astype(precision, copy=False), subset)
    close = (margins <= 0).nonzero()[0]
    if len(close):
        rows, centers = close if subset is None else subset[close], centers.astype(np.float64)
        # Many close calls in float32 are worth a second product, in float64.
        if precision == np.float32 and len(row_blocks(len(rows), 16 * centers.size, X)) > 1:
            # The lengths may have only float32's digits. One that is too long shrinks the margin.
            longest = (1 + _rounding_error(X)) * lengths[close]
            labels[close], finer = _by_product(X, longest, centers, rows)
            margins[close] = (1 - EPSILON[margins.dtype]) * finer
            still_close = (finer <= 0).nonzero()[0]
            close, rows = close[still_close], rows[still_close]
        labels[close] = _by_subtraction(X, centers, rows)
    return labels, margins


def _rounding_error(rows: Array) -> float:
    """In the precision of `rows`, a score is off by less than this share of 3|x|² + |x - c|².

    That is a generous estimate, not a theorem. It grows with the number of terms in a product,
    since equal terms all round the same way.
    """
    return max(16, rows.shape[1] / 4) * EPSILON[rows.dtype]


def _by_subtraction(X: Array, centers: Array, rows: Array) -> Array:
    """The definition: slow, but free of cancellation. Ties go to the lower index."""
    labels = namespace(X).empty(len(rows), dtype=np.int64)
    for part in row_blocks(len(rows), 2 * centers.size, X):
        labels[part] = squared_norms(X[rows[part]][:, None] - centers).argmin(axis=1)
    return labels


def _by_product(X: Array, lengths: Array, centers: Array, subset: Array) -> tuple[Array, Array]:
    """`assign` in the precision of `centers`, given the squared `lengths` of the points to do.

    A label is sure only if its margin is positive.
    """
    xp, (k, d) = namespace(X), centers.shape
    m, lengths = len(lengths), lengths.astype(centers.dtype, copy=False)
    labels, bounds = xp.empty(m, dtype=np.int64), xp.empty((2, m), dtype=centers.dtype)
    nearest, second = bounds[0], bounds[1]
    winners = _among_few(centers) if k <= FEW_CENTERS else _among_many(centers)

    def fill(part: slice) -> None:
        points = X[part] if subset is None else X.take(subset[part], axis=0)
        labels[part], nearest[part], second[part] = winners(points)

    for_each_block(fill, _equal_shares(m, 2 * (k + d), X), X)
    # Each distance is rounded in the direction that shrinks the margin.
    error = _rounding_error(centers)
    nearest += (1 + 3 * error) * lengths
    second += (1 - 3 * error) * lengths
    xp.sqrt(xp.maximum(bounds, SMALLEST_SUM[centers.dtype], out=bounds), out=bounds)
    return labels, second - (1 + error) * nearest


def _equal_shares(m: int, width: int, like: Array) -> list[slice]:
    """`row_blocks`, merged up to four at a time so that every thread gets the same work.

    Between two NumPy calls a thread may have to wait for Python's lock, so long calls are best.
    """
    blocks = row_blocks(m, width, like, min_rows=64)
    if len(blocks) < 2 or on_gpu(like):
        return blocks
    with own_threads() as n_threads:
        count = min(len(blocks), n_threads * math.ceil(len(blocks) / (4 * n_threads)))
    step = 16 * math.ceil(m / count / 16)
    return [slice(start, start + step) for start in range(0, m, step)]


def _among_few(centers: Array) -> Callable[[Array], Winners]:
    weights, offsets = -2 * centers, squared_norms(centers)[:, None]

    def winners(points: Array) -> Winners:
        scores = product_in_strips(weights, points.astype(centers.dtype, copy=False))
        scores += offsets
        return _two_smallest(scores)

    return winners


def _among_many(centers: Array) -> Callable[[Array], Winners]:
    """A column of ones lets the product add |c|², which spares a pass over the scores."""
    xp, (k, d) = namespace(centers), centers.shape
    side = math.isqrt(k)
    weights = xp.zeros((side * math.ceil(k / side), d + 1), dtype=centers.dtype)
    weights[:k, :d], weights[:k, d] = -2 * centers, squared_norms(centers)
    # The rows that only fill up the grid can never win.
    weights[k:, d] = np.finfo(centers.dtype).max / 2

    def winners(points: Array) -> Winners:
        extended = xp.empty((len(points), d + 1), dtype=centers.dtype)
        extended[:, :d], extended[:, d] = points, 1
        return _two_smallest_of_grid((weights @ extended.T).reshape(-1, side, len(points)))

    return winners


def product_in_strips(weights: Array, points: Array) -> Array:
    """``weights @ points.T``. With few weights, a stack of small products is far faster."""
    (k, d), m = weights.shape, len(points)
    height = min(SMALL_PRODUCT_ENTRIES // k, SMALL_PRODUCT_WORK // (k * d)) // 4 * 4
    if on_gpu(points) or not 0 < height < m:
        return weights @ points.T
    scores, stacked = np.empty((k, m), dtype=points.dtype), m // height * height
    strips = points[:stacked].reshape(-1, height, d).swapaxes(1, 2)
    np.matmul(weights, strips, out=scores[:, :stacked].reshape(k, -1, height).swapaxes(0, 1))
    np.matmul(weights, points[stacked:].T, out=scores[:, stacked:])
    return scores


def _two_smallest(scores: Array) -> Winners:
    """Each column's argmin, minimum and second smallest value. `scores` is overwritten.

    `argmin` would go column by column. These steps work on whole rows, many entries at a time.
    """
    xp, (k, m) = namespace(scores), scores.shape
    first = scores.min(axis=0)
    numbers = xp.arange(k, dtype=np.min_scalar_type(k))[:, None]
    best = ((scores == first).view(np.uint8) * numbers).max(axis=0).astype(np.int64)
    scores.ravel()[best * m + xp.arange(m)] = np.inf
    return best, first, scores.min(axis=0)


def _two_smallest_of_grid(grid: Array) -> Winners:
    """`_two_smallest` in only two passes, with each point's scores laid out in rows and columns.

    The winner is where the row with the lowest minimum meets the column with the lowest minimum.
    The runner-up is the best of another row, or of another column.
    """
    row, first, in_another_row = _two_smallest(grid.min(axis=1))
    column, _, in_another_column = _two_smallest(grid.min(axis=0))
    second = namespace(grid).minimum(in_another_row, in_another_column)
    return row * grid.shape[1] + column, first, second
