"""Exact nearest neighbours, in memory that grows with n and never with n squared.

A search tries its cheapest way of finding candidates first, and passes on only the queries that are
left with too many close calls. The ways are a k-d tree (few dimensions), a search in float32, and
the same in float64. Those two visit cells if the data has structure, and else sieve every point.
In float32, wide points are compared by their sketches first. The last resort is the sieve in
float64, which never gives up.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import spread_sample
from course_lib.core.distances import squared_norms
from course_lib.core.validation import as_points, check_count, require_memory
from course_lib.neighbors.cells import Cells, count_cells
from course_lib.neighbors.estimates import FLOAT32, FLOAT64, fits_float32, median_point
from course_lib.neighbors.screens import Screen, useful_basis
from course_lib.neighbors.search import (
    Neighbors,
    Way,
    by_cells,
    by_cells_or_sieve,
    by_sieve,
    search_by,
    without_self,
)
from course_lib.neighbors.shortlist import most_candidates
from course_lib.neighbors.single import Cascade, candidates_by_points, measure
from course_lib.neighbors.tree import Tree
from course_lib.neighbors.twins import rows_worth_searching

__all__ = ["ExactIndex", "Neighbors", "check_search", "nearest_neighbors", "without_self"]

# With fewer points or queries than these, a tree or sketches save less than it costs to make them.
TREE_FROM_POINTS, SKETCH_FROM_POINTS, MANY_QUERIES = 2048, 4096, 512
# A tree meets about 2^d points for each neighbour, and a product is this many times faster a point.
TREE_COST = 32
WIDEST_TREE = 6
TREE_FROM_PAIRS = 2**17
# Sketches leave several candidates for each neighbour, so they need this many points for each.
POINTS_PER_NEIGHBOR = 512
SKETCH_FROM_PAIRS = 2**24
# Each search puts the sketches in cells anew, which pays from this many queries.
SKETCH_FROM_QUERIES = 384
# Reading every point from memory takes about as long as comparing it with this many queries.
FEW_QUERIES = 16


def nearest_neighbors(X: Any, k: int, queries: Any = None) -> Neighbors:
    r"""The k rows of `X` with the smallest :math:`\|q - x\|`, for each query q.

    The answer is that of subtracting every pair of points and sorting, in float32 too. It takes
    O(m n d) time at worst, and much less on large data with low-dimensional structure. The memory
    beyond the result is a few copies of the points and of the queries, and for each thread the
    candidates of a few thousand queries.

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

    Threads may share an index.

    Parameters
    ----------
    X : array of shape (n, d)
        It is not copied, so leave it unchanged while the index is in use.
    """

    def __init__(self, X: Any) -> None:
        self.X = as_points(X, scan=False)
        self._fits_float32 = fits_float32(self.X, "X")
        self._queries_served = 0
        # Each of these serves any k up to the one stored with it.
        self._tree: tuple[int, Any] = (0, None)
        self._careful: tuple[int, Any] = (0, None)

    def search(self, k: int, queries: Any = None) -> Neighbors:
        """The k nearest rows to each query, as `nearest_neighbors` defines them."""
        k, Q = check_search(self.X, k, queries, scan=False)
        fits = (queries is None or fits_float32(Q, "queries")) and self._fits_float32
        self._queries_served += max(len(Q), FEW_QUERIES)
        by_tree = self._tree_pays(len(Q), k)
        if fits and not by_tree and queries is not None and (found := self._one_by_one(k, Q)):
            return found
        own = namespace(Q).arange(len(Q)) if queries is None else None
        ways = self._ways(len(Q), k + (queries is None), by_tree, fits)
        return search_by(ways, Q, k, np.promote_types(self.X.dtype, Q.dtype), own)

    def _ways(self, m: int, k: int, by_tree: bool, fits: bool) -> Iterator[Way]:
        """The cheapest first. Each is prepared only if the earlier ones leave it some queries."""
        # One candidate more than k settles most queries. On a grid, many tie for the last place.
        for count in (k + 1, 2 * k + 4, 8 * k + 16) if by_tree else ():
            yield partial(self._tree_for(k).plan, k, count)
        if fits and m >= SKETCH_FROM_QUERIES and self._sketches_pay(k):
            cells = Cells(self._sketches, count_cells(len(self.X), k))
            yield partial(by_cells, cells, self._whole_points, k)
        elif fits:
            yield partial(by_cells_or_sieve, self._whole_points, k, may_give_up=True)
        # Cells give up on too many ties even in float64, so a sieve must come last.
        for way in (by_cells_or_sieve, by_sieve):
            yield partial(way, self._careful_screen(k), k, may_give_up=False)

    def _one_by_one(self, k: int, Q: Array) -> Neighbors | None:
        """A lone query, or a few that a cascade answers sooner than all points could be read."""
        if len(Q) == 1:
            return self._search_one(k, Q[0])
        if len(Q) > FEW_QUERIES or not self._sketches_pay(k):
            return None
        found = [one for q in Q if (one := self._search_one(k, q))]
        if len(found) < len(Q):
            return None
        return Neighbors(*map(np.vstack, zip(*found, strict=True)))

    def _search_one(self, k: int, q: Array) -> Neighbors | None:
        """One query, in as few steps as possible, unless it has too many close calls."""
        X, xp = self.X, namespace(q)
        # A lone query waits on memory either way, so measuring costs it relatively less.
        most = 4 * most_candidates(len(X), k)
        if not self._sketches_pay(k) or len(rows := self._cascade.candidates(q, k)) > most:
            rows = candidates_by_points(self._whole_points, q, k)
        if len(rows) > most:
            return None
        squared = measure(X, rows, q)
        nearest = xp.argsort(squared, kind="stable")[None, :k]
        return Neighbors(xp.sqrt(squared[nearest]), rows[nearest])

    def _is_worth_preparing(self, from_points: int) -> bool:
        """Whether all the queries so far would have paid for a tree or for sketches."""
        many = len(self.X) >= from_points and self._queries_served >= MANY_QUERIES
        return many and not on_gpu(self.X)

    def _tree_pays(self, m: int, k: int) -> bool:
        n, d = self.X.shape
        meets_few = d <= WIDEST_TREE and TREE_COST * k * 2**d <= n
        return meets_few and n * m >= TREE_FROM_PAIRS and self._is_worth_preparing(TREE_FROM_POINTS)

    def _tree_for(self, k: int) -> Tree:
        most, tree = self._tree
        if k > most:
            tree = Tree(self.X, k)
            self._tree = k, tree
        return tree

    def _sketches_pay(self, k: int) -> bool:
        n = len(self.X)
        pays = n >= POINTS_PER_NEIGHBOR * k and n * self._queries_served >= SKETCH_FROM_PAIRS
        return pays and self._is_worth_preparing(SKETCH_FROM_POINTS) and self._basis is not None

    @cached_property
    def _center(self) -> Array:
        return median_point(spread_sample(self.X, 31))

    @cached_property
    def _whole_points(self) -> Screen:
        # Centring helps only if the points are much further from the origin than from each other.
        few = spread_sample(self.X, 5)
        is_far = squared_norms(few[1:]) > 8 * squared_norms(few[1:] - few[:-1])
        return Screen(self.X, self._center if bool(is_far.any()) else None, FLOAT32)

    @cached_property
    def _basis(self) -> Array | None:
        if (basis := useful_basis(self.X, self._center)) is not None:
            # The whole points are as large as X, and will seldom be needed again.
            vars(self).pop("_whole_points", None)
        return basis

    @cached_property
    def _sketches(self) -> Screen:
        return Screen(self.X, self._center, FLOAT32, self._basis)

    @cached_property
    def _cascade(self) -> Cascade:
        return Cascade(self.X, self._center)

    def _careful_screen(self, k: int) -> Screen:
        """For what float32 cannot tell apart: very close points, copies, and extreme scales."""
        most, screen = self._careful
        if k > most:
            rows = rows_worth_searching(self.X, k)
            screen = Screen(self.X, self._center.astype(float), FLOAT64, row_numbers=rows)
            self._careful = k, screen
        return screen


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
