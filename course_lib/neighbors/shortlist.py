"""The k nearest of the points measured so far.

They are measured by subtracting coordinates, which cannot cancel as a matrix product does. Those
distances alone decide the answer of a search.
"""

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import pair_squared_distances


class Shortlist:
    """For each of `queries`, the k nearest of the rows of `X` that have been offered so far.

    An empty place has an infinite distance and the index ``len(X)``.
    """

    def __init__(self, X: Array, queries: Array, k: int) -> None:
        xp, dtype = namespace(X), np.result_type(X.dtype, queries.dtype)
        self.X, self.queries, self.k = X, queries, k
        self.squared = xp.full((len(queries), k), np.inf, dtype=dtype)
        self.indices = xp.full((len(queries), k), len(X), dtype=np.int64)
        self._is_empty = True

    @property
    def squared_radii(self) -> Array:
        """A point further from a query than this cannot enter its list."""
        return self.squared[:, -1]

    def offer(self, owners: Array, points: Array) -> None:
        """Measure ``X[points[p]]`` against query ``owners[p]``. No pair may be offered twice."""
        if len(owners) == 0:
            return
        xp = namespace(self.X)
        squared = pair_squared_distances(self.queries, self.X, owners, points)
        if not self._is_empty:
            owners = xp.concatenate([xp.arange(self.squared.size) // self.k, owners])
            points = xp.concatenate([self.indices.ravel(), points])
            squared = xp.concatenate([self.squared.ravel(), squared])
        self._keep_nearest(owners, points, squared)
        self._is_empty = False

    def _keep_nearest(self, owners: Array, points: Array, squared: Array) -> None:
        """Sort by owner, distance and index. One integer key does so much faster than lexsort."""
        xp, m = namespace(squared), len(self.queries)
        by_distance = xp.argsort(squared)
        squared = squared[by_distance]
        is_new = xp.ones(len(squared), dtype=bool)
        is_new[1:] = squared[1:] != squared[:-1]
        ranks = xp.cumsum(is_new) - 1
        distinct = xp.empty_like(squared)
        distinct[ranks] = squared
        rank_bits, point_bits = len(ranks).bit_length(), len(self.X).bit_length()
        keys = (((owners[by_distance] << rank_bits) | ranks) << point_bits) | points[by_distance]
        keys.sort()
        starts = xp.searchsorted(keys, xp.arange(m + 1) << (rank_bits + point_bits))
        places = starts[:-1, None] + xp.arange(self.k)
        filled = places < starts[1:, None]
        best = keys[xp.minimum(places, len(keys) - 1)]
        self.squared = xp.where(filled, distinct[(best >> point_bits) & (2**rank_bits - 1)], np.inf)
        self.indices = xp.where(filled, best & (2**point_bits - 1), len(self.X))
