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
    order = len(M)
    if on_gpu(M) or order < max(WORTH_SELECTING, 8 * k):
        values, vectors = namespace(M).linalg.eigh(M)
    else:
        eigh, wanted = scipy_module("linalg", M).eigh, (order - k, order - 1)
        # SciPy has a BLAS of its own, whose threads would fight NumPy's for the cores.
        with own_threads():
            values, vectors = eigh(M.astype(dtype), subset_by_index=wanted, check_finite=False)
        if dtype == np.float32 and values[0] < FLOAT32_RANGE * values[-1]:
            return largest_eigenpairs(M, k, M.dtype)
    return values[::-1][:k], vectors[:, ::-1][:, :k]
