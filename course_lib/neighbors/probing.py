"""Hash tables whose buckets are all of one size, and the order in which a query probes them."""

import math

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.validation import check_count, require_memory

MOST_TABLES = 1024


class BalancedTables:
    """L tables, whose keys say on which side of each of `n_bits` hyperplanes a point lies.

    The normals are random, but the hyperplanes do not pass through the origin. That of bit j is
    slid along its normal until it halves the points that share the earlier bits. So the keys see
    distance, in any units, and no bucket is crowded or empty.

    Parameters
    ----------
    points : array of shape (n, d)
        Its columns are principal coordinates. Only the first `n_bits` are hashed, since a few
        hyperplanes do most good where the points are most spread.
    n_tables : int
    n_bits : int or None
        None leaves about sqrt(n) / 2 points in a bucket. Smaller ones take too long to choose.
    rng : Generator

    Attributes
    ----------
    entries : integer array of shape (L * 2**n_bits, bucket size)
        Row ``t * 2**n_bits + key`` is a bucket of table t. The few spare places hold n.
    """

    def __init__(
        self, points: Array, n_tables: int, n_bits: int | None, rng: np.random.Generator
    ) -> None:
        n, d = points.shape
        self.n_tables = check_count(n_tables, "n_tables", high=MOST_TABLES)
        require_memory((self.n_tables, 16 * n), points, "The set of tables", "Lower n_tables.")
        n_bits = round(math.log2(n) / 2) + (n > 16) if n_bits is None else n_bits
        why = f"{n} point(s) cannot fill more buckets"
        self.n_bits = check_count(n_bits, "n_bits", 0, n.bit_length() - 1, why)
        self.n_buckets = 2**self.n_bits
        self.bucket_size = math.ceil(n / self.n_buckets)
        normals = _draw_normals(self.n_bits, self.n_tables, min(d, self.n_bits), rng)
        self._normals = to_backend(normals, points, points.dtype)
        self._levels, self.entries = self._halve_repeatedly(points)

    def probe(self, queries: Array, n_probes: int) -> Array:
        """The rows of `entries` that each query should read, of shape (m, L * n_probes).

        The chance that a neighbour lies across a hyperplane falls with the square of the query's
        margin. So the likeliest buckets have the least sum of squared margins to cross.
        """
        xp, m = namespace(queries), len(queries)
        costs = xp.zeros((self.n_tables, 1, m), dtype=queries.dtype)
        for normals, levels in zip(self._normals, self._levels, strict=True):
            margins = _heights(queries, normals)[:, None] - levels[:, :, None]
            to_lower, to_upper = xp.maximum(margins, 0) ** 2, xp.minimum(margins, 0) ** 2
            costs = xp.concatenate([costs + to_lower, costs + to_upper], axis=1)
        keys = smallest(xp.ascontiguousarray(costs.transpose(2, 0, 1)), n_probes)
        return (keys + self.n_buckets * xp.arange(self.n_tables)[:, None]).reshape(m, -1)

    def _halve_repeatedly(self, points: Array) -> tuple[list[Array], Array]:
        """Each bit's hyperplane levels, of shape (L, keys so far), and the buckets at the end."""
        xp, n = namespace(points), len(points)
        # So that every half is whole, the first few points are hashed again, as n, n + 1, ...
        members = xp.tile(xp.arange(self.n_buckets * self.bucket_size), (self.n_tables, 1, 1))
        tables, levels = xp.arange(self.n_tables)[:, None, None], []
        for normals in self._normals:
            heights = _heights(points, normals)[tables, members % n]
            # Those points tie with themselves, and only a stable sort is the same on every machine.
            order, half = xp.argsort(heights, axis=2, kind="stable"), members.shape[2] // 2
            middle = xp.take_along_axis(heights, order[:, :, half - 1 : half + 1], axis=2)
            levels.append(middle.mean(axis=2))
            members = xp.take_along_axis(members, order, axis=2)
            members = xp.concatenate([members[:, :, :half], members[:, :, half:]], axis=1)
        return levels, xp.minimum(members, n).reshape(-1, self.bucket_size)


def smallest(values: Array, count: int) -> Array:
    """The positions of the `count` smallest values along the last axis, in no particular order."""
    return namespace(values).argpartition(values, count - 1, axis=-1)[..., :count]


def _heights(points: Array, normals: Array) -> Array:
    """How far each point lies along each table's normal, of shape (L, number of points)."""
    return normals @ points[:, : normals.shape[1]].T


def _draw_normals(n_bits: int, n_tables: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Random unit vectors, of shape (n_bits, n_tables, width).

    Those of a table are perpendicular, as far as the width allows, so that no bit repeats another.
    """
    n_frames = math.ceil(n_bits / max(width, 1))
    frames = np.linalg.qr(rng.standard_normal((n_tables, n_frames, width, width)))[0]
    return frames.reshape(n_tables, n_frames * width, width)[:, :n_bits].transpose(1, 0, 2).copy()
