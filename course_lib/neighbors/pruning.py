r"""Two lower bounds that spare an exact search most of its work, when the data has structure.

Both say that a projection never lengthens a vector. `Leaves` projects on the line from a group of
queries to a group of points, and rules out distant regions. `Sketcher` projects on the principal
components, and rules out most of the rest at a fraction of the width. Neither changes the answer.
Exact search uses them on the CPU alone: a GPU compares every pair sooner than it could choose.
"""

import math

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import spread_sample
from course_lib.core.distances import squared_norms
from course_lib.neighbors.estimates import Lifted, gamma_of

LEAF_SIZE = 192
ROWS_FOR_A_SPLIT = 64


def sketch(points: Lifted, basis: Array, slack: float = 0.0) -> Array:
    r"""Rows :math:`(s, \rho, \|x\|^2)`: coordinates in `basis`, and the length of the rest.

    The columns of `basis` are orthonormal. The share `slack` of each squared norm is added to
    :math:`\rho^2`.
    """
    xp, width, norms = namespace(basis), basis.shape[1], points.squared_norms
    rows = xp.empty((*norms.shape, width + 2), dtype=norms.dtype)
    rows[..., :width] = principal = points.coordinates @ basis
    rest = (1 + slack) * norms - squared_norms(principal)
    rows[..., width], rows[..., -1] = xp.sqrt(xp.maximum(rest, 0)), norms
    return rows


class Sketcher:
    r"""Shortens x to its `sketch` :math:`(s, \rho)` in the principal components of a sample.

    By Cauchy-Schwarz :math:`q^\top x \le s_q^\top s_x + \rho_q\rho_x`, so sketches are never
    further apart than their points. That holds for any orthonormal basis, however rough.
    """

    def __init__(self, sample: Lifted, width: int) -> None:
        self.basis = _rough_components(sample.coordinates, width).astype(sample.rows.dtype)

    def __call__(self, points: Lifted) -> Lifted:
        d, width = self.basis.shape
        # Each of the coordinates brings a rounding error of its own.
        gamma = gamma_of(d, points.rows.dtype) * (1 + math.sqrt(width) / 2)
        # Rounding may overstate rho, which only loosens the bound, but must not understate it.
        return Lifted(sketch(points, self.basis, slack=gamma / 2), gamma)

    def share_not_ruled_out(self, sample: Lifted, n_queries: int) -> float:
        """How much of `sample` the sketches would leave, in a search for a row's nearest other."""
        sketches, queries = self(sample), slice(None, None, math.ceil(len(sample.rows) / n_queries))
        nearest = np.partition(sample.take(queries).factors() @ sample.rows.T, 1)[:, 1:2]
        return float((sketches.take(queries).factors() @ sketches.rows.T <= nearest).mean())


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
        # One point a column, since NumPy is fastest along a long last axis.
        self._points = coordinates.take(self.members, axis=0).T.copy()
        sums = np.add.reduceat(self._points, self._starts, axis=1)
        self._centers = (sums / self._sizes).astype(sums.dtype)
        own_centers = np.repeat(self._centers, self._sizes, axis=1)
        self._along_own_center = (self._points * own_centers).sum(axis=0)
        self._radii = np.maximum.reduceat(_lengths(self._points - own_centers), self._starts)

    def nearest(self, queries: Lifted, count: int) -> Array:
        """The leaves nearest to the queries: enough to hold `count` points, or else all."""
        order = np.argsort(_lengths(self._centers - principal_part(queries).mean(axis=0)[:, None]))
        return order[: np.searchsorted(np.cumsum(self._sizes[order]), count) + 1]

    def positions(self, leaves: Array) -> Array:
        sizes = self._sizes[leaves]
        skipped = self._starts[leaves] - (np.cumsum(sizes) - sizes)
        return np.arange(sizes.sum()) + np.repeat(skipped, sizes)

    def in_reach(self, queries: Lifted, squared_radii: Array, done: Array) -> Array:
        """The positions, outside the leaves `done`, that may lie within some query's radius."""
        Q, radii = principal_part(queries), np.sqrt(queries.widen(squared_radii))
        center = Q.mean(axis=0)
        lines = self._centers - center[:, None]
        lengths = _lengths(lines)
        # In few dimensions most leaves lie wholly outside a ball that holds every query's reach.
        ball = (np.sqrt(squared_norms(Q - center)) + radii).max()
        is_near = lengths <= (1 + queries.gamma) * (ball + self._radii)
        is_near[done] = False
        if len(near := np.flatnonzero(is_near)) == 0:
            return near
        leaves = slice(near[0], near[-1] + 1)
        points = slice(self._starts[near[0]], self._starts[near[-1]] + self._sizes[near[-1]])
        reach = (np.column_stack([Q, radii]) @ np.vstack([lines, lengths])[:, leaves]).max(axis=0)
        # The products round in proportion to (|q| + |x|) (|a| + |b|), and |b| <= |a| + |w|.
        size = (2 * np.sqrt(queries.squared_norms) + radii).max()
        reach += queries.gamma / 2 * size * (2 * np.linalg.norm(center) + lengths[leaves])
        reach[~is_near[leaves]] = -np.inf
        along = self._along_own_center[points] - center @ self._points[:, points]
        return points.start + np.flatnonzero(along <= np.repeat(reach, self._sizes[leaves]))


def _lengths(columns: Array) -> Array:
    return np.sqrt((columns * columns).sum(axis=0))
