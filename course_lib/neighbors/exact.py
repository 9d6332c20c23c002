"""Exact nearest neighbours, in memory that grows with n and never with n squared.

A search estimates distances by matrix products (`estimates`), keeps the few points that the
estimates cannot rule out (`sieve`), and measures those by subtraction (`shortlist`). On large data
with structure, it need not even estimate most distances in full (`pruning`, `routes`).

It tries the cheapest estimates first (`screens`): from short sketches, then from the whole points
in float32, then in float64. Queries move on to the next only if too many close calls remain.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu, to_backend
from course_lib.core.blocks import for_each_block, spread_sample
from course_lib.core.distances import pair_squared_distances, row_dots
from course_lib.core.validation import as_points, check_count, require_memory
from course_lib.neighbors.estimates import FLOAT64, WIDEST_FLOAT32, dtype_of_estimates
from course_lib.neighbors.routes import choose_route
from course_lib.neighbors.screens import Screen, short_sketches, sketches_if_useful
from course_lib.neighbors.shortlist import Shortlist
from course_lib.neighbors.sieve import Sieve, most_candidates
from course_lib.neighbors.single import candidates_by_points, candidates_by_sketches, measure

# Below these numbers of points, queries and pairs, sketches save less than it costs to make them.
SKETCH_FROM_POINTS = 4096
SKETCH_FROM_QUERIES = 512
SKETCH_FROM_PAIRS = 2**24
# Sketches leave several candidates for each neighbour, so they need this many points for each.
POINTS_PER_NEIGHBOR = 512
# Reading every point from memory takes about as long as comparing it with this many queries.
FEW_QUERIES = 16


class Neighbors(NamedTuple):
    """Euclidean distances and row numbers, each of shape (m, k), nearest first."""

    distances: Array
    indices: Array


def nearest_neighbors(X: Any, k: int, queries: Any = None) -> Neighbors:
    r"""The k rows of `X` with the smallest :math:`\|q - x\|`, for each query q.

    The answer is that of subtracting every pair of points and sorting, in float32 too. It takes
    O(m n d) time at worst, and much less on large data with low-dimensional structure. The memory
    beyond the result is at most a few copies of the points and of the queries.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
    queries : array of shape (m, d), optional
        By default the rows of `X`. Each is then left out of its own list by index, so a repeated
        row has its twin as a neighbour at distance zero.

    Returns
    -------
    distances : array of shape (m, k)
        Euclidean, not squared, nearest first.
    indices : integer array of shape (m, k)
        Of two rows at the same distance, the earlier comes first.
    """
    return ExactIndex(X).search(k, queries)


class ExactIndex:
    """`nearest_neighbors` for repeated use: what depends on `X` alone is prepared once.

    Parameters
    ----------
    X : array of shape (n, d)
        It is not copied, so leave it unchanged while the index is in use.
    """

    def __init__(self, X: Any) -> None:
        self.X = as_points(X, scan=False)
        self._dtype = dtype_of_estimates(self.X, "X")
        self._points = self.X.astype(float) if self.X.shape[1] > WIDEST_FLOAT32 else self.X
        # A median, since one wild point would drag a mean far from all the others.
        sample = spread_sample(self._points, 31)
        median = namespace(sample).sort(sample, axis=0)[len(sample) // 2]
        self._center = median.astype(np.promote_types(median.dtype, self._dtype))
        self._queries_served = 0
        self._careful: dict[int, Screen] = {}

    def search(self, k: int, queries: Any = None) -> Neighbors:
        """The k nearest rows to each query, as `nearest_neighbors` defines them."""
        k, Q = check_search(self.X, k, queries, scan=False)
        xp, dtype = namespace(Q), np.promote_types(self.X.dtype, Q.dtype)
        fits = queries is None or dtype_of_estimates(Q, "queries") <= self._dtype
        self._queries_served += max(len(Q), FEW_QUERIES)
        if len(Q) == 1 and fits and (one := self._search_one(k, Q[0])):
            return Neighbors(one.distances.astype(dtype, copy=False), one.indices)
        found = Neighbors(xp.empty((len(Q), k), dtype), xp.empty((len(Q), k), np.int64))
        rows = xp.arange(len(Q))
        if queries is None:
            Q, k = self._points, k + 1
        for screen in self._quick_screens(k) if fits else ():
            rows = self._fill(found, rows, Q, k, screen, may_give_up=True)
            if len(rows) == 0:
                return found
        self._fill(found, rows, Q, k, self._careful_screen(k), may_give_up=False)
        return found

    def _search_one(self, k: int, q: Array) -> Neighbors | None:
        """One query, in as few steps as possible, unless it has too many close calls."""
        X, xp = self._points, namespace(q)
        for screen in self._quick_screens(k):
            if screen.is_sketch:
                rows = candidates_by_sketches(self._short_sketches, screen, q, k)
            else:
                rows = candidates_by_points(screen, q, k)
            # A lone query waits on memory either way, so measuring costs it relatively less.
            if len(rows) <= 4 * most_candidates(len(X), k):
                squared = measure(X, rows, q)
                nearest = xp.argsort(squared, kind="stable")[None, :k]
                return Neighbors(xp.sqrt(squared[nearest]), rows[nearest])
        return None

    def _fill(
        self, found: Neighbors, rows: Array, Q: Array, k: int, screen: Screen, may_give_up: bool
    ) -> Array:
        """Answer those `rows` of `Q`, and return the ones for which `screen` proved too rough.

        If `found` has only k - 1 columns, each query is left out of its own list.
        """
        xp = namespace(Q)
        Q = Q if len(rows) == len(Q) else Q[rows]
        queries = screen.points if Q is screen.X else screen.convert_all(Q)
        route, unanswered = choose_route(screen, Q, queries, k), []

        def answer(group: Array) -> None:
            own, shortlist = rows[group], Shortlist(self._points, Q.take(group, axis=0), k)
            sieve = Sieve(shortlist, queries.take(group), screen.is_sketch, may_give_up)
            if sieve.sift(route.tiles(group, sieve)):
                lists = Neighbors(xp.sqrt(shortlist.squared), shortlist.indices)
                lists = without_self(lists, own) if k > found.indices.shape[1] else lists
                found.distances[own], found.indices[own] = lists
            else:
                unanswered.append(own)

        for_each_block(answer, route.groups, Q, "Finding neighbours")
        return xp.sort(xp.concatenate(unanswered)) if unanswered else rows[:0]

    def _quick_screens(self, k: int) -> Iterator[Screen]:
        """Sketches, once all the queries so far would have paid for them, and then the points."""
        n, m = len(self.X), self._queries_served
        pays = n >= SKETCH_FROM_POINTS and m >= SKETCH_FROM_QUERIES and n * m >= SKETCH_FROM_PAIRS
        if pays and n >= POINTS_PER_NEIGHBOR * k and not on_gpu(self.X) and self._sketches:
            yield self._sketches
        yield self._whole_points

    @cached_property
    def _whole_points(self) -> Screen:
        return Screen(self._points, self._center, self._dtype)

    @cached_property
    def _sketches(self) -> Screen | None:
        if sketches := sketches_if_useful(self._points, self._center, self._dtype):
            # The whole points are as large as X, and will seldom be needed again.
            vars(self).pop("_whole_points", None)
        return sketches

    @cached_property
    def _short_sketches(self) -> Screen:
        return short_sketches(self._points, self._center, self._dtype)

    def _careful_screen(self, k: int) -> Screen:
        """For points that float32 cannot tell apart: very close ones, and copies of one row."""
        if k not in self._careful:
            # Ties go to the earlier row, so the copies of a row after its k-th are in no list.
            rows = namespace(self.X).flatnonzero(_count_earlier_copies(self.X) < k)
            X = self._points if len(rows) == len(self.X) else self._points[rows]
            center = self._center.astype(float)
            self._careful = {k: Screen(X, center, FLOAT64, row_numbers=rows)}
        return self._careful[k]


def check_search(X: Array, k: Any, queries: Any, scan: bool = True) -> tuple[int, Array]:
    """The validated k and queries of a search in `X`. With no queries, they are `X` itself.

    `scan` is as in `as_points`.
    """
    if queries is None:
        why = f"there are {len(X)} sample(s), and each is left out of its own list"
        Q, most = X, len(X) - 1
    else:
        why = f"there are {len(X)} sample(s) to choose from"
        Q, most = as_points(queries, "queries", like=X, scan=scan), len(X)
    k = check_count(k, "The number of neighbours, k,", high=most, why=why)
    require_memory((len(Q), k), X, "The list of neighbours", "Pass a few queries at a time.")
    return k, Q


def without_self(found: Neighbors, own: Array = None) -> Neighbors:
    """Drop row ``own[i]`` (by default i) from list i, or the last entry if it is not there."""
    xp = namespace(found.indices)
    own = xp.arange(len(found.indices)) if own is None else own
    passed = xp.cumsum(found.indices[:, :-1] == own[:, None], axis=1) > 0
    return Neighbors(*(xp.where(passed, part[:, 1:], part[:, :-1]) for part in found))


def _count_earlier_copies(X: Array) -> Array:
    """How many equal rows precede each row. It may count too few, but never too many."""
    xp = namespace(X)
    # Equal rows have equal fingerprints, so a stable sort brings them together, in order.
    weights = to_backend(np.random.default_rng(0).random(X.shape[1]), X, X.dtype)
    fingerprints = row_dots(X, weights)
    order = xp.argsort(fingerprints, kind="stable")
    (suspects,) = xp.nonzero(fingerprints[order[1:]] == fingerprints[order[:-1]])
    is_new = xp.ones(len(X), dtype=bool)
    is_new[suspects + 1] = pair_squared_distances(X, X, order[suspects], order[suspects + 1]) > 0
    copies = xp.empty(len(X), dtype=np.int64)
    copies[order] = xp.arange(len(X)) - xp.flatnonzero(is_new)[xp.cumsum(is_new) - 1]
    return copies
