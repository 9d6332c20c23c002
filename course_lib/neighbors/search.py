"""A search shares its queries among threads, and tries one way after another until all are settled.

A *way* is given the queries. It returns groups of them, and a function that answers one group: with
its squared distances, its rows and which of those lists are final, or with None if it gives up.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import (
    for_each_block,
    map_blocks,
    row_blocks,
    spread_sample,
    thread_shares,
)
from course_lib.core.threads import own_threads
from course_lib.neighbors.cells import Cells, count_cells
from course_lib.neighbors.screens import WIDE_FROM, Screen
from course_lib.neighbors.shortlist import Lists
from course_lib.neighbors.sieve import POINTS_PER_NEIGHBOR, Sieve
from course_lib.neighbors.visits import Visits

# Large groups of queries make fast products. A cell gets only a few of a group as guests.
QUERIES_IN_A_SIEVE, QUERIES_IN_CELLS, MOST_NEIGHBORS = 512, 4096, 2**18
# A cell costs as much to make as two queries do to sieve, so cells that fail a trial waste little.
CELLS_FROM_POINTS, FEWEST_CELLS, QUERIES_PER_CELL = 4096, 16, 32
# Visits are slower than a sieve if they reach more than this share, in a trial with a few queries.
MOST_IN_REACH, TRIALS = 0.6, 32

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


def by_sieve(screen: Screen, k: int, Q: Array, may_give_up: bool) -> Plan:
    """The way in which every query meets every point."""
    width = len(screen.points) + POINTS_PER_NEIGHBOR * k
    # With few queries the time goes on reading the points. BLAS's threads share that work, and
    # ours would each repeat it.
    is_few = len(Q) <= min(screen.width, QUERIES_IN_A_SIEVE)
    groups = [slice(None)] if is_few else thread_shares(len(Q), width, Q, QUERIES_IN_A_SIEVE)
    return groups, lambda queries: _final(Sieve(screen, queries, k).nearest(may_give_up))


def by_cells(cells: Cells, whole: Screen, k: int, Q: Array) -> Plan:
    """The way of `Visits`. Queries that share a home visit much the same cells, so group those."""

    def homes(block: slice) -> Array:
        return cells.homes(cells.screen.queries(Q[block]), k)

    blocks = row_blocks(len(Q), len(cells.sizes) + Q.shape[1], Q)
    order = np.concatenate(list(map_blocks(homes, blocks, Q))).argsort(kind="stable")
    shares = thread_shares(len(Q), len(whole.X), Q, min(QUERIES_IN_CELLS, MOST_NEIGHBORS // k))
    groups = [order[share] for share in shares]
    return groups, lambda queries: _final(Visits(cells, whole, queries, k).nearest())


def by_cells_or_sieve(whole: Screen, k: int, Q: Array, may_give_up: bool) -> Plan:
    """Cells, if there are queries enough to pay for them, and a trial shows that they prune.

    A GPU compares every pair sooner than it could choose among them. `may_give_up` is for the
    sieve alone: visits always may.
    """
    # Wide points that had no useful sketches seldom have useful cells, so stake less on those.
    each = QUERIES_PER_CELL * (8 if whole.width >= WIDE_FROM else 1)
    count = count_cells(len(whole.points), k, most=len(Q) / each)
    if count >= FEWEST_CELLS and len(whole.points) >= CELLS_FROM_POINTS and not on_gpu(Q):
        with own_threads():
            cells = Cells(whole, count)
            if Visits(cells, whole, spread_sample(Q, TRIALS), k).share_in_reach() <= MOST_IN_REACH:
                return by_cells(cells, whole, k, Q)
    return by_sieve(whole, k, Q, may_give_up)


def _final(lists: Lists | None) -> tuple[Array, Array, bool] | None:
    return None if lists is None else (*lists, True)


def without_self(found: Neighbors, own: Array = None) -> Neighbors:
    """Drop row ``own[i]`` (by default i) from list i, or the last entry if it is not there."""
    xp = namespace(found.indices)
    own = xp.arange(len(found.indices)) if own is None else own
    passed = xp.cumsum(found.indices[:, :-1] == own[:, None], axis=1) > 0
    return Neighbors(*(xp.where(passed, part[:, 1:], part[:, :-1]) for part in found))
