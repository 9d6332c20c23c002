r"""Giving each point to its nearest centre: fast through a matrix product, and still exact.

In :math:`\|x - c\|^2 = \|x\|^2 + (\|c\|^2 - 2\,x^\top c)` only the bracket, the centre's *score*,
depends on the centre, and one matrix product gives every score. If the lowest score beats the rest
by more than rounding can explain, it has won. If not, we measure again.

One product serves several starts of k-means at once. So centres have the shape (starts, k, d), and
labels the shape (starts, n).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import for_each_block, map_blocks, row_blocks, thread_shares
from course_lib.core.distances import squared_norms
from course_lib.core.validation import EPSILON, SMALLEST_SUM, require_finite

# With more centres than this, the time goes on the scores, and not on reading the points.
FEW_CENTERS = 40
# Below this squared length, no score can overflow float32.
FITS_FLOAT32 = 1e36
# OpenBLAS has a faster routine, which copies nothing, for a product with at most this many
# entries and multiplications, and at least this many terms in an entry.
SMALL_PRODUCT_ENTRIES, SMALL_PRODUCT_WORK, SMALL_PRODUCT_TERMS = 1200, 10**6, 32


class Points:
    """Valid points and their squared lengths. The product reads `rough`, in `precision`.

    A score is off by less than `error` times 3|x|² + |x - c|². That is a generous estimate, not a
    theorem. So a centre has surely lost if its score exceeds (1 + 2 error) · lowest + `slack`.
    """

    def __init__(self, exact: Array, norms: Array, rough: Array, precision: Any) -> None:
        self.exact, self.norms, self.rough, self.precision = exact, norms, rough, precision
        # The error grows with the number of terms in a product, since equal terms round alike.
        self.error = max(16, exact.shape[1] / 4) * EPSILON[precision]
        underflow = max(SMALLEST_SUM[precision], SMALLEST_SUM[exact.dtype])
        self.slack = (8 * self.error * norms + underflow).astype(precision, copy=False)


def measured(X: Array) -> Points:
    """`X` with its squared lengths. A bad value shows in their sum, which spares a scan for it."""
    parts = map_blocks(lambda rows: squared_norms(X[rows]), row_blocks(len(X), X.shape[1], X), X)
    norms = namespace(X).concatenate(list(parts))
    with np.errstate(over="ignore"):
        if not SMALLEST_SUM[X.dtype] < float(norms.sum()) < math.inf:
            require_finite(X, "X")
    return Points(X, norms, X, X.dtype)


def screened_in_float32(points: Points, centers: Array, copy: str = "") -> Points:
    """On a CPU, float32 halves the work of the product. `assign` makes up for its errors.

    Each block is converted as it is read, unless a `copy` is asked for: in the order ``"F"``,
    which is the faster to multiply, or ``"C"``, from which rows can be picked.
    """
    X, norms, single = points.exact, points.norms, np.dtype(np.float32)
    if on_gpu(X) or max(norms.max(), np.vdot(centers, centers)) > FITS_FLOAT32:
        return points
    return Points(X, norms, _with_ones(X, single, copy) if copy else X, single)


def assign(points: Points, centers: Array, rows: Array = None) -> Array:
    """The nearest centre of each of the `rows`, by default all. Labels take as few bytes as fit.

    `argmin` would go point by point. These steps work on whole rows, many scores at a time.
    """
    xp, (starts, k, _) = namespace(centers), centers.shape
    slack = points.slack if rows is None else points.slack[rows]
    numbers = xp.arange(k, dtype=np.min_scalar_type(k - 1))[:, None]
    labels, counts = xp.empty((2, starts, len(slack)), dtype=numbers.dtype)

    def choose(part: slice, scores: Array) -> None:
        limits = (1 + 2 * points.error) * scores.min(axis=1, keepdims=True) + slack[part]
        in_the_race = (scores <= limits).view(np.uint8).astype(numbers.dtype, copy=False)
        in_the_race.sum(axis=1, dtype=counts.dtype, out=counts[:, part])
        # Where one centre is left, this picks out its number. The others are close calls.
        in_the_race *= numbers
        in_the_race.max(axis=1, out=labels[:, part])

    for_each_block_of_scores(choose, points, centers, rows)
    if len(close := (counts != 1).any(axis=0).nonzero()[0]):
        labels[:, close] = _settle(points, centers, close if rows is None else rows[close])
    return labels


def _settle(points: Points, centers: Array, rows: Array) -> Array:
    """`assign` for close calls, by the definition: slow, but free of cancellation."""
    X, centers = points.exact, centers.astype(np.float64)
    blocks = row_blocks(len(rows), 8 * centers.size, X)
    if points.precision == np.float32 and len(blocks) > 1:
        # So many are worth a second product, in float64.
        return assign(Points(X, points.norms, X, centers.dtype), centers, rows)
    # Ties go to the lower index.
    found = [squared_norms(X[rows[b]][:, None] - centers[:, None]).argmin(axis=2) for b in blocks]
    return namespace(X).concatenate(found, axis=1)


def for_each_block_of_scores(
    function: Callable[[slice, Array], None], points: Points, centers: Array, rows: Array
) -> None:
    """Call `function` with each part of the `rows`, and its scores of shape (starts, k, part)."""
    X, (starts, k, d) = points.rough, centers.shape
    m = len(X if rows is None else rows)
    flat = centers.reshape(-1, d).astype(points.precision, copy=False)
    weights, offsets = -2 * flat, squared_norms(flat)[:, None]
    if ones := X.shape[1] > d or (len(flat) > max(FEW_CENTERS, d) and not on_gpu(X)):
        weights = np.concatenate([weights, offsets], axis=1)

    def score(part: slice) -> None:
        block = X[part] if rows is None else X.take(rows[part], axis=0)
        if ones and X.shape[1] == d:
            block = _with_ones(block, flat.dtype)
        scores = product_in_strips(weights, block.astype(flat.dtype, copy=False))
        if not ones:
            scores += offsets
        function(part, scores.reshape(starts, k, -1))

    for_each_block(score, thread_shares(m, 2 * len(flat) + d, X, min_rows=256, merge=2), X)


def _with_ones(X: Array, dtype: Any, order: Any = "C") -> Array:
    """A last column of ones lets the product add |c|², which spares a pass over the scores."""
    extended = np.empty((len(X), X.shape[1] + 1), dtype, order)
    extended[:, :-1], extended[:, -1] = X, 1
    return extended


def product_in_strips(weights: Array, points: Array) -> Array:
    """``weights @ points.T``. With few, long weights, a stack of small products is far faster."""
    (k, d), m = weights.shape, len(points)
    height = min(SMALL_PRODUCT_ENTRIES // k, SMALL_PRODUCT_WORK // (k * d))
    # It works on tiles of 64 points, or of 4.
    height = height // 64 * 64 or height // 4 * 4
    if on_gpu(points) or d < SMALL_PRODUCT_TERMS or not 16 <= height < m:
        return weights @ points.T
    scores, stacked = np.empty((k, m), dtype=points.dtype), m // height * height
    strips = points[:stacked].reshape(-1, height, d).swapaxes(1, 2)
    np.matmul(weights, strips, out=scores[:, :stacked].reshape(k, -1, height).swapaxes(0, 1))
    np.matmul(weights, points[stacked:].T, out=scores[:, stacked:])
    return scores
