"""Candidates from a k-d tree, which in a few dimensions meets only O(log n) points a query.

SciPy's tree measures in float64 and breaks ties as it likes. So we ask it for more than k points,
and measure those ourselves. If our k-th is clearly nearer than the tree's last, then no point that
the tree left out can enter the list, and the query is *settled*.
"""

import numpy as np

from course_lib.core.backend import Array, scipy_module
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import pair_squared_distances
from course_lib.neighbors.estimates import with_allowance
from course_lib.neighbors.search import Plan
from course_lib.neighbors.twins import rows_worth_searching

# Far more than the tree's own rounding.
MARGIN = 1 + 1e-9


class Tree:
    """A k-d tree on the CPU, for lists of up to `most` rows of `X`."""

    def __init__(self, X: Array, most: int) -> None:
        # A tree cannot divide copies of one row, and would compare each with all the others.
        self.X, self._row_numbers = X, rows_worth_searching(X, most)
        points = X if len(self._row_numbers) == len(X) else X[self._row_numbers]
        self._tree = scipy_module("spatial", X).KDTree(points, leafsize=16, balanced_tree=False)

    def plan(self, k: int, count: int, Q: Array) -> Plan:
        """The way of the tree. In the tree's own order, a query finds its leaves in the cache."""
        is_own = Q is self.X and self._tree.n == len(Q)
        order = self._tree.indices if is_own else np.arange(len(Q))
        groups = [order[block] for block in row_blocks(len(Q), 32 * count, Q)]
        return groups, lambda queries: self.nearest(queries, k, count)

    def nearest(self, Q: Array, k: int, count: int) -> tuple[Array, Array, Array]:
        """From `count` candidates each: k squared distances, k rows, and whether that is final."""
        m, count = len(Q), min(count, self._tree.n)
        reach, places = (part.reshape(m, count) for part in self._tree.query(Q, count))
        indices = places if self._tree.n == len(self.X) else self._row_numbers[places]
        owners = np.repeat(np.arange(m), count)
        squared = pair_squared_distances(Q, self.X, owners, indices.ravel()).reshape(m, count)
        # The tree's order is ours, except in lists that have close calls.
        close = np.unique(np.flatnonzero(squared[:, 1:] <= squared[:, :-1]) // max(count - 1, 1))
        order = close[:, None], np.lexsort((indices[close], squared[close]))
        squared[close], indices[close] = squared[order], indices[order]
        radii = with_allowance(squared[:, k - 1].astype(float), self.X)
        is_settled = (MARGIN * radii < reach[:, -1] ** 2) | (count == self._tree.n)
        return squared[:, :k], indices[:, :k], is_settled
