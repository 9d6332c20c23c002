"""A search through `Cells`. Each query gets a radius at home, and visits only the cells in reach.

The radius holds the k best points of the home, and shrinks as better ones turn up. We go cell by
cell, so that all the queries that visit a cell, its *guests*, share one matrix product with its
points. If the cells hold sketches, a visit compares those first, and then compares whole only the
guests and points that came near enough. Radii always come from whole points, since a sketch bounds
a distance only from below.
"""

from collections.abc import Iterator

import numpy as np

from course_lib.core.backend import Array
from course_lib.core.blocks import row_blocks
from course_lib.neighbors.cells import Cells
from course_lib.neighbors.estimates import products
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.shortlist import Candidates, Lists, Shortlist

# The radii first shrink when the queries hold this many candidates for each neighbour they seek.
CANDIDATES_PER_NEIGHBOR = 8
# Measuring more close calls than this for a query costs more than all its visits.
MOST_CLOSE_CALLS = 128


class Visits:
    """Finds the k nearest rows to each of the queries `Q`, comparing points as `whole` does."""

    def __init__(self, cells: Cells, whole: Screen, Q: Array, k: int) -> None:
        self.cells, self.whole, self.Q, self.k = cells, whole, Q, k
        self.queries = whole.queries(Q)
        # The queries in the form of the cells: the same, or sketched.
        self.outlines = cells.screen.queries(Q) if cells.screen.is_sketch else self.queries
        self.homes = cells.homes(self.outlines, k)
        # A query's limit is the highest score that a point within its radius can have.
        self.squared_radii, self._limits = np.empty((2, len(Q)), whole.dtype)

    def nearest(self) -> Lists | None:
        """The lists of `Shortlist.nearest`. Or None, if there are too many close calls."""
        m, held = len(self.Q), Shortlist()
        room = m * (4 * self.k + MOST_CLOSE_CALLS)
        for found in self._at_home():
            if held.add(found) > room:
                return None
        due = between_cuts = CANDIDATES_PER_NEIGHBOR * self.k * m
        for found in self._abroad():
            if held.add(found) > due:
                if self._cut_short(held) > room:
                    return None
                due = 2 * held.size + between_cuts
        return None if self._cut_short(held) > room else held.nearest(self.whole.X, self.Q, self.k)

    def share_in_reach(self) -> float:
        """The share of the points that the average query would visit."""
        for _ in self._at_home():
            pass
        in_reach = self.cells.in_reach(self.outlines, self.homes, self.squared_radii)
        return float((self.cells.sizes @ in_reach).mean() / self.cells.sizes.sum())

    def _at_home(self) -> Iterator[Candidates]:
        """Give each query its first radius, and yield the points of its home within that."""
        for guests, places in self._tiles(self.homes == np.arange(len(self.cells.sizes))[:, None]):
            queries = self.queries.some(guests)
            scores = products(queries.factors, self._points(places))
            kth = np.partition(scores, self.k - 1)[:, self.k - 1]
            self.squared_radii[guests], self._limits[guests] = queries.cut_at(kth, self.whole.X)
            yield self._within_limits(guests, places, scores)

    def _abroad(self) -> Iterator[Candidates]:
        """The candidates in the other cells in reach. `_at_home` must have set the radii."""
        in_reach = self.cells.in_reach(self.outlines, self.homes, self.squared_radii)
        in_reach[self.homes, np.arange(len(self.Q))] = False
        for guests, places in self._tiles(in_reach):
            if self.cells.screen.is_sketch:
                guests, places = self._near_by_sketch(guests, places)
            if len(guests):
                scores = products(self.queries.factors.take(guests, axis=0), self._points(places))
                yield self._within_limits(guests, places, scores)

    def _tiles(self, invited: Array) -> Iterator[tuple[Array, Array]]:
        """Each cell's guests, a block at a time, with the places of its points in the screen."""
        for places, is_guest in zip(self.cells.members, invited, strict=True):
            guests = is_guest.nonzero()[0]
            for block in row_blocks(len(guests), len(places), guests, min_rows=128):
                yield guests[block], places

    def _near_by_sketch(self, guests: Array, places: Array) -> tuple[Array, Array]:
        """Those of them that are in some pair which the sketches cannot rule out."""
        outlines = self.outlines.some(guests)
        scores = products(outlines.factors, self.cells.screen.points.take(places, axis=0))
        is_near = scores <= outlines.highest_scores(self.squared_radii[guests])[:, None]
        return guests[is_near.any(axis=1)], places[is_near.any(axis=0)]

    def _points(self, places: Array) -> Array:
        """Sketches rule out so many whole points that it does not pay to keep them all lifted."""
        if self.cells.screen.is_sketch:
            return self.whole.lifted(places)
        return self.whole.points.take(places, axis=0)

    def _within_limits(self, guests: Array, places: Array, scores: Array) -> Candidates:
        found = (scores <= self._limits[guests, None]).ravel().nonzero()[0]
        i, rows = found // len(places), self.whole.row_numbers[places]
        return Candidates(guests[i], rows[found - i * len(places)], scores.take(found))

    def _cut_short(self, held: Shortlist) -> int:
        """Shrink each radius to the k best candidates so far, and count those still within it."""
        kth = held.kth_scores(len(self.Q), self.k)
        self.squared_radii[:], self._limits[:] = self.queries.cut_at(kth, self.whole.X)
        return held.thin_out(self._limits)
