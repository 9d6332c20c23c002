"""The routes of an exact search: which queries share a sieve, and which points they meet.

A route has `groups` of queries. For each group it yields `tiles` of points with their row numbers.
"""

import math
from collections.abc import Iterator

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import row_blocks, spread_sample
from course_lib.core.threads import own_threads
from course_lib.neighbors.estimates import Lifted
from course_lib.neighbors.pruning import Leaves, nearby_groups, principal_part
from course_lib.neighbors.screens import Screen, sketcher_for
from course_lib.neighbors.sieve import Sieve, kth_smallest_or_more

# With fewer points or fewer queries than this, leaves save less than it costs to build them.
LEAVES_FROM = 8192
LEAF_WIDTH = 20
# Gathering the points in reach is slower than scanning them all, if they are more than this share.
MOST_IN_REACH = 0.7
# Large groups of queries make fast products. A few queries are not worth dividing among threads.
QUERIES_AT_ONCE = 512
FEWEST_QUERIES = 64
# The points in a first tile, from which the first radii come, and the fewest in a later one.
FIRST_LOOK = 4096
FIRST_LOOK_PER_DIMENSION = 100
NARROWEST_TILE = 512

Tiles = Iterator[tuple[Lifted, Array]]


class InOrder:
    """Consecutive queries form the `groups`, and each group meets every point."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        self.screen, self.k, m = screen, k, len(Q)
        width = screen.n_rows + 16 * k
        count = len(row_blocks(m, width, Q, min_rows=QUERIES_AT_ONCE))
        if len(row_blocks(m, width, Q, min_rows=FEWEST_QUERIES)) > 1 and not on_gpu(Q):
            # The same number of groups for each thread leaves none of them idle.
            with own_threads() as n_threads:
                count = min(n_threads * math.ceil(count / n_threads), m)
        self.groups = namespace(Q).array_split(namespace(Q).arange(m), count)

    def tiles(self, group: Array, sieve: Sieve) -> Tiles:
        for tile in _tiles(len(self.screen.X), group, first=max(FIRST_LOOK, 16 * self.k)):
            yield self.screen.points.take(tile), self.screen.row_numbers[tile]


class ByLeaves:
    """Nearby queries form the `groups`. Each meets the nearest leaves, and what could beat them."""

    def __init__(self, screen: Screen, Q: Array, k: int) -> None:
        X, center, dtype = screen.X, screen.center, screen.dtype
        outline = Screen(X, center, dtype, sketcher_for(X, center, dtype, LEAF_WIDTH))
        self.k, self.leaves = k, Leaves(outline.points)
        # The more dimensions, the more leaves a query's neighbours are scattered over.
        self.first_look = max(FIRST_LOOK_PER_DIMENSION * min(X.shape[1], LEAF_WIDTH), 16 * k)
        self.points = screen.points.take(self.leaves.members)
        self.row_numbers = screen.row_numbers[self.leaves.members]
        self.outlines = outline.points if Q is X else outline.convert_all(Q)
        self.groups = self.leaves.groups if Q is X else nearby_groups(principal_part(self.outlines))

    def tiles(self, group: Array, sieve: Sieve) -> Tiles:
        outlines = self.outlines.take(group)
        nearest = self.leaves.nearest(outlines, self.first_look)
        first = self.leaves.positions(nearest)
        yield self.points.take(first), self.row_numbers[first]
        positions = self.leaves.in_reach(outlines, sieve.squared_radii, nearest)
        for tile in _tiles(len(positions), group):
            yield self.points.take(positions[tile]), self.row_numbers[positions[tile]]

    def share_in_reach(self, queries: Lifted) -> float:
        """Roughly what share of the points a group must meet, judged by a few of the groups."""
        counts = []
        for group in spread_sample(self.groups, 8):
            members, outlines = queries.take(group), self.outlines.take(group)
            nearest = self.leaves.nearest(outlines, self.first_look)
            first = self.points.take(self.leaves.positions(nearest))
            cuts = kth_smallest_or_more(first.scores(members.factors()), self.k)
            rest = self.leaves.in_reach(outlines, members.squared_radii(cuts), nearest)
            counts.append(len(first.rows) + len(rest))
        return float(np.mean(counts)) / len(self.row_numbers)


def choose_route(screen: Screen, Q: Array, queries: Lifted, k: int) -> InOrder | ByLeaves:
    """The cheaper route for the queries `Q`, which are `queries` in the screen's form."""
    if min(len(Q), len(screen.X)) >= LEAVES_FROM and not on_gpu(Q):
        with own_threads():
            route = ByLeaves(screen, Q, k)
            # With sketches, groups of nearby queries pay in any case: they share their candidates.
            if screen.is_sketch or route.share_in_reach(queries) <= MOST_IN_REACH:
                return route
    return InOrder(screen, Q, k)


def _tiles(n_points: int, group: Array, first: int = 0) -> list[slice]:
    """Runs of points whose scores fit in one block, though the first holds `first` or more."""
    tiles = row_blocks(n_points, len(group), group, min_rows=NARROWEST_TILE)
    joined = [tile for tile in tiles if tile.start < first]
    return [slice(0, joined[-1].stop), *tiles[len(joined) :]] if joined else tiles
