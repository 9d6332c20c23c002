"""The top eigenpairs of a dense symmetric matrix."""

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu, scipy_module
from course_lib.core.threads import own_threads

# From this order, LAPACK is faster at finding a few eigenvectors than all of them.
WORTH_SELECTING = 200
# An eigenvalue is found to within the rounding error of the largest. One that is under this share
# of the largest would keep fewer than five digits in float32.
FLOAT32_RANGE = 1e-3


def largest_eigenpairs(M: Array, k: int, dtype: np.dtype) -> tuple[Array, Array]:
    """The `k` largest eigenvalues of the float64 matrix `M`, and their eigenvectors as columns.

    `dtype` is the precision that is wanted of them.
    """
    found = None
    if not on_gpu(M) and len(M) >= max(WORTH_SELECTING, 8 * k):
        found = _selected(M, k, dtype)
    values, vectors = found or namespace(M).linalg.eigh(M)
    return values[::-1][:k], vectors[:, ::-1][:, :k]


def _selected(M: Array, k: int, dtype: np.dtype) -> tuple[Array, Array] | None:
    """The last `k` pairs of ``eigh(M)`` without the others, or None if LAPACK fails at that.

    It can fail where the k-th eigenvalue is repeated, as in one-hot data. It then raises an error,
    or silently returns too few vectors, or vectors that are not orthogonal.
    """
    eigh, wanted = scipy_module("linalg", M).eigh, (len(M) - k, len(M) - 1)
    # SciPy has a BLAS of its own, whose threads would fight NumPy's for the cores.
    with own_threads():
        try:
            values, vectors = eigh(M.astype(dtype), subset_by_index=wanted, check_finite=False)
        except np.linalg.LinAlgError:
            return None
        rounding = len(M) * np.finfo(dtype).eps
        if len(values) != k or not np.abs(vectors.T @ vectors - np.eye(k)).max() <= rounding:
            return None
    if dtype == np.float32 and values[0] < FLOAT32_RANGE * values[-1]:
        return _selected(M, k, M.dtype)
    return values, vectors
