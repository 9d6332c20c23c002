"""One search in progress: it shares the queries among threads, and gathers their lists."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block
from course_lib.neighbors.routes import choose_route
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.sieve import Sieve
from course_lib.neighbors.tree import Tree


class Neighbors(NamedTuple):
    """Euclidean distances and row numbers, each of shape (m, k), nearest first."""

    distances: Array
    indices: Array


class Search:
    """The lists `found` so far, and the queries that are still waiting.

    Each ``by_`` method answers the waiting queries that it can, and says whether that was all.
    """

    def __init__(self, X: Array, Q: Array, k: int, leave_self_out: bool) -> None:
        xp, shape = namespace(Q), (len(Q), k)
        self.X, self.Q, self.k, self.leave_self_out = X, Q, k + leave_self_out, leave_self_out
        dtype = np.promote_types(X.dtype, Q.dtype)
        self.found = Neighbors(xp.empty(shape, dtype), xp.empty(shape, np.int64))
        self._waiting = xp.arange(len(Q))

    def by_tree(self, tree: Tree, count: int) -> bool:
        """Answer from the `count` candidates that the tree gives each query."""

        def answer(group: Array) -> Array:
            rows = self._waiting[group]
            squared, indices, is_settled = tree.nearest(self.Q.take(group, axis=0), self.k, count)
            self._record(rows, squared, indices)
            return rows[~is_settled]

        return self._answer_all(answer, tree.groups(self.Q, count))

    def by_screen(self, screen: Screen, may_give_up: bool = True) -> bool:
        """Answer from the candidates that a sieve keeps, comparing points in that form."""
        route = choose_route(screen, self.Q, self.k)

        def answer(group: Array) -> Array:
            rows, sieve = self._waiting[group], Sieve(screen, self.Q[group], self.k)
            if (lists := sieve.sift(route.tiles(sieve), may_give_up)) is None:
                return rows
            self._record(rows, *lists)
            return rows[:0]

        return self._answer_all(answer, route.groups)

    def _answer_all(self, answer: Callable[[Array], Array], groups: list[Array]) -> bool:
        """`answer` takes a group of the waiting queries, and returns those that must still wait."""
        xp, left = namespace(self.Q), list[Array]()
        for_each_block(lambda g: left.append(answer(g)), groups, self.Q, "Finding neighbours")
        if not any(map(len, left)):
            return True
        waiting = xp.sort(xp.concatenate(left))
        if len(waiting) < len(self.Q):
            self.Q, self._waiting = self.Q[xp.searchsorted(self._waiting, waiting)], waiting
        return False

    def _record(self, rows: Array, squared: Array, indices: Array) -> None:
        lists = Neighbors(namespace(squared).sqrt(squared), indices)
        lists = without_self(lists, rows) if self.leave_self_out else lists
        self.found.distances[rows], self.found.indices[rows] = lists


def without_self(found: Neighbors, own: Array = None) -> Neighbors:
    """Drop row ``own[i]`` (by default i) from list i, or the last entry if it is not there."""
    xp = namespace(found.indices)
    own = xp.arange(len(found.indices)) if own is None else own
    passed = xp.cumsum(found.indices[:, :-1] == own[:, None], axis=1) > 0
    return Neighbors(*(xp.where(passed, part[:, 1:], part[:, :-1]) for part in found))
