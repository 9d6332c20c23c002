"""Passing every point through a sieve of estimates, so that only a few need to be measured.

Any k points give a query a *radius* that holds its k nearest. A point whose estimate lies beyond
the radius is dropped, and the others are candidates. The points come in tiles, and each tile may
shrink the radius. The candidates that lie within the last radius are measured.

To find k good points quickly, we deal the points into piles and note each pile's lowest score. With
many more piles than k, the nearest points rarely share one, so the best points of the k best piles
are nearly the k best of all. And a pile whose best point is beyond the radius need not be opened.
"""

import math
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import pair_squared_distances
from course_lib.neighbors.estimates import FLOAT32, with_allowance
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.shortlist import SUBTRACTION_COST, Lists, most_candidates, nearest_of

FEWEST_PILES, PILES_PER_NEIGHBOR = 127, 4
# If more than this share of the piles have close calls, there are far too many to be worth listing.
MOST_OPENED = 0.9


class Candidates(NamedTuple):
    """Pairs of a query (the *owner*) and a row of X, with their scores."""

    owners: Array
    points: Array
    scores: Array


def count_piles(k: int) -> int:
    """A prime. If every 16th row were alike, 128 piles would crowd those rows into only eight."""
    enough = count(max(FEWEST_PILES, PILES_PER_NEIGHBOR * k))
    return next(p for p in enough if all(p % factor for factor in range(2, math.isqrt(p) + 1)))


class Sieve:
    """Finds the k nearest rows to each of the queries `Q`, comparing points as `screen` does."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        self.X, self.Q, self.k = screen.X, Q, k
        self.queries, self.is_sketch = screen.queries(Q), screen.is_sketch
        self.n_piles = min(count_piles(k), len(screen.points))
        # For each pile and query, the lowest score so far, and the least distance measured.
        self._lowest: Array = None
        if self.is_sketch:
            self._measured = np.full((self.n_piles, len(Q)), np.inf, FLOAT32)
        self._held: list[Candidates] = []

    def sift(self, tiles: Iterable[tuple[Array, Array]], may_give_up: bool = True) -> Lists | None:
        """The lists of `nearest_of`. Or None, if better estimates would cost less than measuring.

        Each tile has lifted points and their row numbers. The first must have k or more.
        """
        room = len(self.Q) * most_candidates(len(self.X), self.k)
        for points, row_numbers in tiles:
            piles, columns = self.scan(points, row_numbers)
            if may_give_up and not self.is_sketch and len(columns) > MOST_OPENED * piles.shape[1]:
                return None
            self._held.append(self._open(piles, columns, row_numbers))
            if sum(len(part.owners) for part in self._held) > 2 * room and self._thin_out() > room:
                if may_give_up:
                    return None
                self._hold_only_the_nearest()
        return None if self._thin_out() > room and may_give_up else self._nearest()

    def scan(self, points: Array, row_numbers: Array) -> tuple[Array, Array]:
        """Shrink the `squared_radii` by one tile. Returns its piles, and the columns to open."""
        xp, piles = namespace(points), self._deal(points)
        minima = piles.min(axis=0).reshape(self.n_piles, -1)
        self._lowest = minima if self._lowest is None else xp.minimum(self._lowest, minima)
        cuts = self._kth(self._lowest)
        if self.is_sketch:
            radii = self._measured_radii(piles, xp.flatnonzero(minima <= cuts), row_numbers)
        else:
            radii = self.queries.squared_radii(cuts)
        self.squared_radii = with_allowance(radii, self.X)
        self._limits = self.queries.highest_scores(self.squared_radii)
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

    def _measured_radii(self, piles: Array, columns: Array, row_numbers: Array) -> Array:
        """Sketches bound distances only from below, so measure the best point of those piles."""
        numbers, owners = np.divmod(columns, len(self.Q))
        points = row_numbers[piles.take(columns, axis=1).argmin(axis=0) * self.n_piles + numbers]
        squared = pair_squared_distances(self.Q, self.X, owners, points)
        self._measured[numbers, owners] = np.minimum(self._measured[numbers, owners], squared)
        return self._kth(self._measured)

    def _open(self, piles: Array, columns: Array, row_numbers: Array) -> Candidates:
        """The points within the limits in those `columns` of `piles`."""
        numbers = columns // len(self.Q)
        owners, scores = columns - numbers * len(self.Q), piles.take(columns, axis=1)
        places = namespace(piles).flatnonzero(scores <= self._limits[owners])
        depths = places // max(len(columns), 1)
        which = places - depths * len(columns)
        points = row_numbers[depths * self.n_piles + numbers[which]]
        return Candidates(owners[which], points, scores.take(places))

    def _thin_out(self) -> int:
        """Drop the candidates that lie beyond the latest radii, and count the others."""
        if len(self._held) > 1:
            xp = namespace(self.Q)
            held = Candidates(*map(xp.concatenate, zip(*self._held, strict=True)))
            kept = xp.flatnonzero(held.scores <= self._limits[held.owners])
            self._held = [Candidates(*(part[kept] for part in held))]
        return len(self._held[0].owners)

    def _nearest(self) -> Lists:
        """Measure the candidates. If sketches left the queries many in common, sift those again."""
        (owners, points, _), m = self._held[0], len(self.Q)
        if self.is_sketch:
            shared = np.flatnonzero(np.bincount(points))
            if len(shared) * (m + SUBTRACTION_COST) < SUBTRACTION_COST * len(points):
                whole = Screen(self.X, self.Q[0], FLOAT32, row_numbers=shared)
                if lists := Sieve(whole, self.Q, self.k).sift([(whole.points, shared)]):
                    return lists
        return nearest_of(self.X, self.Q, owners, points, self.k)

    def _hold_only_the_nearest(self) -> None:
        """Where very many points tie, measuring them early keeps the memory small."""
        xp, points = namespace(self.Q), self._nearest()[1].ravel()
        owners = xp.arange(len(points)) // self.k
        self._held = [Candidates(owners, points, xp.full(len(points), -np.inf))]
