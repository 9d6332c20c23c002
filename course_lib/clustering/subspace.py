"""What both stages of the eigensolver share. Vectors are rows, so that each lies in one piece."""

from collections.abc import Callable
from typing import NamedTuple

from course_lib.core.backend import Array, namespace

# Eigenvalues closer than this share of L's largest entry are not told apart.
RESOLUTION = 1e-11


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
        return on_rows(self.L.dot, V)

    def allowed_residual(self, values: Array) -> Array:
        """The length of ``L v - λ v`` that is short enough, given estimates of the eigenvalues.

        Where all eigenvalues crowd together, as under a wide Gaussian, even a random vector has
        a residual far below λ. So it must also be small beside what we have gained on chance.
        """
        xp, last = namespace(values), values[self.k - 1]
        return self.tol * xp.minimum(xp.abs(last), xp.abs(self.typical - last)) + RESOLUTION


def on_rows(operator: Callable[[Array], Array], V: Array) -> Array:
    """Apply to the rows of `V` an `operator` that takes columns, as a sparse product does."""
    xp = namespace(V)
    return xp.ascontiguousarray(operator(xp.ascontiguousarray(V.T)).T)
