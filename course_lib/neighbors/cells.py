r"""Cells of nearby points, which let a query rule out whole regions of the data.

Each point joins the cell with the nearest centre, and so does each query: that cell is its *home*.
Let w point from the centre of some other cell to that of the home. A point x within r of the query
q has :math:`w^\top q - w^\top x \le \|w\|\,r`. So if even the cell's furthest point along w falls
short of that, the query need not visit the cell.
"""

import math

import numpy as np

from course_lib.core.backend import Array
from course_lib.core.blocks import map_blocks, row_blocks, spread_sample
from course_lib.core.distances import squared_norms
from course_lib.core.validation import SMALLEST_SUM
from course_lib.neighbors.estimates import Queries, factors_of, lift
from course_lib.neighbors.screens import Screen

ROWS_FOR_A_CENTER = 32
# A smaller home would often lack some of a query's neighbours, and give it too wide a radius.
POINTS_PER_NEIGHBOR = 6


def count_cells(n: int, k: int, most: float = math.inf) -> int:
    """A power of two. More cells rule out more, but every point and query meets every centre."""
    return 2 ** int(math.log2(max(min(math.sqrt(n) / 1.5, n / POINTS_PER_NEIGHBOR / k, most), 1)))


class Cells:
    """The points of `screen` in at most `count` cells. `members` lists each one's places in it."""

    def __init__(self, screen: Screen, count: int) -> None:
        self.screen, points = screen, screen.points
        sample = spread_sample(points, ROWS_FOR_A_CENTER * count)
        centers = lift(np.array([part.mean(axis=0) for part in _nearby_parts(sample, count)]))
        used, cell_of = _numbered(_nearest(centers, points))
        self._centers, self.sizes = centers[used], np.bincount(cell_of)
        self.members = np.split(cell_of.argsort(kind="stable"), self.sizes.cumsum()[:-1])
        # Row a, column b is for the w from the centre of cell a to that of a home b.
        rims = map_blocks(self._rim, range(len(used)), points)
        self._furthest, self._lengths = map(np.array, zip(*rims, strict=True))

    def _rim(self, cell: int) -> tuple[Array, Array]:
        """For each w that starts at this cell: the largest w'x of its points, and |w|."""
        lines = self._centers[:, :-1] - self._centers[cell, :-1]
        points = self.screen.points.take(self.members[cell], axis=0)[:, :-1]
        lengths = np.sqrt(squared_norms(lines) + SMALLEST_SUM[lines.dtype])
        return (lines @ points.T).max(axis=1), lengths

    def homes(self, queries: Queries, k: int) -> Array:
        """For each query, the nearest of the cells that have k points or more."""
        large = np.flatnonzero(self.sizes >= k).astype(np.uint16)
        return large[queries.scores(self._centers[large]).argmin(axis=0)]

    def in_reach(self, queries: Queries, homes: Array, squared_radii: Array) -> Array:
        """Whether each cell (a row) may have a point within the radius of each query (a column)."""
        along = self._centers[:, :-1] @ queries.coordinates.T
        gaps = along[homes, np.arange(len(homes))] - along - self._furthest.take(homes, axis=1)
        radii = np.sqrt(queries.widen(squared_radii))
        # The products round in proportion to (|q| + |x|) (|a| + |b|), and |a| <= |b| + |w|.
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


def _numbered(labels: Array) -> tuple[Array, Array]:
    """The labels that occur, and each label's place among those. Two bytes sort fastest."""
    occurs = np.bincount(labels) > 0
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).astype(np.uint16)[labels]
