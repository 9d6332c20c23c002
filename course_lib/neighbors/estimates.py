r"""Squared distances estimated by a matrix product, with a bound on how wrong they can be.

The product gives :math:`\|q\|^2 + \|x\|^2 - 2q^\top x` for many pairs at once, but its rounding
error grows with :math:`(\|q\| + \|x\|)^2`. For a pair at squared distance D, the triangle
inequality makes that at most :math:`5(\|q\|^2 + D)`. So an estimate is off by at most
:math:`\gamma(\|q\|^2 + D)`, where :math:`\gamma` is about 5d times the machine's precision (for
wide points, `LONGEST_SUM` takes the place of d). An estimate only ever rules a point *out*, and
only by more than that error.
"""

import math
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import squared_norms
from course_lib.core.validation import EPSILON, FLOATS, SMALLEST_SUM, require_finite

FLOAT32, FLOAT64 = FLOATS
TINY = {dtype: float(np.finfo(dtype).tiny) for dtype in FLOATS}
# A sum rounds in proportion to its length, so longer sums are added up in parts of this length.
LONGEST_SUM = 1024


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

    def scores(self, factors: Array) -> Array:
        """The score of each of these points (a row) with each query of `factors` (a column)."""
        if self.rows.shape[1] <= LONGEST_SUM:
            return self.rows @ factors.T
        return sum(A @ B.T for A, B in zip(_parts(self.rows), _parts(factors), strict=True))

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


def median_point(sample: Array) -> Array:
    """A centre for `lift`. One wild point would drag a mean far from all the others."""
    return namespace(sample).sort(sample, axis=0)[len(sample) // 2].copy()


def lift(X: Array, center: Array, dtype: np.dtype) -> Lifted:
    """The points `X`, lifted in `dtype` after a move to `center`: short vectors round less."""
    xp, d = namespace(X), len(center)
    rows = xp.empty((*X.shape[:-1], d + 1), dtype=dtype)
    moved = xp.subtract(X, center, out=rows[..., :-1])
    if d <= LONGEST_SUM:
        rows[..., -1] = squared_norms(moved)
        return Lifted(rows, gamma_of(d, dtype))
    rows[..., -1] = sum(map(squared_norms, _parts(moved)))
    return Lifted(rows, gamma_of(LONGEST_SUM + d // LONGEST_SUM, dtype))


def gamma_of(n_terms: int, dtype: np.dtype) -> float:
    """The gamma of estimates whose sums have `n_terms`, with room for the few other roundings."""
    return 5 * (n_terms + 8) * EPSILON[dtype]


def _parts(rows: Array) -> list[Array]:
    return [rows[..., i : i + LONGEST_SUM] for i in range(0, rows.shape[-1], LONGEST_SUM)]


def with_allowance(squared_radii: Array, X: Array) -> Array:
    """Slightly larger radii. Subtraction rounds too, so a row of `X` beyond one may tie with it."""
    return squared_radii * math.exp((X.shape[1] + 8) * EPSILON[X.dtype]) + TINY[X.dtype]


def fits_float32(X: Array, name: str) -> bool:
    """Whether the squares are safe in float32, which is twice as fast. Bad values are refused."""

    def largest(rows: slice) -> float:
        return float(abs(X[rows]).max())

    if len(X) == 1:
        size = largest(slice(1))
    else:
        # The sum is large enough for a bound, and unlike Python's max it passes a NaN on.
        size = sum(map_blocks(largest, row_blocks(len(X), 4 * X.shape[1], X), X))
    if 1e-10 < size < 1e12:
        return True
    require_finite(X, name)
    if float(squared_norms(X).max()) > float(np.finfo(X.dtype).max) / 64:
        raise ValueError(f"The squared distances could overflow {X.dtype}. Rescale {name} first.")
    return size == 0
