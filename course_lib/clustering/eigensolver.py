"""The smallest eigenvalues of a Laplacian, by improving a block of trial vectors.

Working on a whole block finds every copy of a repeated eigenvalue, which Lanczos's single vector
can miss. Its vectors are rows, so that each lies in one piece. There are two ways to improve it.

1. Multiply it by a polynomial of L that damps the large eigenvalues. That takes little but
   products with L, and it is enough for most graphs of data in several dimensions.
2. On a long, thin graph the wanted eigenvalues are tiny and close, and the degree would be huge.
   LOBPCG (Knyazev, 2001) then takes over. Each step finds the best block within the span of this
   block, the previous one, and the residuals ``L v - λ v`` after a rough inverse of L has acted
   on them.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from operator import matmul
from typing import NamedTuple

import numpy as np

from course_lib.clustering.affinity import stored_entries
from course_lib.clustering.bases import new_directions
from course_lib.clustering.chebyshev import (
    TOP,
    VECTORS_AT_ONCE,
    chebyshev_filter,
    growth_rate,
    on_rows,
)
from course_lib.clustering.multigrid import rough_inverse
from course_lib.core.backend import Array, is_sparse, namespace, to_backend
from course_lib.core.distances import squared_norms
from course_lib.core.progress import progress
from course_lib.core.threads import own_threads
from course_lib.core.validation import require_memory

# Eigenvalues closer than this share of L's largest entry are not told apart.
RESOLUTION = 1e-11
# Up to this many vertices, a full decomposition is the quickest, and exact.
DENSE_UP_TO = 400
# Extra trial vectors, so that a near tie between the k-th eigenvalue and the next does no harm.
SPARE_VECTORS = 3
# One polynomial may favour the lowest eigenvector by e to this power. More would drown the rest.
MAX_GROWTH = 12
# If a polynomial needs a higher degree to do that, or more rounds than these, LOBPCG is faster.
MAX_DEGREE, MAX_ROUNDS = 80, 12
# For residuals shorter than this, the polynomial is applied in float64.
FLOAT32_REACHES = 1e-5
MAX_STEPS = 500


class Problem(NamedTuple):
    """The k smallest eigenpairs of `L` outside the span of the orthonormal rows of `kernel`.

    The largest entry of `L` is 1, so its eigenvalues lie in [0, 2]. Their mean is `typical`.
    """

    L: Array
    kernel: Array
    k: int
    tol: float
    typical: float

    def image(self, V: Array) -> Array:
        """``V @ L``."""
        return on_rows(matmul, self.L, V)

    def allowed_residual(self, values: Array) -> Array:
        """The length of ``L v - λ v`` that is short enough, given estimates of the eigenvalues.

        Where all eigenvalues crowd together, as under a wide Gaussian, even a random vector has
        a residual far below λ. So it must also be small beside what we have gained on chance.
        """
        xp, last = namespace(values), values[self.k - 1]
        return self.tol * xp.minimum(xp.abs(last), xp.abs(self.typical - last)) + RESOLUTION


def smallest_eigenpairs(
    L: Array, masses: Array, kernel: Array, k: int, tol: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The k smallest eigenvalues of `L` outside its kernel, and their eigenvectors as columns.

    Parameters
    ----------
    L : dense or sparse float64 array of shape (n, n)
        A Laplacian, with its rows and columns divided by ``sqrt(masses)``. It is overwritten.
    masses : array of shape (n,)
    kernel : array of shape (n, c)
        An orthonormal basis of the kernel.
    k : int
    tol : float
        Every residual ``|L v - λ v|`` ends below `tol` times the largest of the k eigenvalues.
    rng : numpy.random.Generator
    """
    xp, (n, c) = namespace(L), kernel.shape
    # A polynomial gains more from spare vectors than LOBPCG does, and pays less for them.
    width = VECTORS_AT_ONCE * math.ceil((1.25 * k + SPARE_VECTORS) / VECTORS_AT_ONCE)
    diagonal = L.diagonal().copy()
    scale = float(diagonal.max())
    entries = stored_entries(L)
    entries /= scale
    dense = n <= max(DENSE_UP_TO, 4 * width + c)
    require_memory((n, n if dense else 5 * width), L, "The eigenvectors' basis", "Ask for fewer.")
    if dense:
        # This moves the kernel past all the other eigenvalues.
        lifted = (L.toarray() if is_sparse(L) else L) + (TOP + 1) * (kernel @ kernel.T)
        values, vectors = xp.linalg.eigh(lifted)
        return scale * values[:k], vectors[:, :k]
    typical = float(diagonal.sum()) / scale / (n - c)
    problem = Problem(L, xp.ascontiguousarray(kernel.T), k, tol, typical)
    with own_threads() if is_sparse(L) else nullcontext():
        values, basis, settled = _by_polynomials(problem, width, rng)
        if not settled:
            # L is singular. A tiny shift mends that, and blurs nothing that we resolve.
            inverse = rough_inverse(L, masses, RESOLUTION / 100, rng)
            values, basis = _lobpcg(problem, inverse, basis[: k + SPARE_VECTORS])
    return scale * values[:k], basis[:k].T


