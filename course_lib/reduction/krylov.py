r"""The power method with a memory: block Krylov iteration.

The power method keeps only its last iterate :math:`M^tB`. Keeping all of
:math:`B, MB, \dots, M^tB`, and taking the best vectors in their span, costs the same products
with M and needs about the square root of the number of steps.
"""

from collections.abc import Callable

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend

# Spare vectors make the speed depend on the gap to a later eigenvalue, which is wider.
SPARE_VECTORS = 12
# Stop when no wanted eigenvalue has grown by more than this share of itself in a step.
SETTLED = {"float32": 1e-5, "float64": 1e-11}


def krylov_eigenpairs(
    times_m: Callable[[Array], Array], d: int, k: int, like: Array
) -> tuple[Array, Array] | None:
    """The top `k` eigenvalues of a semidefinite d x d matrix M, and its eigenvectors as columns.

    `times_m` multiplies a block of rows by M, whether or not M was formed. `like` gives the
    device, and the precision of those products.

    Returns None once the span has a third of all dimensions, as it does when the eigenvalues are
    all alike or `k` is large: decomposing M directly is then cheaper.
    """
    xp, width = namespace(like), k + SPARE_VECTORS
    max_steps = d // (3 * width)
    if max_steps < 6:
        return None
    # Almost any start gives the same answer, so a fixed one spares PCA a random_state.
    block = to_backend(np.random.default_rng(0).standard_normal((width, d)), like)
    basis, images = xp.empty((0, d)), xp.empty((0, d))
    previous = xp.zeros(k)
    for _ in range(max_steps):
        block = _next_block(block, basis)
        basis = xp.concatenate([basis, block])
        block = times_m(block).astype(np.float64)
        images = xp.concatenate([images, block])
        values, mixtures = xp.linalg.eigh(images @ basis.T)
        values, mixtures = values[::-1][:k], mixtures[:, ::-1][:, :k]
        rounding = np.finfo(np.float64).eps * d**0.5 * values[0]
        if bool((values - previous <= SETTLED[like.dtype.name] * values + rounding).all()):
            return values, basis.T @ mixtures
        previous = values
    return None


def _next_block(block: Array, basis: Array) -> Array:
    """As many orthonormal rows as `block` has, which span what it adds to `basis`.

    One huge eigenvalue makes all the rows nearly parallel. QR keeps their small differences, which
    is where the other eigenvectors are. The second pass removes what rounding left of `basis`.
    """
    for _ in range(2):
        block = namespace(block).linalg.qr((block - block @ basis.T @ basis).T)[0].T
    return block
