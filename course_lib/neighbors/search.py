"""A search shares its queries among threads, and tries one way after another until all are settled.

A *way* is given the queries. It returns groups of them, and a function that answers one group: with
its squared distances, its rows and which of those lists are final, or with None if it gives up.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block
from course_lib.neighbors.routes import choose_route
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.sieve import Sieve

Plan = tuple[list[Any], Callable[[Array], tuple[Array, Array, Any] | None]]
Way = Callable[[Array], Plan]


class Neighbors(NamedTuple):
    """Euclidean distances and row numbers, each of shape (m, k), nearest first."""

    distances: Array
    indices: Array


def search_by(ways: Iterator[Way], Q: Array, k: int, dtype: np.dtype, own: Array) -> Neighbors:
    """Answer by the first way, and pass on the queries that it leaves. `own` rows are left out."""
    xp, (groups, answer) = namespace(Q), next(ways)(Q)
    distances, indices = xp.empty((len(Q), k), dtype), xp.empty((len(Q), k), np.int64)
    is_settled = xp.zeros(len(Q), dtype=bool)

    def fill(group: Any) -> None:
        if lists := answer(Q[group]):
            found, is_settled[group] = Neighbors(xp.sqrt(lists[0]), lists[1]), lists[2]
            found = found if own is None else without_self(found, own[group])
            distances[group], indices[group] = found

    for_each_block(fill, groups, Q, "Finding neighbours")
    if len(left := (~is_settled).nonzero()[0]) > 0:
        Q, own = Q if len(left) == len(Q) else Q[left], None if own is None else own[left]
        distances[left], indices[left] = search_by(ways, Q, k, dtype, own)
    return Neighbors(distances, indices)


def by_screen(screen: Screen, k: int, Q: Array, may_give_up: bool) -> Plan:
    """The way of a sieve, which compares points as `screen` does."""
    route = choose_route(screen, Q, k)

    def answer(queries: Array) -> tuple[Array, Array, bool] | None:
        sieve = Sieve(screen, queries, k)
        lists = sieve.sift(route.tiles(sieve), may_give_up)
        return None if lists is None else (*lists, True)

    return route.groups, answer


def without_self(found: Neighbors, own: Array = None) -> Neighbors:
    """Drop row ``own[i]`` (by default i) from list i, or the last entry if it is not there."""
    xp = namespace(found.indices)
    own = xp.arange(len(found.indices)) if own is None else own
    passed = xp.cumsum(found.indices[:, :-1] == own[:, None], axis=1) > 0
    return Neighbors(*(xp.where(passed, part[:, 1:], part[:, :-1]) for part in found))
