r"""Squared distances estimated by a matrix product, with a bound on how wrong they can be.

The product gives :math:`\|q\|^2 + \|x\|^2 - 2q^\top x` for many pairs at once, but its rounding
error grows with :math:`(\|q\| + \|x\|)^2`. For a pair at squared distance D, the triangle
inequality makes that at most :math:`5(\|q\|^2 + D)`. So an estimate is off by at most
:math:`\gamma(\|q\|^2 + D)`, where :math:`\gamma` is about 5d times the machine's precision. An
estimate only ever rules a point *out*, and only by more than that error.
"""

from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import squared_norms
from course_lib.core.validation import FLOATS, SMALLEST_SUM, require_finite

FLOAT32, FLOAT64 = FLOATS
# Past this width, float32's worst-case rounding is as large as the distances themselves.
WIDEST_FLOAT32 = 2**20
EPSILON = {dtype: float(np.finfo(dtype).eps) for dtype in FLOATS}


class Lifted(NamedTuple):
    r"""Points as rows :math:`(x, \|x\|^2)`, so that one matrix product compares them.

    One point may also be a 1-D array.
    """

    rows: Array
    gamma: float

    @property
    def coordinates(self) -> Array:
        return self.rows[..., :-1]

    @property
    def squared_norms(self) -> Array:
        return self.rows.T[-1]

    def take(self, index: Array) -> "Lifted":
        """The points chosen by a slice or by an array of row numbers."""
        rows = self.rows[index] if isinstance(index, slice) else self.rows.take(index, axis=0)
        return Lifted(rows, self.gamma)

    def factors(self) -> Array:
        r"""Rows :math:`(-2q, 1)`, whose product with a lifted point is the pair's *score*.

        A score is :math:`\|x\|^2 - 2q^\top x`: the estimate, less :math:`\|q\|^2`.
        """
        factors = -2 * self.rows
        factors.T[-1] = 1
        return factors

    def widen(self, squared_radii: Array) -> Array:
        """For each of these queries, the largest estimate of a point within its radius."""
        underflow = SMALLEST_SUM[self.rows.dtype]
        return squared_radii + self.gamma * (self.squared_norms + squared_radii) + underflow

    def highest_scores(self, squared_radii: Array) -> Array:
        """For each of these queries, a score that no point within its radius exceeds."""
        return self.widen(squared_radii) - self.squared_norms

    def squared_radii(self, scores: Array) -> Array:
        """For each of these queries, a radius that holds every point with at most its score."""
        return (scores + (1 + self.gamma) * self.squared_norms) / (1 - self.gamma)


def lift(X: Array, center: Array, dtype: np.dtype) -> Lifted:
    """The points `X`, lifted in `dtype` after a move to `center`: short vectors round less."""
    xp = namespace(X)
    rows = xp.empty((*X.shape[:-1], len(center) + 1), dtype=dtype)
    rows[..., -1] = squared_norms(xp.subtract(X, center, out=rows[..., :-1]))
    return Lifted(rows, gamma=5 * (len(center) + 8) * EPSILON[dtype])


def dtype_of_estimates(X: Array, name: str) -> np.dtype:
    """float32, which is twice as fast, if the squares are safe in it. Bad values are refused."""

    def largest(rows: slice) -> float:
        return float(abs(X[rows]).max())

    if len(X) == 1:
        size = largest(slice(1))
    else:
        # The sum is large enough for a bound, and unlike Python's max it passes a NaN on.
        size = sum(map_blocks(largest, row_blocks(len(X), 4 * X.shape[1], X), X))
    if not 1e-10 < size < 1e12:
        require_finite(X, name)
        if float(squared_norms(X).max()) > float(np.finfo(X.dtype).max) / 64:
            raise ValueError(
                f"The squared distances could overflow {X.dtype}. Rescale {name} first."
            )
        if size > 0:
            return FLOAT64
    return FLOAT32 if X.shape[1] <= WIDEST_FLOAT32 else FLOAT64
