r"""Cells of nearby points, which let a query rule out whole regions of the data.

Each point joins the cell with the nearest centre, and so does each query: that cell is its *home*.
Let w = b - a point from the centre a of some other cell to the centre b of the home. By
Cauchy-Schwarz, a point x within r of the query q has :math:`w^\top x \ge w^\top q - \|w\|\,r`. So
if even the cell's furthest point along w falls short of that, the query need not visit the cell.
"""

import math

import numpy as np

from course_lib.core.backend import Array
from course_lib.core.blocks import map_blocks, row_blocks, spread_sample
from course_lib.core.validation import SMALLEST_SUM
from course_lib.neighbors.estimates import Queries, factors_of, lift, products
from course_lib.neighbors.screens import Screen

ROWS_FOR_A_CENTER = 32
# A smaller home would often lack some of a query's neighbours, and give it too wide a radius.
POINTS_PER_NEIGHBOR = 6
# Centres cannot part copies of a point. A cell over this many times the usual size is dealt out.
MOST_CROWDED = 8


def count_cells(n: int, k: int, most: float = math.inf) -> int:
    """A power of two. More cells rule out more, but every point and query meets every centre."""
    return 2 ** int(math.log2(max(min(math.sqrt(n) / 1.5, n / POINTS_PER_NEIGHBOR / k, most), 1)))


class Cells:
    """The points of `screen` in about `count` cells. `members` lists each one's places in it."""

    def __init__(self, screen: Screen, count: int) -> None:
        self.screen, points = screen, screen.points
        # Evenly spaced rows would miss whole clusters, if the clusters take turns.
        n, size = len(points), min(ROWS_FOR_A_CENTER * count, len(points))
        sample = points[np.random.default_rng(0).choice(n, size, replace=False)]
        centers = lift(np.array([part.mean(axis=0) for part in _nearby_parts(sample, count)]))
        used, self.members = _grouped(_nearest(centers, points), MOST_CROWDED * n / count)
        self._centers, self.sizes = centers[used], np.array([*map(len, self.members)])
        # Row a, column b is for the w from the centre of cell a to that of a home b.
        rims = map_blocks(self._rim, range(len(used)), points)
        self._furthest, self._lengths = map(np.array, zip(*rims, strict=True))

    def _rim(self, cell: int) -> tuple[Array, Array]:
        """For each w that starts at this cell: the largest w'x of its points, and |w|."""
        lines = lift(self._centers - self._centers[cell])
        points = self.screen.points.take(self.members[cell], axis=0)[:, :-1]
        lengths = np.sqrt(lines[:, -1] + SMALLEST_SUM[lines.dtype])
        return products(lines[:, :-1], points).max(axis=1), lengths

    def homes(self, queries: Queries, k: int) -> Array:
        """For each query, the nearest of the cells that have the k points it needs for a radius."""
        large = np.flatnonzero(self.sizes >= k).astype(np.uint16)
        return large[queries.scores(self._centers[large]).argmin(axis=0)]

    def in_reach(self, queries: Queries, homes: Array, squared_radii: Array) -> Array:
        """Whether each cell (a row) may have a point within the radius of each query (a column)."""
        along = products(self._centers[:, :-1], queries.coordinates)
        gaps = along[homes, np.arange(len(homes))] - along - self._furthest.take(homes, axis=1)
        radii = np.sqrt(queries.widen(squared_radii))
        # With w = b - a, the products round in proportion to (|q| + |x|) (|a| + |b|). For a point
        # within the radius r, that is at most (2|q| + r) (2|b| + |w|).
        errors = queries.gamma / 2 * (2 * np.sqrt(queries.squared_norms) + radii)
        gaps -= 2 * errors * np.sqrt(self._centers[homes, -1])
        return gaps <= self._lengths.take(homes, axis=1) * (radii + errors)


def _nearby_parts(points: Array, count: int) -> list[Array]:
    """Halve the lifted points across their widest column, until there are `count` parts."""
    if count == 1 or len(points) == 1:
        return [points]
    order = points[:, np.ptp(spread_sample(points, 64)[:, :-1], axis=0).argmax()].argsort()
    halves = np.array_split(points[order], 2)
    return [part for half in halves for part in _nearby_parts(half, count // 2)]


def _nearest(centers: Array, points: Array) -> Array:
    """Rounding may pick the second nearest. That does no harm: the bound holds for any cells."""
    blocks = row_blocks(len(points), len(centers) + points.shape[1], points)
    found = map_blocks(lambda b: (factors_of(points[b]) @ centers.T).argmin(axis=1), blocks, points)
    return np.concatenate(list(found))


def _grouped(labels: Array, most: float) -> tuple[list[int], list[Array]]:
    """Each group's label, and its places. A label with over `most` places gets several groups."""
    # Two bytes sort fastest.
    order = labels.astype(np.uint16).argsort(kind="stable")
    used, groups = [], []
    for label, places in enumerate(np.split(order, np.bincount(labels).cumsum()[:-1])):
        count = math.ceil(len(places) / most)
        used += [label] * count
        groups += [places[first::count] for first in range(count)]
    return used, groups
