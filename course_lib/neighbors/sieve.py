"""Passing every point through a sieve of estimates, so that only a few need to be measured.

Any k points give a query a *radius* that holds its k nearest. A point whose estimate lies beyond
the radius is dropped, and the others are candidates. The points come in tiles, and each tile may
shrink the radius. The candidates that lie within the last radius are measured.

To find k good points quickly, we deal the points into piles and note each pile's lowest score. With
many more piles than k, the nearest points rarely share one, so the best points of the k best piles
are nearly the k best of all. And a pile whose best point is beyond the radius need not be opened.
"""

import math
from itertools import count

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.shortlist import Candidates, Lists, Shortlist, most_candidates

# Large tiles make deep piles.
POINTS_AT_ONCE, POINTS_PER_NEIGHBOR = 2048, 16
FEWEST_PILES, PILES_PER_NEIGHBOR = 127, 4
# If more than this share of the piles have close calls, there are far too many to be worth listing.
MOST_OPENED = 0.9


def count_piles(k: int) -> int:
    """A prime. If every 16th row were alike, 128 piles would crowd those rows into only eight."""
    enough = count(max(FEWEST_PILES, PILES_PER_NEIGHBOR * k))
    return next(p for p in enough if all(p % factor for factor in range(2, math.isqrt(p) + 1)))


class Sieve:
    """Finds the k nearest rows to each of the queries `Q`, comparing points as `screen` does."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        self.screen, self.X, self.Q, self.k = screen, screen.X, Q, k
        self.queries = screen.queries(Q)
        self.n_piles = min(count_piles(k), len(screen.points))
        # For each pile and query, the lowest score so far.
        self._lowest: Array = None

    def nearest(self, may_give_up: bool) -> Lists | None:
        """The lists of `Shortlist.nearest`. Or None, if better estimates would cost less."""
        points, m, held = self.screen.points, len(self.Q), Shortlist()
        room = m * most_candidates(len(self.X), self.k)
        tiles = row_blocks(
            len(points), m, points, max(POINTS_AT_ONCE, POINTS_PER_NEIGHBOR * self.k)
        )
        for tile in tiles:
            piles, columns = self._scan(points[tile])
            # A tile with no close calls opens about k piles a query at most.
            close_calls = (len(columns) - 2 * self.k * m) * len(tiles)
            if may_give_up and (close_calls > room or len(columns) > MOST_OPENED * piles.shape[1]):
                return None
            held.add(self._open(piles, columns, self.screen.row_numbers[tile]))
            if held.size > 2 * room and held.thin_out(self._limits) > room:
                if may_give_up:
                    return None
                held = self._only_the_nearest(held)
        if len(tiles) > 1:
            held.thin_out(self._limits)
        return None if held.size > room and may_give_up else held.nearest(self.X, self.Q, self.k)

    def _scan(self, points: Array) -> tuple[Array, Array]:
        """Shrink the radii by one tile. Returns its piles, and the columns to open."""
        xp, piles = namespace(points), self._deal(points)
        minima = piles.min(axis=0).reshape(self.n_piles, -1)
        self._lowest = minima if self._lowest is None else xp.minimum(self._lowest, minima)
        _, self._limits = self.queries.cut_at(self._kth(self._lowest), self.X)
        return piles, xp.flatnonzero(minima <= self._limits)

    def _deal(self, points: Array) -> Array:
        """The scores, with pile p of query q of m in column ``p * m + q``. Gaps are infinite."""
        n, depth = len(points), math.ceil(len(points) / self.n_piles)
        scores = namespace(points).empty((depth * self.n_piles, len(self.Q)), points.dtype)
        self.queries.scores(points, out=scores[:n])
        scores[n:] = np.inf
        return scores.reshape(depth, -1)

    def _kth(self, by_pile: Array) -> Array:
        """Each query's k-th smallest value. Different piles hold different points."""
        by_query = by_pile.T.copy()
        by_query.sort(axis=1)
        return by_query[:, self.k - 1]

    def _open(self, piles: Array, columns: Array, row_numbers: Array) -> Candidates:
        """The points within the limits in those `columns` of `piles`."""
        numbers = columns // len(self.Q)
        owners, scores = columns - numbers * len(self.Q), piles.take(columns, axis=1)
        places = namespace(piles).flatnonzero(scores <= self._limits[owners])
        depths = places // max(len(columns), 1)
        which = places - depths * len(columns)
        points = row_numbers[depths * self.n_piles + numbers[which]]
        return Candidates(owners[which], points, scores.take(places))

    def _only_the_nearest(self, held: Shortlist) -> Shortlist:
        """Where very many points tie, measuring them early keeps the memory small."""
        xp, points = namespace(self.Q), held.nearest(self.X, self.Q, self.k)[1].ravel()
        owners, nearest = xp.arange(len(points)) // self.k, Shortlist()
        nearest.add(Candidates(owners, points, xp.full(len(points), -np.inf)))
        return nearest
