"""The candidates of a single query.

One query does little arithmetic with each number that it reads. Its time goes on reading memory and
on calling NumPy, so these searches read as little of each point as they can, in few calls.
"""

from itertools import pairwise

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import squared_norms
from course_lib.neighbors.estimates import FLOAT32, lift, with_allowance
from course_lib.neighbors.screens import Screen, rough_components

# The coordinates read by the end of each stage. With the norm, its width is a multiple of 64.
STAGES = (63, 190, 381)
# The radius comes from the best-looking points in this share of the data, a few for each neighbour.
FIRST_LOOK, MEASURED_PER_NEIGHBOR = 1 / 8, 3


def measure(X: Array, rows: Array, q: Array) -> Array:
    """The squared distance from `q` to each of those `rows` of `X`."""
    differences = X.take(rows, axis=0).astype(np.promote_types(X.dtype, q.dtype), copy=False)
    differences -= q
    return squared_norms(differences)


def candidates_by_points(screen: Screen, q: Array, k: int) -> Array:
    """The rows that whole points cannot rule out from the k nearest to `q`."""
    query = screen.queries(q)
    scores = query.scores(screen.points)
    _, limit = query.cut_at(namespace(q).partition(scores, k - 1)[k - 1], screen.X)
    return (scores <= limit).nonzero()[0]


class Cascade:
    """Sketches of `X` that are read in stages, a few coordinates at a time.

    A squared distance is a sum over the coordinates, so each stage raises the lower bound, and only
    the points that are still within the radius go on to the next. The points are sorted by their
    first coordinate, so those that it does not rule out form one run.
    """

    def __init__(self, X: Array, center: Array) -> None:
        basis = rough_components(X, min(STAGES[-1], X.shape[1] // 2), effort=3)
        self._screen = Screen(X, center, FLOAT32, basis)
        sketches, width = self._screen.points, basis.shape[1]
        del self._screen.points  # The stages take their place.
        self._rows = np.argsort(sketches[:, 0])
        self._leading = sketches[self._rows, 0]
        self._spans = list(pairwise([0, *(end for end in STAGES if end < width), width]))
        self._stages = [lift(sketches[self._rows, a : b + 1]) for a, b in self._spans]

    def candidates(self, q: Array, k: int) -> Array:
        """The rows that no stage can rule out from the k nearest to `q`."""
        query = self._screen.queries(q)
        s, one = query.coordinates, query.factors[-1:]
        factors = [np.concatenate([query.factors[a:b], one]) for a, b in self._spans]
        limit = query.widen(self._squared_radius(q, k, s[0], factors[0]))
        start = self._leading.searchsorted(s[0] - np.sqrt(limit))
        stop = self._leading.searchsorted(s[0] + np.sqrt(limit), "right")
        limits = [limit - s[:b] @ s[:b] for _, b in self._spans]
        scores = self._stages[0][start:stop] @ factors[0]
        kept = (scores <= limits[0]).nonzero()[0]
        places = start + kept
        for stage in range(1, len(self._stages)):
            scores = scores[kept] + self._stages[stage].take(places, axis=0) @ factors[stage]
            kept = (scores <= limits[stage]).nonzero()[0]
            places = places[kept]
        return np.sort(self._rows[places])

    def _squared_radius(self, q: Array, k: int, leading: float, factors: Array) -> Array:
        """A radius that holds k points, chosen from those whose first coordinate is like q's."""
        X, count = self._screen.X, min(MEASURED_PER_NEIGHBOR * k, len(self._rows))
        reach, middle = count + int(FIRST_LOOK / 2 * len(X)), self._leading.searchsorted(leading)
        near = slice(max(middle - reach, 0), middle + reach)
        best = self._rows[near][(self._stages[0][near] @ factors).argpartition(count - 1)[:count]]
        return with_allowance(np.sort(measure(X, best, q))[k - 1].astype(FLOAT32), X)
