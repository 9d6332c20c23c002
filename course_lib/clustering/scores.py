r"""Comparing the centres' distances from a point through one matrix product.

In :math:`\|x - c\|^2 = \|x\|^2 + (\|c\|^2 - 2\,x^\top c)` only the bracket, the centre's *score*,
depends on the centre. The scores are fast but rounded, so `Points` says how far to trust them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import for_each_block, map_blocks, row_blocks, thread_shares
from course_lib.core.distances import squared_norms
from course_lib.core.validation import EPSILON, SMALLEST_SUM, require_finite, sum_of_squares

# With more centres than this, the time goes on the scores, and not on reading the points.
FEW_CENTERS = 40
# Below this squared length, no score can overflow float32.
FITS_FLOAT32 = 1e36
# OpenBLAS has a faster routine, which copies nothing, for a product with at most this many
# entries and multiplications, and at least this many terms in an entry.
SMALL_PRODUCT_ENTRIES, SMALL_PRODUCT_WORK, SMALL_PRODUCT_TERMS = 1200, 10**6, 32


class Points:
    """Valid points, `exact`, and their squared lengths, `norms`.

    The product is taken in `precision`. It reads `rough`: the same array, or a working copy.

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


def screened_in_float32(points: Points, centers: Array) -> Points:
    """On a CPU, float32 halves the work of the product. `assign` makes up for its errors."""
    X, norms = points.exact, points.norms
    if on_gpu(X) or max(norms.max(), sum_of_squares(centers)) > FITS_FLOAT32:
        return points
    return Points(X, norms, X, np.dtype(np.float32))


def with_working_copy(points: Points, order: str) -> Points:
    """For many steps: convert the points and add their ones once, and not block by block."""
    X, precision = points.exact, points.precision
    return Points(X, points.norms, _with_ones(X, precision, order), precision)


def for_each_block_of_scores(
    function: Callable[[slice, Array], None],
    points: Points,
    centers: Array,
    rows: Array,
    product: Callable[[Array, Array], Array],
) -> None:
    """Call `function` with each part of the `rows`, and its scores: a row a centre of each start.

    `product` is `product_in_strips`, or another way to find ``weights @ points.T``.
    """
    X, d = points.rough, centers.shape[-1]
    centers = centers.reshape(-1, d).astype(points.precision, copy=False)
    weights, offsets = -2 * centers, squared_norms(centers)[:, None]
    has_ones = X.shape[1] > d
    # If the scores outnumber the coordinates, copying a block costs less than a pass over them.
    needs_ones = not has_ones and len(centers) > max(FEW_CENTERS, d) and not on_gpu(X)
    if has_ones or needs_ones:
        weights = np.concatenate([weights, offsets], axis=1)

    def score(part: slice) -> None:
        block = X[part] if rows is None else X.take(rows[part], axis=0)
        if has_ones:
            scores = product(weights, block)
        elif needs_ones:
            scores = product(weights, _with_ones(block, weights.dtype))
        else:
            scores = product(weights, block.astype(weights.dtype, copy=False))
            scores += offsets
        function(part, scores)

    m = len(X if rows is None else rows)
    for_each_block(score, thread_shares(m, 2 * len(centers) + d, X, min_rows=256, merge=2), X)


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
