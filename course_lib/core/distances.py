r"""Squared Euclidean distances: fast through a matrix product, and right where that is not.

The identity :math:`\|x-y\|^2 = \|x\|^2 + \|y\|^2 - 2\,x^\top y` turns all distances into one
matrix product. Its rounding error is proportional to :math:`\|x\|^2 + \|y\|^2`, and not to the
answer, so it ruins the distance between close points far from the origin. We shrink the norms by
centring, and subtract coordinates directly for the few pairs that are still at risk.
"""

from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import for_each_block, row_blocks
from course_lib.core.validation import as_points, require_memory


def row_dots(A: Array, B: Array) -> Array:
    """The dot product of each row of `A` with the same row of `B`."""
    if on_gpu(A):
        return (A * B).sum(axis=-1)
    return np.einsum("...i,...i->...", A, B)


def squared_norms(X: Array) -> Array:
    """The squared length of each row."""
    return row_dots(X, X)


def column_means(X: Array) -> Array:
    """The mean row, in the dtype of `X`. It is summed in float64: a float32 sum drifts."""
    return X.mean(axis=0, dtype=np.float64).astype(X.dtype)


def pair_squared_distances(X: Array, Y: Array, rows: Array, columns: Array) -> Array:
    """``|X[rows[p]] - Y[columns[p]]|^2`` for each pair p, by subtraction, so with no cancellation.

    `rows` and `columns` are 1-D integer arrays of one length. The inputs are not validated.
    """
    distances = namespace(X).empty(len(rows), dtype=np.result_type(X.dtype, Y.dtype))

    def measure(pairs: slice) -> None:
        differences = X.take(rows[pairs], axis=0).astype(distances.dtype, copy=False)
        differences -= Y.take(columns[pairs], axis=0)
        distances[pairs] = squared_norms(differences)

    for_each_block(measure, row_blocks(len(rows), 4 * X.shape[1], X), X)
    return distances


def squared_distances(X: Any, Y: Any = None) -> Array:
    r"""All squared distances :math:`D_{ij} = \|x_i - y_j\|^2`, in O(n m d) time.

    Parameters
    ----------
    X : array of shape (n, d)
    Y : array of shape (m, d), optional
        `X` itself by default.

    Returns
    -------
    D : array of shape (n, m)
        Never negative, and exactly zero between equal points. Each entry has a relative error
        of about 1e-4 or less in float32, and 1e-9 in float64.

    Raises
    ------
    MemoryError
        If the result is too large to hold.
    """
    X = as_points(X)
    Y = X if Y is None else as_points(Y, "Y", like=X)
    xp = namespace(X)
    shape = (len(X), len(Y))
    require_memory(
        shape, X, "The distance matrix", "Pass a few rows at a time, or use NearestNeighbors."
    )
    D = xp.empty(shape, dtype=np.result_type(X.dtype, Y.dtype))
    center = column_means(Y).astype(D.dtype)
    centered = Y - center
    norms = squared_norms(centered)
    at_risk_below = 1e-2 if D.dtype == np.float32 else 1e-6

    def fill(rows: slice) -> None:
        block = X[rows] - center
        scale = squared_norms(block)[:, None] + norms
        D[rows] = scale - 2 * (block @ centered.T)
        i, j = xp.nonzero(D[rows] < at_risk_below * scale)
        D[rows.start + i, j] = pair_squared_distances(X[rows], Y, i, j)

    for_each_block(fill, row_blocks(*shape, X, min_rows=128), X)
    return D
