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
from course_lib.core.distances import squared_norms
from course_lib.core.validation import EPSILON, FLOATS, LARGEST_SUM, require_finite, sum_of_squares

FLOAT32, FLOAT64 = FLOATS
TINY = {dtype: float(np.finfo(dtype).tiny) for dtype in FLOATS}
# A sum rounds in proportion to its length, so longer sums are added up in parts of this length.
LONGEST_SUM = 1024


def lift(rows: Array) -> Array:
    r"""Fill in the last column, to make each row :math:`(x, \|x\|^2)`: a *lifted* point."""
    x = rows[..., :-1]
    is_short = x.shape[-1] <= LONGEST_SUM
    rows[..., -1] = squared_norms(x) if is_short else sum(map(squared_norms, _parts(x)))
    return rows


def factors_of(rows: Array) -> Array:
    r"""Lifted queries as rows :math:`(-2q, 1)`, whose product with a lifted point is a *score*.

    A score is :math:`\|x\|^2 - 2q^\top x`: the estimate, less :math:`\|q\|^2`.
    """
    factors = -2 * rows
    factors[..., -1] = 1
    return factors


class Queries(NamedTuple):
    """Queries (or one, with an axis fewer), and what their scores say about distances."""

    factors: Array
    squared_norms: Array
    errors: Array  #: the part of the bound on an estimate's error that does not grow with D
    gamma: float

    @property
    def coordinates(self) -> Array:
        """The queries themselves."""
        return self.factors[..., :-1] / -2

    def some(self, which: Array) -> "Queries":
        """The queries with those numbers."""
        factors = self.factors.take(which, axis=0)
        return Queries(factors, self.squared_norms[which], self.errors[which], self.gamma)

    def scores(self, points: Array, out: Array = None) -> Array:
        """The score of each lifted point (a row) with each query (a column)."""
        return products(points, self.factors, out)

    def widen(self, squared_radii: Array) -> Array:
        """For each query, the largest estimate of a point within its radius."""
        return (1 + self.gamma) * squared_radii + self.errors

    def highest_scores(self, squared_radii: Array) -> Array:
        """For each query, a score that no point within its radius exceeds."""
        return self.widen(squared_radii) - self.squared_norms

    def cut_at(self, scores: Array, X: Array) -> tuple[Array, Array]:
        """For each query, a squared radius, and the highest score of a point within that.

        The radius holds every row of `X` that scores at most `scores`, or could tie with one.
        """
        radii = with_allowance((scores + self.squared_norms + self.errors) / (1 - self.gamma), X)
        return radii, self.highest_scores(radii)


def products(A: Array, B: Array, out: Array = None) -> Array:
    """``A @ B.T``, with no sum longer than `LONGEST_SUM`."""
    matmul = namespace(A).matmul
    if A.shape[1] <= LONGEST_SUM:
        return matmul(A, B.T, out=out)
    first, *others = zip(_parts(A), _parts(B), strict=True)
    out = matmul(first[0], first[1].T, out=out)
    for a, b in others:
        out += a @ b.T
    return out


def _parts(rows: Array) -> list[Array]:
    return [rows[..., i : i + LONGEST_SUM] for i in range(0, rows.shape[-1], LONGEST_SUM)]


def gamma_of(d: int, dtype: np.dtype, in_parts: bool = True) -> float:
    """The gamma of sums of d terms, with room for the few other roundings."""
    longest = min(d, LONGEST_SUM + d // LONGEST_SUM) if in_parts else d
    return 5 * (longest + 8) * EPSILON[dtype]


def with_allowance(squared_radii: Array, X: Array) -> Array:
    """Slightly larger radii. Subtraction rounds too, so a row of `X` beyond one may tie with it."""
    return squared_radii * math.exp((X.shape[1] + 8) * EPSILON[X.dtype]) + TINY[X.dtype]


def median_point(sample: Array) -> Array:
    """A centre to move the points to. One wild point would drag a mean far from all the others."""
    return namespace(sample).sort(sample, axis=0)[len(sample) // 2].copy()


def fits_float32(X: Array, name: str) -> bool:
    """Whether the squares are safe in float32, which is twice as fast. Bad values are refused."""
    size = math.sqrt(sum_of_squares(X))
    if 1e-10 < size < 1e12:
        return True
    require_finite(X, name)
    if float(squared_norms(X).max()) > LARGEST_SUM[X.dtype] / 64:
        raise ValueError(f"The squared distances could overflow {X.dtype}. Rescale {name} first.")
    return size == 0
