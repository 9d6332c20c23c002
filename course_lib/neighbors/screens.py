"""The forms in which a search compares points: whole, or as *sketches*.

A sketch is a point's coordinates along a few principal components. A projection never lengthens a
vector, so sketches are never further apart than their points. That holds for any orthonormal
basis, however rough, and on data with structure it rules out most points at a fraction of the cost.
"""

import math
from functools import cached_property

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block, row_blocks, spread_sample
from course_lib.core.distances import squared_norms
from course_lib.core.threads import own_threads
from course_lib.core.validation import SMALLEST_SUM
from course_lib.neighbors.estimates import FLOAT32, Queries, factors_of, gamma_of, lift
from course_lib.neighbors.shortlist import SUBTRACTION_COST

# Points this wide are worth sketching. A sketch keeps a third of the width, up to a limit.
WIDE_FROM = 192
WIDEST_SKETCH = 80
ROWS_FOR_COMPONENTS = 2048
# Sketches are made only if, in a trial of this size, they leave few points to be measured.
ROWS_FOR_A_TRIAL, TRIAL_QUERIES = 1024, 64
MOST_NOT_RULED_OUT = 1 / SUBTRACTION_COST


class Screen:
    """The rows of `X` as lifted `points` in `dtype`: whole, or sketched in the columns of `basis`.

    They are first moved to `center`, if there is one, since short vectors round less. `row_numbers`
    chooses some of the rows, in order, and by default all.
    """

    def __init__(
        self,
        X: Array,
        center: Array,
        dtype: np.dtype,
        basis: Array = None,
        row_numbers: Array = None,
    ) -> None:
        self.X, self.center, self.dtype, self.basis = X, center, dtype, basis
        self.is_sketch, d = basis is not None, X.shape[1]
        self.width, self.gamma = d, gamma_of(d, dtype)
        if self.is_sketch:
            # Each of the coordinates brings a rounding error of its own.
            self.width = basis.shape[1]
            self.gamma = gamma_of(d, dtype, in_parts=False) * (1 + math.sqrt(self.width) / 2)
        self.row_numbers = namespace(X).arange(len(X)) if row_numbers is None else row_numbers

    @cached_property
    def points(self) -> Array:
        """The chosen rows in this screen's form."""
        X, n = self.X, len(self.row_numbers)
        points = namespace(X).empty((n, self.width + 1), self.dtype)

        def fill(block: slice) -> None:
            self._fill(points[block], X[block if n == len(X) else self.row_numbers[block]])

        for_each_block(fill, row_blocks(n, 2 * X.shape[1], X), X)
        return points

    def lifted(self, places: Array) -> Array:
        """``points[places]``, without making the others."""
        points = namespace(self.X).empty((len(places), self.width + 1), self.dtype)
        self._fill(points, self.X.take(self.row_numbers[places], axis=0))
        return points

    def queries(self, Q: Array) -> Queries:
        """A few queries, or one, in this screen's form."""
        rows = namespace(Q).empty((*Q.shape[:-1], self.width + 1), self.dtype)
        moved, norms = self._fill(rows, Q), rows.T[-1]
        # A sketch rounds in proportion to the whole point.
        sizes = squared_norms(moved) if self.is_sketch else norms
        errors = self.gamma * sizes + SMALLEST_SUM[self.dtype]
        return Queries(factors_of(rows), norms, errors, self.gamma)

    def _fill(self, rows: Array, X: Array) -> Array:
        """Write the points `X` into `rows`, and return them as they were before any sketching."""
        xp = namespace(X)
        moved = xp.empty(X.shape, self.dtype) if self.is_sketch else rows[..., :-1]
        if self.center is None:
            moved[...] = X
        else:
            xp.subtract(X, self.center, out=moved)
        if self.is_sketch:
            xp.matmul(moved, self.basis, out=rows[..., :-1])
        lift(rows)
        return moved


@own_threads()
def useful_basis(X: Array, center: Array) -> Array | None:
    """A basis for sketches, if a sample shows that they would be much shorter and rule out much."""
    if X.shape[1] < WIDE_FROM:
        return None
    basis = rough_components(X, min(X.shape[1] // 3, WIDEST_SKETCH))
    # Counting from the other end gives mostly other rows. The components would flatter their own.
    sample = (spread_sample(X[::-1], ROWS_FOR_A_TRIAL) - center).astype(FLOAT32)

    def estimates(points: Array) -> Array:
        asked = spread_sample(points, TRIAL_QUERIES)
        return squared_norms(asked)[:, None] + squared_norms(points) - 2 * asked @ points.T

    to_nearest_other = np.partition(estimates(sample), 1)[:, 1:2]
    not_ruled_out = (estimates(sample @ basis) <= to_nearest_other).mean()
    return basis if not_ruled_out <= MOST_NOT_RULED_OUT else None


def rough_components(X: Array, width: int, effort: int = 1) -> Array:
    """Up to `width` orthonormal columns, which are nearly the principal components of `X`.

    Each unit of `effort` is a step of the power method, and a larger sample to take it with.
    """
    sample = spread_sample(X, effort * ROWS_FOR_COMPONENTS)
    sample = (sample - sample.mean(axis=0)).astype(FLOAT32, copy=False)
    sample /= float(np.abs(sample).max()) or 1.0
    basis = sample[:: max(len(sample) // width, 1)][:width].T
    for _ in range(effort):
        # In float64, the columns come out orthonormal to the last digit of float32.
        basis = np.linalg.qr((sample.T @ (sample @ basis)).astype(float))[0].astype(FLOAT32)
    return basis