def _by_polynomials(
    problem: Problem, width: int, rng: np.random.Generator
) -> tuple[Array, Array, bool]:
    """Estimates of the `width` lowest eigenpairs, and whether the first k are good enough.

    Each round damps the eigenvalues above the largest estimate of the round before.
    """
    L, kernel, k = problem.L, problem.kernel, problem.k
    xp, single = namespace(L), L.astype(np.float32)
    # Some processors are a hundred times slower on numbers that are about to underflow.
    stored_entries(single)[...] *= xp.abs(stored_entries(single)) > 1e-15

    def random_rows(count: int) -> Array:
        return to_backend(rng.random((count, L.shape[0])), L) - 0.5

    basis, cut, allowed = random_rows(width), problem.typical / 2, math.inf
    degree = min(MAX_GROWTH / growth_rate(0, cut), MAX_DEGREE)
    for _ in progress(range(MAX_ROUNDS), "Finding eigenvectors"):
        matrix = single if allowed > FLOAT32_REACHES else L
        basis = new_directions(chebyshev_filter(matrix, basis, cut, math.ceil(degree)), kernel)
        if lost := width - len(basis):
            # The polynomial had a root at an eigenvalue that most of the spectrum shares.
            basis = xp.concatenate([basis, new_directions(random_rows(lost), kernel, basis)])
        image = problem.image(basis)
        values, rotation = xp.linalg.eigh(image @ basis.T)
        basis = rotation.T @ basis
        residuals = rotation.T[:k] @ image - values[:k, None] * basis[:k]
        allowed = float(problem.allowed_residual(values))
        excess = math.sqrt(float(squared_norms(residuals).max())) / allowed
        if excess <= 1:
            break
        cut = min(max(float(values[-1]), RESOLUTION), 0.9 * TOP)
        if not (degree := _next_degree(float(values[k - 1]), cut, excess)):
            break
    return values, basis, excess <= 1


def _next_degree(value: float, cut: float, excess: float) -> float:
    """A degree that cuts the residual at `value` by `excess`, or 0 if LOBPCG would be faster."""
    highest, rate = MAX_GROWTH / growth_rate(0, cut), growth_rate(value, cut)
    # Aiming a little past the goal often spares a round.
    needed = math.log(3 * excess) / rate if rate else math.inf
    return 0 if highest > MAX_DEGREE or needed > MAX_ROUNDS * highest else min(needed, highest)


def _lobpcg(
    problem: Problem, inverse: Callable[[Array], Array], basis: Array
) -> tuple[Array, Array]:
    """`basis` stays orthonormal, and `image` stays equal to ``basis @ L``."""
    xp, width, image = namespace(basis), len(basis), problem.image(basis)
    for _ in progress(range(MAX_STEPS), "Refining eigenvectors"):
        values, rotation = xp.linalg.eigh(image @ basis.T)
        rotation = _best_and_previous(rotation, width).T
        basis, image = rotation @ basis, rotation @ image
        residuals = image[:width] - values[:width, None] * basis[:width]
        unsettled = squared_norms(residuals) > problem.allowed_residual(values) ** 2
        if not bool(unsettled[: problem.k].any()):
            break
        hints = inverse(xp.ascontiguousarray(residuals[xp.flatnonzero(unsettled)].T))
        fresh = new_directions(xp.ascontiguousarray(hints.T), problem.kernel, basis)
        basis = xp.concatenate([basis, fresh])
        image = xp.concatenate([image, problem.image(fresh)])
    else:
        warnings.warn(
            f"The eigenvectors did not reach tol={problem.tol:g} in {MAX_STEPS} steps, so they are "
            "only approximate. The graph has many nearly equal eigenvalues.",
            RuntimeWarning,
            stacklevel=2,
        )
    return values, basis


def _best_and_previous(rotation: Array, width: int) -> Array:
    """Orthonormal columns: the best `width` of `rotation`, then what the previous block adds."""
    xp = namespace(rotation)
    best, rest = rotation[:, :width], rotation[:, width:]
    if rest.shape[1] == 0:
        return best
    # The previous block leads the basis, so the first rows of `rest` are its coordinates there.
    return xp.concatenate([best, rest @ xp.linalg.qr(rest[:width].T)[0]], axis=1)
