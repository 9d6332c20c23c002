"""Adding up values that share an index, with the same result on every run.

A GPU adds in whatever order its threads arrive, so float sums differ in their last bits from run
to run, and an iteration amplifies that into a different answer. Integer sums do not depend on the
order. So on a GPU we add in fixed point.
"""

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu, scipy_module
from course_lib.core.blocks import row_blocks


def sum_by_index(index: Array, values: Array, length: int) -> Array:
    """Add up the rows of `values` that share an index: ``out[index[i]] += values[i]``.

    Parameters
    ----------
    index : integer array of shape (m,), with entries in ``range(length)``
    values : float or int32 array of shape (m,) or (m, d)
    length : int

    Returns
    -------
    array of shape (length,) or (length, d), with the dtype of `values`
    """
    xp, m, shape = namespace(values), len(index), (length, *values.shape[1:])
    if m == 0:
        return xp.zeros(shape, dtype=values.dtype)
    if on_gpu(values) and values.dtype.kind == "i":
        xp.add.at(totals := xp.zeros(shape, dtype=values.dtype), index, values)
        return totals
    if on_gpu(values):
        # Each sum gets a scale of its own, so that a tiny one keeps its digits beside a huge one.
        scales = max_by_index(index, xp.abs(values), length) * m + 1e-280
        return (scales * sum_shares(index, values / scales[index], shape)).astype(values.dtype)
    if values.ndim == 1:
        return np.bincount(index, weights=values, minlength=length).astype(values.dtype)
    # On the CPU, a product with the sparse 0/1 membership matrix is far faster than add.at.
    entries = (np.ones(m, dtype=values.dtype), index, np.arange(m + 1))
    return scipy_module("sparse", values).csc_matrix(entries, shape=(length, m)) @ values


def listed_product(i: Array, j: Array, weights: Array, V: Array) -> Array:
    """``W @ V`` for the square matrix with the listed entries ``W[i[p], j[p]] += weights[p]``."""
    n = len(V)
    if not on_gpu(V):
        return scipy_module("sparse", V).coo_array((weights, (i, j)), shape=(n, n)) @ V
    blocks = row_blocks(len(i), 4 * V.shape[1], V)
    parts = (sum_by_index(i[p], weights[p, None] * V[j[p]], n) for p in blocks)
    return sum(parts, start=namespace(V).zeros_like(V))


def sum_shares(index: Array, shares: Array, shape: tuple[int, ...]) -> Array:
    """`sum_by_index` in fixed point, for float64 `shares` whose sums all lie within [-1, 1]."""
    xp, one = namespace(shares), 2.0**62
    counts = xp.zeros(shape, dtype=np.int64)
    # GPUs add unsigned integers natively, and their wrap-around makes the signs come out right.
    xp.add.at(counts.view(np.uint64), index, (shares * one).astype(np.int64).view(np.uint64))
    return counts / one


def max_by_index(index: Array, values: Array, length: int) -> Array:
    """The largest of the non-negative `values` at each index, or zero, in float64."""
    xp = namespace(values)
    largest = xp.zeros((length, *values.shape[1:]))
    # CuPy's maximum.at rounds float64. Non-negative floats are in the same order as their bits.
    bits = xp.ascontiguousarray(values, dtype=np.float64).view(np.uint64)
    xp.maximum.at(largest.view(np.uint64), index, bits)
    return largest
