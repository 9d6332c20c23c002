"""Small groups of nearby points, which let a search rule out distant regions of the data."""

import math

import numpy as np

from course_lib.core.backend import Array
from course_lib.core.blocks import spread_sample
from course_lib.neighbors.estimates import Queries

LEAF_SIZE = 192
ROWS_FOR_A_SPLIT = 64


def nearby_groups(X: Array, rows: Array = None) -> list[Array]:
    """Halve the rows across their widest column until no group has more than `LEAF_SIZE`."""
    rows = np.arange(len(X)) if rows is None else rows
    if len(rows) <= LEAF_SIZE:
        return [rows]
    widest = np.ptp(X[spread_sample(rows, ROWS_FOR_A_SPLIT)], axis=0).argmax()
    halves = np.array_split(rows[np.argsort(X[rows, widest])], 2)
    return nearby_groups(X, halves[0]) + nearby_groups(X, halves[1])


class Leaves:
    r"""The rows of `sketches` in small groups, each with its centre b.

    For queries around a, let w = b - a. A point x within r of a query q has
    :math:`w^\top x \le w^\top q + \|w\|\,r`, so a point of the leaf that lies further along w
    than every query can reach is no one's neighbour.

    Attributes
    ----------
    groups : list of arrays
        The row numbers in each leaf.
    members : array
        The same numbers, leaf after leaf. The methods answer with masks over this array.
    """

    def __init__(self, sketches: Array) -> None:
        self.groups = nearby_groups(sketches)
        self.members = np.concatenate(self.groups)
        self._sizes = np.array([len(group) for group in self.groups])
        # One point a column, since NumPy is fastest along a long last axis.
        self._points = sketches[self.members].T.copy()
        sums = np.add.reduceat(self._points, np.cumsum(self._sizes) - self._sizes, axis=1)
        self._centers = (sums / self._sizes).astype(sums.dtype)
        self._along_own_center = (self._points * self._centers.repeat(self._sizes, axis=1)).sum(0)

    def nearest(self, queries: Queries, count: int) -> Array:
        """The points of the leaves nearest to the queries: `count` or more, or else all."""
        lines = self._centers - queries.coordinates.mean(axis=0)[:, None]
        lengths = (lines * lines).sum(axis=0)
        n_leaves = min(math.ceil(count / self._sizes.min()), len(lengths))
        return np.repeat(lengths <= np.sort(lengths)[n_leaves - 1], self._sizes)

    def in_reach(self, queries: Queries, squared_radii: Array) -> Array:
        """The points that may lie within some query's radius."""
        Q, radii = queries.coordinates, np.sqrt(queries.widen(squared_radii))
        center = Q.mean(axis=0)
        lines = self._centers - center[:, None]
        lengths = np.linalg.norm(lines, axis=0)
        reach = (np.column_stack([Q, radii]) @ np.vstack([lines, lengths])).max(axis=0)
        # The products round in proportion to (|q| + |x|) (|a| + |b|), and |b| <= |a| + |w|.
        size = (2 * np.sqrt(queries.squared_norms) + radii).max()
        reach += queries.gamma / 2 * size * (2 * np.linalg.norm(center) + lengths)
        return self._along_own_center - center @ self._points <= np.repeat(reach, self._sizes)
