"""The k nearest of each query's candidates.

They are measured by subtracting coordinates, which cannot cancel as a matrix product does. Those
distances alone decide the answer of a search.
"""

from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import pair_squared_distances

# Measuring one pair by subtraction costs about as much as this many pairs in a matrix product.
SUBTRACTION_COST = 40
MOST_SPARE_CANDIDATES = 4096

Lists = tuple[Array, Array]


class Candidates(NamedTuple):
    """Pairs of a query (the *owner*) and a row of X, with their scores."""

    owners: Array
    points: Array
    scores: Array


class Shortlist:
    """The candidates that a search has gathered so far. There are `size` of them."""

    def __init__(self) -> None:
        self._parts: list[Candidates] = []
        self.size = 0

    def add(self, found: Candidates) -> int:
        """Hold these too. Returns the new `size`."""
        self._parts.append(found)
        self.size += len(found.owners)
        return self.size

    def thin_out(self, limits: Array) -> int:
        """Drop those that score above their owner's limit. Returns the new `size`."""
        held = self._joined()
        kept = namespace(limits).flatnonzero(held.scores <= limits[held.owners])
        self._parts, self.size = [Candidates(*(part[kept] for part in held))], len(kept)
        return self.size

    def kth_scores(self, m: int, k: int) -> Array:
        """The k-th lowest score of each of the m owners. Each must have that many."""
        owners, _, scores = self._joined()
        by_score = scores.argsort()
        # NumPy sorts short integers by their digits, which is several times as fast.
        by_owner = owners.astype(np.min_scalar_type(m))[by_score].argsort(kind="stable")
        counts = np.bincount(owners)
        return scores[by_score[by_owner[counts.cumsum() - counts + k - 1]]]

    def nearest(self, X: Array, Q: Array, k: int) -> Lists:
        """`nearest_of` the candidates."""
        owners, points, _ = self._joined()
        return nearest_of(X, Q, owners, points, k)

    def _joined(self) -> Candidates:
        if len(self._parts) > 1:
            join = namespace(self._parts[0].owners).concatenate
            self._parts = [Candidates(*map(join, zip(*self._parts, strict=True)))]
        return self._parts[0]


def most_candidates(n: int, k: int) -> int:
    """More for a query would cost more to measure than all n estimates do, or too much to hold."""
    return 4 * k + min(n // SUBTRACTION_COST, MOST_SPARE_CANDIDATES)


def nearest_of(X: Array, Q: Array, owners: Array, points: Array, k: int) -> Lists:
    """Each query's k least squared distances, and their rows. A tie goes to the earlier row.

    ``X[points[p]]`` is a candidate of ``Q[owners[p]]``. Each query needs k or more, all different.
    """
    xp, n = namespace(X), len(X)
    squared, ranks = xp.unique(pair_squared_distances(Q, X, owners, points), return_inverse=True)
    # One integer key sorts by owner, distance and row much faster than lexsort does.
    keys = (owners * len(squared) + ranks) * n + points
    keys.sort()
    firsts = xp.arange(len(Q)) * (len(squared) * n)
    best = keys[xp.searchsorted(keys, firsts)[:, None] + xp.arange(k)] - firsts[:, None]
    ranks = best // n
    return squared[ranks], best - ranks * n
