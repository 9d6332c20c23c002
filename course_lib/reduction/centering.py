r"""Products with the centred data :math:`A = X - 1\bar x^\top`, in few passes over X."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, is_sparse, namespace, on_gpu, scipy_module
from course_lib.core.blocks import map_blocks, row_blocks, spread_sample
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.threads import MAX_THREADS
from course_lib.core.validation import require_memory

SAMPLE_ROWS = 128
# Subtracting a squared mean of up to this many variances cancels about one digit.
NEAR_THE_ORIGIN = 16
# Under this share of non-zeros, a sparse product beats a dense one.
SPARSE_BELOW = 0.05


class Moments(NamedTuple):
    """The mean point; and in float64, the covariance and the size of the terms on its diagonal."""

    mean: Array
    covariance: Array
    mean_squares: Array


def mean_and_covariance(X: Array) -> Moments:
    r"""Both from one pass over blocks of rows, as a rule.

    Measured from any origin, :math:`C = X^\top X/n - \bar x\bar x^\top`. The subtraction cancels
    digits only if the mean is far from the origin, so only then do we move the origin, to the
    mean of a sample.
    """
    sample = spread_sample(X, SAMPLE_ROWS)
    origin = column_means(sample)
    near = is_near_the_origin(origin**2, squared_norms((sample - origin).T) / len(sample))
    found = _moments_about(None if near else origin, X)
    variances = found.covariance.diagonal()
    if is_near_the_origin(found.mean_squares - variances, variances):
        return found
    # The sample misled us, as it does if it holds an outlier. Now we know the true mean.
    return _moments_about(found.mean, X)


def _moments_about(origin: Array | None, X: Array) -> Moments:
    xp, (n, d) = namespace(X), X.shape

    def moments(rows: slice) -> tuple[Array, Array]:
        block = X[rows] if origin is None else X[rows] - origin
        return xp.ones(len(block), dtype=X.dtype) @ block, block.T @ block

    # Adding up a d x d result is slow, so we cut X into few blocks.
    blocks = row_blocks(n, d, X, min_rows=min(max(2 * d, math.ceil(n / MAX_THREADS)), 2**14))
    sums, products = xp.zeros(d), xp.zeros((d, d))
    for first, second in map_blocks(moments, blocks, X):
        sums += first
        products += second
    shift = sums / n
    mean = (shift if origin is None else origin + shift).astype(X.dtype)
    return Moments(mean, products / n - shift[:, None] * shift, products.diagonal() / n)


def is_near_the_origin(squared_means: Array, variances: Array) -> bool:
    """Whether the mean can be subtracted after a product, not before it, at little cost."""
    return bool((squared_means <= NEAR_THE_ORIGIN * variances).all())


class Centered:
    """The matrix A. Its products subtract the mean afterwards, where that is safe."""

    def __init__(self, X: Array) -> None:
        self.shape, self._X = X.shape, X
        self.mean, self.total_variance = _mean_and_total_variance(X)
        if is_near_the_origin(self.mean @ self.mean, self.total_variance):
            self._rows, self._offset = X, self.mean
        else:
            self._rows, self._offset = self._dense, 0 * self.mean
        # Word counts are mostly zeros. On a GPU, a sparse product rounds differently on each run.
        sample = spread_sample(self._rows, SAMPLE_ROWS // 4)
        self.is_sparse = not on_gpu(X) and (sample != 0).mean() < SPARSE_BELOW

    def left(self, B: Array) -> Array:
        """B A, for B of shape (m, n)."""
        B = B.astype(self.mean.dtype, copy=False)
        return B @ self._rows - B.sum(axis=1)[:, None] * self._offset

    def right(self, B: Array) -> Array:
        """B A', for B of shape (m, d)."""
        B = B.astype(self.mean.dtype, copy=False)
        return (self._rows @ B.T - B @ self._offset).T

    def times_gram(self, B: Array) -> Array:
        """``B @ self.gram()``, without forming that matrix."""
        # One product would not repay the copy, but Krylov's many do.
        if self.is_sparse and not is_sparse(self._rows):
            self._rows = _sparse_copy(self._rows)
        n, d = self.shape
        return self.right(self.left(B)) if n < d else self.left(self.right(B))

    def gram(self) -> Array:
        """AA' or A'A, whichever is smaller, in float64."""
        n, d = self.shape
        require_memory(
            (min(n, d),) * 2, self._X, "The matrix to decompose", "Ask for fewer components."
        )
        if d <= n:
            return n * mean_and_covariance(self._X).covariance
        return (self._dense @ self._dense.T).astype(np.float64, copy=False)

    @cached_property
    def _dense(self) -> Array:
        """A itself, which is as large as X, and so is made once at most."""
        return self._X - self.mean


def _mean_and_total_variance(X: Array) -> tuple[Array, float]:
    """The mean point, and the trace of the covariance, by the formula of `mean_and_covariance`."""
    xp, origin = namespace(X), column_means(spread_sample(X, SAMPLE_ROWS))

    def moments(rows: slice) -> tuple[Array, float]:
        block = X[rows] - origin
        squares = float(squared_norms(block).sum(dtype=np.float64))
        return xp.ones(len(block), dtype=X.dtype) @ block, squares

    sums, squares = xp.zeros(X.shape[1]), 0.0
    for first, second in map_blocks(moments, row_blocks(len(X), X.shape[1], X), X):
        sums += first
        squares += second
    mean = sums / len(X)
    return (origin + mean).astype(X.dtype), squares / len(X) - float(mean @ mean)


def _sparse_copy(X: Array) -> Array:
    """SciPy's own conversion takes longer than all the products that follow it."""
    sparse, d = scipy_module("sparse", X), X.shape[1]

    def convert(rows: slice) -> Array:
        block = X[rows]
        places = np.flatnonzero(block != 0)
        row_starts = np.searchsorted(places, d * np.arange(len(block) + 1))
        return sparse.csr_array((block.take(places), places % d, row_starts), shape=block.shape)

    return sparse.vstack(list(map_blocks(convert, row_blocks(len(X), X.shape[1], X), X)))
