"""The routes of an exact search: which queries share a sieve, and which points they meet.

A route has `groups` of queries. For each group it yields `tiles` of points with their row numbers.
"""

from collections.abc import Iterator

import numpy as np

from course_lib.core.backend import Array, on_gpu
from course_lib.core.blocks import row_blocks, spread_sample, thread_shares
from course_lib.core.threads import own_threads
from course_lib.neighbors.leaves import Leaves, nearby_groups
from course_lib.neighbors.screens import Screen, rough_components
from course_lib.neighbors.sieve import Sieve

# With fewer points or fewer queries than this, leaves save less than it costs to build them.
LEAVES_FROM = 8192
LEAF_WIDTH = 32
# The more dimensions, the more leaves a query's neighbours are scattered over.
FIRST_LOOK_PER_DIMENSION = 100
# Gathering the points in reach is slower than scanning them all, if they are more than this share
# in a trial with a few groups.
MOST_IN_REACH, TRIALS = 0.7, 4
# Large groups of queries make fast products, and large tiles make deep piles.
QUERIES_AT_ONCE = 512
POINTS_AT_ONCE, POINTS_PER_NEIGHBOR = 2048, 16

Tiles = Iterator[tuple[Array, Array]]


class InOrder:
    """Consecutive queries form the `groups`, and each group meets every point."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        width = len(screen.X) + POINTS_PER_NEIGHBOR * k
        self.screen, self.groups = screen, thread_shares(len(Q), width, Q, QUERIES_AT_ONCE)

    def tiles(self, sieve: Sieve) -> Tiles:
        for tile in _tiles(len(self.screen.points), sieve):
            yield self.screen.points[tile], self.screen.row_numbers[tile]


class ByLeaves:
    """Nearby queries form the `groups`. Each meets the nearest leaves, and what could beat them."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        X, center, dtype = screen.X, screen.center, screen.dtype
        basis = rough_components(X, dtype, LEAF_WIDTH)
        # The leaves see only short sketches, or *outlines*, of the points and the queries.
        self.outline = Screen(X, center, dtype, basis, screen.row_numbers)
        self.leaves = Leaves(self.outline.points[:, :-1])
        self.points = screen.points[self.leaves.members]
        self.row_numbers = screen.row_numbers[self.leaves.members]
        self.first_look = max(FIRST_LOOK_PER_DIMENSION * basis.shape[1], POINTS_PER_NEIGHBOR * k)
        self.groups = self.leaves.groups
        if Q is not X or len(self.points) < len(X):
            self.groups = nearby_groups(Screen(Q, center, dtype, basis).points[:, :-1])

    def tiles(self, sieve: Sieve) -> Tiles:
        outlines = self.outline.queries(sieve.Q)
        is_first = self.leaves.nearest(outlines, self.first_look)
        yield self._tile(np.flatnonzero(is_first))
        rest = np.flatnonzero(self.leaves.in_reach(outlines, sieve.squared_radii) & ~is_first)
        for tile in _tiles(len(rest), sieve):
            yield self._tile(rest[tile])

    def _tile(self, positions: Array) -> tuple[Array, Array]:
        return self.points.take(positions, axis=0), self.row_numbers[positions]

    def share_in_reach(self, sieve: Sieve) -> float:
        """The share of the points that the queries of a new `sieve` would meet."""
        tiles = self.tiles(sieve)
        points, row_numbers = next(tiles)
        sieve.scan(points, row_numbers)
        return (len(points) + sum(len(rows) for _, rows in tiles)) / len(self.points)


def choose_route(screen: Screen, Q: Array, k: int) -> InOrder | ByLeaves:
    """The cheaper route. A GPU compares every pair sooner than it could choose among them."""
    if min(len(Q), len(screen.points)) >= LEAVES_FROM and not on_gpu(Q):
        with own_threads():
            route = ByLeaves(screen, Q, k)
            trials = (Sieve(screen, Q[group], k) for group in spread_sample(route.groups, TRIALS))
            # With sketches, groups of nearby queries pay in any case: they share their candidates.
            if screen.is_sketch or np.mean([*map(route.share_in_reach, trials)]) <= MOST_IN_REACH:
                return route
    return InOrder(screen, Q, k)


def _tiles(n_points: int, sieve: Sieve) -> list[slice]:
    fewest = max(POINTS_AT_ONCE, POINTS_PER_NEIGHBOR * sieve.k)
    return row_blocks(n_points, len(sieve.Q), sieve.Q, fewest)
