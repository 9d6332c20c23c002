r"""Principal component analysis: the top eigenvectors of the covariance matrix.

With the centred points as the rows of X, that matrix is :math:`C = X^\top X/n`. There are three
routes to its eigenvectors, and the shape of X picks the cheapest:

- few columns: form C and decompose it;
- few rows: decompose :math:`XX^\top/n`, which has the same non-zero eigenvalues;
- many of both: only multiply by the smaller of those matrices, a few times (`krylov`). If it is
  very large, or X is mostly zeros, multiply by X and its transpose instead of forming it.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block, row_blocks
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.validation import (
    as_points,
    check_count,
    is_well_scaled,
    require_finite,
    require_memory,
)
from course_lib.reduction.centering import Centered, is_near_the_origin, mean_and_covariance
from course_lib.reduction.eigen import largest_eigenpairs
from course_lib.reduction.krylov import SPARE_VECTORS, krylov_eigenpairs

# Up to this order, decomposing the covariance costs little beside forming it.
SMALL_MATRIX = 1000
# Beyond it, a dense matrix is still formed if its order is at most this many blocks of vectors.
WORTH_FORMING = 100
# float32 keeps about three digits of a variance that is this share of the terms that cancel in it.
SMALLEST_FLOAT32_SHARE = 1e-4


class PrincipalComponents(NamedTuple):
    """The directions of most variance, as rows; the variance along each; and the mean point."""

    components: Array
    variances: Array
    mean: Array


def covariance(X: Any) -> Array:
    r""":math:`C = \frac1n\sum_i (x_i-\bar x)(x_i-\bar x)^\top`, of shape (d, d). O(n d^2)."""
    X = as_points(X)
    require_memory((X.shape[1],) * 2, X, "The covariance", "Use PCA, which need not form it.")
    return mean_and_covariance(X).covariance.astype(X.dtype)


def principal_components(X: Any, k: int) -> PrincipalComponents:
    """The `k` orthonormal directions along which the rows of `X` vary most.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
        At most min(n, d).

    Returns
    -------
    components : array of shape (k, d)
        Most variance first. Each is signed so that its largest entry is positive.
    variances : array of shape (k,)
        Divided by n, not n - 1.
    mean : array of shape (d,)

    Notes
    -----
    The cost is O(n d min(n, d)) at most, and O(n d k) a step where both n and d are large.
    """
    return solve_pca(as_points(X), k)[0]


def solve_pca(X: Array, k: int) -> tuple[PrincipalComponents, float]:
    """`principal_components` of points that are already validated, and their total variance."""
    n, d = X.shape
    k = check_count(k, "n_components", 1, min(n, d), f"X has n_samples={n} and n_features={d}")
    if d <= min(n, SMALL_MATRIX):
        mean, C, mean_squares = mean_and_covariance(X)
        (variances, directions), total = largest_eigenpairs(C, k, X.dtype), float(C.trace())
        term_sizes = mean_squares @ directions**2
    else:
        A = Centered(X)
        sums_of_squares, directions = _eigenpairs_on_the_shorter_side(A, k)
        if n < d:
            # If AA'u = su, then A'u is an eigenvector of A'A with the same s. QR scales these to
            # length one, and still gives orthonormal vectors where s is zero.
            directions = namespace(X).linalg.qr(A.left(directions.T).T)[0]
        mean, total, variances = A.mean, A.total_variance, sums_of_squares / n
        term_sizes = variances[0]
    # Forming products squares the data's range, so one far outlier can drown all other directions.
    # The n-th variance of n points is always zero.
    drowned = (variances < SMALLEST_FLOAT32_SHARE * term_sizes)[: n - 1]
    if X.dtype == np.float32 and bool(drowned.any()):
        precise, total = solve_pca(X.astype(np.float64), k)
        return PrincipalComponents(*(part.astype(X.dtype) for part in precise)), total
    components = _with_fixed_signs(directions.T).astype(X.dtype, order="C")
    # Rounding can leave a variance that should be zero just below it.
    variances = namespace(X).maximum(variances, 0).astype(X.dtype)
    return PrincipalComponents(components, variances, mean), total


def coordinates(X: Array, components: Array, variances: Array, mean: Array) -> Array:
    """``(X - mean) @ components.T``, reading `X` once. It need not have been scanned for NaN."""
    Z = namespace(X).empty((len(X), len(components)), dtype=X.dtype)
    V = components.T.astype(np.result_type(X.dtype, components.dtype), copy=False)
    # Centring after the product spares a copy of X, but a large mean would cancel digits.
    near, shadow = is_near_the_origin(mean**2 @ V**2, variances), mean @ V

    def project(rows: slice) -> None:
        Z[rows] = X[rows] @ V - shadow if near else (X[rows] - mean) @ V

    with np.errstate(all="ignore"):
        for_each_block(project, row_blocks(len(X), X.shape[1], X, min_rows=64), X)
    # NaN and infinity survive any product, even with zero, so the far smaller Z shows them.
    if not is_well_scaled(Z):
        require_finite(X, "X")
    return Z


def reconstruction_error(X: Any, components: Any) -> float:
    r"""The mean squared distance from the points to their shadows on a flat through their mean.

    .. math:: \frac1n\sum_i \|(x_i-\bar x) - V^\top V(x_i-\bar x)\|^2

    `X` has shape (n, d), and `components` is V, of shape (k, d), with orthonormal rows.
    """
    X = as_points(X)
    V = as_points(components, "components", like=X)
    centered = X - column_means(X)
    return float(squared_norms(centered - centered @ V.T @ V).mean(dtype=np.float64))


def _eigenpairs_on_the_shorter_side(A: Centered, k: int) -> tuple[Array, Array]:
    """The top `k` eigenpairs of AA' or A'A, whichever is the smaller matrix."""
    order, like = min(A.shape), A.mean
    # Thin products with a dense A run slowly, so forming the matrix is cheaper unless k is small.
    if A.is_sparse or order > WORTH_FORMING * (k + SPARE_VECTORS):
        found = krylov_eigenpairs(A.times_gram, order, k, like)
        return found or largest_eigenpairs(A.gram(), k, like.dtype)
    M = A.gram()
    return krylov_eigenpairs(lambda B: B @ M, order, k, like) or largest_eigenpairs(
        M, k, like.dtype
    )


def _with_fixed_signs(rows: Array) -> Array:
    """An eigenvector's sign is arbitrary. Fixing it makes solvers and devices agree."""
    xp = namespace(rows)
    return rows * xp.sign(rows[xp.arange(len(rows)), xp.abs(rows).argmax(axis=1)])[:, None]
