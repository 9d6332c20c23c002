"""Passing every point through a sieve of estimates, so that only a few need to be measured.

Any k points give a query a *radius* that holds its k nearest. A point whose estimate lies beyond
the radius is dropped, and the others are candidates. The best candidates give a smaller radius,
which drops more. Those that remain at the end are measured.

The estimates of whole points are close enough to give the radii. Those of sketches are only lower
bounds, so there the best candidates are measured first, and the radii come from the shortlist.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.neighbors.estimates import FLOAT32, Lifted, lift, with_allowance
from course_lib.neighbors.shortlist import Shortlist

# Measuring one pair by subtraction costs about as much as this many pairs in a matrix product.
SUBTRACTION_COST = 40
# The candidates are thinned out when they outnumber the neighbours by this factor.
ROOM = 4
# Past this many candidates, they are measured at once, to bound the memory.
MOST_HELD = 2**21
FEWEST_PILES = 128


class Candidates(NamedTuple):
    """Pairs of a query (the *owner*) and a row of X, with scores as in `Lifted.factors`."""

    owners: Array
    points: Array
    scores: Array

    def where(self, wanted: Array) -> "Candidates":
        kept = namespace(wanted).flatnonzero(wanted)
        return Candidates(*(part[kept] for part in self))


class Sieve:
    """Finds the candidates of a group of queries, and offers them to its `shortlist`.

    Parameters
    ----------
    shortlist : Shortlist
    queries : Lifted
        The shortlist's queries, in the same form as the points to be scanned.
    is_sketch : bool
        Whether that form is a sketch, whose estimates bound a distance only from below.
    may_give_up : bool
        Whether to stop if better estimates would cost less than measuring.
    """

    def __init__(
        self, shortlist: Shortlist, queries: Lifted, is_sketch: bool, may_give_up: bool
    ) -> None:
        m, n, k = len(queries.rows), len(shortlist.X), shortlist.k
        self.shortlist, self.queries = shortlist, queries
        self.is_sketch, self.may_give_up, self._gave_up = is_sketch, may_give_up, False
        # Each query's radius, and the highest score within it. The first tile sets them.
        self.squared_radii: Array = None
        self._limits: Array = None
        self._factors = queries.factors()
        self._found: list[Candidates] = []
        self._room, self._budget = ROOM * k * m, m * most_candidates(n, k)
        self._n_measured = 0

    def sift(self, tiles: Iterable[tuple[Lifted, Array]]) -> bool:
        """Fill the shortlist from `tiles` of points with their row numbers. False if it gave up.

        The first tile sets the first radii, so it should hold many more than k points.
        """
        for points, row_numbers in tiles:
            self._scan(points, row_numbers)
            if self._gave_up:
                return False
        if self._n_found() > 1.5 * self.shortlist.k * len(self._factors):
            self._thin_out()
        if self._found:
            self._measure(self._take_found())
        return not self._gave_up

    def _scan(self, points: Lifted, row_numbers: Array) -> None:
        """Keep as candidates the points of one tile that may lie within a query's radius."""
        xp, m, k = namespace(points.rows), len(self._factors), self.shortlist.k
        scores = points.scores(self._factors)
        pairs = None if self.squared_radii is None else xp.flatnonzero(scores <= self._limits)
        if pairs is None or len(pairs) > 2 * k * m + scores.size // 8:
            # There are no radii yet, or these points are much nearer than the earlier ones.
            cuts = kth_smallest_or_more(scores, k)
            if self.is_sketch:
                best = xp.flatnonzero(scores <= cuts)
                self._measure(_listed(scores, best, row_numbers))
                scores.ravel()[best] = np.nan  # It fails every comparison, so none comes twice.
            self._shrink_radii(cuts)
            pairs = xp.flatnonzero(scores <= self._limits)
            # With whole points, all but k of a query's pairs are now close calls.
            if self.may_give_up and not self.is_sketch and len(pairs) > self._budget:
                self._gave_up = True
                return
        self._found.append(_listed(scores, pairs, row_numbers))
        if self._n_found() > self._room:
            self._thin_out()

    def _n_found(self) -> int:
        return sum(len(part.owners) for part in self._found)

    def _take_found(self) -> Candidates:
        parts, self._found = self._found, []
        concatenate = namespace(self._factors).concatenate
        return Candidates(*map(concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    def _thin_out(self) -> None:
        """Take radii from the best candidates, and drop those that lie outside them."""
        found = self._take_found()
        cuts = _kth_smallest_of_each(found, self.shortlist.k, len(self._factors))
        if self.is_sketch:
            is_best = found.scores <= cuts[found.owners]
            self._measure(found.where(is_best))
            found = found.where(~is_best)
        self._shrink_radii(cuts)
        found = found.where(found.scores <= self._limits[found.owners])
        if len(found.owners) > min(self._budget, MOST_HELD):
            self._measure(found)
        else:
            self._found, self._room = [found], max(self._room, 3 * len(found.owners))

    def _measure(self, found: Candidates) -> None:
        """Offer the candidates to the shortlist, or give up if that would exceed the budget."""
        if self.is_sketch and self.squared_radii is not None:
            found = _rechecked(found, self.shortlist)
        self._n_measured += len(found.owners)
        self._gave_up = self.may_give_up and self._n_measured > self._budget
        if not self._gave_up:
            self.shortlist.offer(found.owners, found.points)

    def _shrink_radii(self, cuts: Array) -> None:
        """Each query has k points that score at most its cut. With sketches, they are measured."""
        if self.is_sketch:
            radii = self.shortlist.squared_radii.astype(cuts.dtype)
        else:
            radii = self.queries.squared_radii(cuts)
        radii, known = with_allowance(radii, self.shortlist.X), self.squared_radii
        self.squared_radii = radii if known is None else namespace(radii).minimum(radii, known)
        self._limits = self.queries.highest_scores(self.squared_radii)


def most_candidates(n: int, k: int) -> int:
    """Measuring more for one query would cost more than estimating all n distances again."""
    return 4 * k + n // SUBTRACTION_COST


def kth_smallest_or_more(scores: Array, k: int) -> Array:
    """For each column, a value that k of its entries do not exceed, and seldom many more.

    Deal the column into piles and take the k-th smallest of the piles' minima. That costs one pass,
    far less than a partition, and with many more piles than k the best entries rarely share one.
    """
    n, m = scores.shape
    depth = max(n // max(FEWEST_PILES, 4 * k), 1)
    minima = scores[: n - n % depth].reshape(depth, -1).min(axis=0).reshape(-1, m).T.copy()
    minima.sort(axis=1)
    return minima[:, k - 1].copy()


def _rechecked(found: Candidates, shortlist: Shortlist) -> Candidates:
    """The candidates of sketches that whole points cannot rule out, if that is cheap to learn.

    Nearby queries share most of their candidates, so one small product estimates them all.
    """
    X, Q = shortlist.X, shortlist.queries
    is_shared = np.zeros(len(X), dtype=bool)
    is_shared[found.points] = True
    shared = np.flatnonzero(is_shared)
    if len(shared) * (len(Q) + SUBTRACTION_COST) >= SUBTRACTION_COST * len(found.points):
        return found
    queries, scores = lift(Q, Q[0], FLOAT32), np.empty((len(shared), len(Q)), dtype=FLOAT32)
    factors = queries.factors()
    for rows in row_blocks(len(shared), X.shape[1], X):
        scores[rows] = lift(X.take(shared[rows], axis=0), Q[0], FLOAT32).scores(factors)
    limits = queries.highest_scores(with_allowance(shortlist.squared_radii, X))
    places = np.searchsorted(shared, found.points)
    return found.where(scores[places, found.owners] <= limits[found.owners])


def _listed(scores: Array, pairs: Array, row_numbers: Array) -> Candidates:
    """The candidates at the flat positions `pairs` of `scores`, which has one column a query."""
    rows = pairs // scores.shape[1]
    return Candidates(pairs - rows * scores.shape[1], row_numbers[rows], scores.ravel()[pairs])


def _kth_smallest_of_each(found: Candidates, k: int, n_queries: int) -> Array:
    """Each query's k-th smallest score, or infinity if it has fewer."""
    xp, count = namespace(found.scores), len(found.scores)
    by_score = xp.argsort(found.scores)
    keys = found.owners[by_score] * count + xp.arange(count)
    keys.sort()
    starts = xp.searchsorted(keys, xp.arange(n_queries + 1) * count)
    places = starts[:-1] + (k - 1)
    kth = found.scores[by_score[keys[xp.minimum(places, count - 1)] % count]]
    return xp.where(places < starts[1:], kth, np.inf)
