r"""Two lower bounds that spare an exact search most of its work, when the data has structure.

Both say that a projection never lengthens a vector. `Leaves` projects on the line from a group of
queries to a group of points, and rules out distant regions. `Sketcher` projects on the principal
components, and rules out most of the rest at a fraction of the width. Neither changes the answer.
Exact search uses them on the CPU alone: a GPU compares every pair sooner than it could choose.
"""

import math

import numpy as np

from course_lib.core.backend import Array
from course_lib.core.blocks import spread_sample
from course_lib.core.distances import squared_norms
from course_lib.neighbors.estimates import Lifted

LEAF_SIZE = 192
ROWS_FOR_A_SPLIT = 64


class Sketcher:
    r"""Shortens x to :math:`(s, \rho)`: its principal coordinates, and the length of the rest.

    By Cauchy-Schwarz :math:`q^\top x \le s_q^\top s_x + \rho_q\rho_x`, so sketches are never
    further apart than their points. That holds for any orthonormal basis, however rough.
    """

    def __init__(self, sample: Lifted, width: int) -> None:
        self.basis = _rough_components(sample.coordinates, width).astype(sample.rows.dtype)

    def __call__(self, points: Lifted) -> Lifted:
        width, norms = self.basis.shape[1], points.squared_norms
        # Each of the coordinates brings a rounding error of its own.
        gamma = points.gamma * (1 + math.sqrt(width) / 2)
        rows = np.empty((*norms.shape, width + 2), dtype=norms.dtype)
        rows[..., :width] = principal = points.coordinates @ self.basis
        # Rounding may overstate rho, which only loosens the bound, but must not understate it.
        rest = (1 + gamma / 2) * norms - squared_norms(principal)
        rows[..., width], rows[..., -1] = np.sqrt(np.maximum(rest, 0)), norms
        return Lifted(rows, gamma)

    def missed_share(self, points: Lifted) -> float:
        """The share of a typical point's squared length that its principal coordinates miss."""
        kept, norms = squared_norms(points.coordinates @ self.basis), points.squared_norms
        return float(np.median(norms - kept)) / (float(np.median(norms)) or 1.0)


def _rough_components(sample: Array, width: int) -> Array:
    """Up to `width` orthonormal columns in float64, which nearly span the principal components.

    They come from one step of the power method, started from some of the sample's own rows.
    """
    sample = sample - sample.mean(axis=0)
    sample /= float(np.abs(sample).max()) or 1.0
    start = sample[:: max(len(sample) // width, 1)][:width]
    return np.linalg.qr((sample.T @ (sample @ start.T)).astype(float))[0]


def principal_part(sketches: Lifted) -> Array:
    """The coordinates s of each sketch, without the length of the rest."""
    return np.ascontiguousarray(sketches.coordinates[:, :-1])


def nearby_groups(X: Array) -> list[Array]:
    """Halve the rows across their widest direction until no group has more than `LEAF_SIZE`."""
    groups, pending = [], [np.arange(len(X))]
    while pending:
        group = pending.pop()
        if len(group) <= LEAF_SIZE:
            groups.append(group)
            continue
        points = X.take(group, axis=0)
        half = len(group) // 2
        order = np.argpartition(points @ _wide_direction(points), half)
        pending += [group[order[:half]], group[order[half:]]]
    return groups


def _wide_direction(points: Array) -> Array:
    """A few steps of the power method, from the outermost point. Any direction would be right."""
    sample = spread_sample(points, ROWS_FOR_A_SPLIT).astype(float)
    sample -= sample.mean(axis=0)
    direction = sample[squared_norms(sample).argmax()]
    for _ in range(4):
        direction = _unit(_unit(sample @ _unit(direction)) @ sample)
    return direction.astype(points.dtype)


def _unit(vector: Array) -> Array:
    return vector / (math.sqrt(vector @ vector) or 1.0)


class Leaves:
    r"""The points in small groups, each with its centre b, judged by their principal coordinates.

    For queries around a, let w = b - a. A point x within r of a query q has
    :math:`w^\top x \le w^\top q + \|w\|\,r`, so a point of the leaf that lies further along w
    than every query can reach is no one's neighbour.

    Attributes
    ----------
    groups : list of arrays
        The row numbers in each leaf.
    members : array
        The same numbers, leaf after leaf. A point's *position* is its place in this array.
    """

    def __init__(self, sketches: Lifted) -> None:
        coordinates = principal_part(sketches)
        self.groups = nearby_groups(coordinates)
        self.members = np.concatenate(self.groups)
        self._sizes = np.array([len(group) for group in self.groups])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._columns = coordinates.take(self.members, axis=0).T.copy()
        sums = np.add.reduceat(self._columns, self._starts, axis=1)
        self._centers = np.ascontiguousarray(sums.T / self._sizes[:, None], dtype=sums.dtype)
        own_centers = np.repeat(self._centers.T, self._sizes, axis=1)
        self._along_own_center = (self._columns * own_centers).sum(axis=0)

    def nearest(self, queries: Lifted, count: int) -> Array:
        """The positions of `count` points or more, if there are that many, from nearby leaves."""
        order = np.argsort(squared_norms(self._centers - principal_part(queries).mean(axis=0)))
        chosen = order[: np.searchsorted(np.cumsum(self._sizes[order]), count) + 1]
        sizes = self._sizes[chosen]
        skipped = self._starts[chosen] - (np.cumsum(sizes) - sizes)
        return np.arange(sizes.sum()) + np.repeat(skipped, sizes)

    def reachable(self, queries: Lifted, squared_radii: Array) -> Array:
        """For each position, False if its point is surely outside the radius of every query."""
        Q = principal_part(queries)
        center = Q.mean(axis=0)
        lines = self._centers - center
        radii = np.sqrt(queries.widen(squared_radii))
        lengths = np.sqrt(squared_norms(lines))
        reach = (np.column_stack([Q, radii]) @ np.column_stack([lines, lengths]).T).max(axis=0)
        # The products round in proportion to (|q| + |x|) (|a| + |b|), and |b| <= |a| + |w|.
        size = (2 * np.sqrt(queries.squared_norms) + radii).max()
        reach += queries.gamma / 2 * size * (2 * np.linalg.norm(center) + lengths)
        return self._along_own_center - center @ self._columns <= np.repeat(reach, self._sizes)
