"""The sieve for a single query, which has no lists to keep.

One query does little arithmetic with each number that it reads. Its time goes on reading memory and
on calling NumPy, so this search reads the shortest form of the points that it can, in few calls.
"""

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import squared_norms
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.sieve import SKETCHES_TRIED, kth_smallest_or_more, radii_from_cuts

# Short sketches propose this many points for each one that long sketches go on to choose.
PROPOSED_FOR_EACH = 4


def candidates_by_points(screen: Screen, q: Array, k: int) -> Array:
    """The rows that whole points cannot rule out from the k nearest to `q`."""
    query = screen.convert(q)
    scores = screen.points.rows @ query.factors()
    radius = radii_from_cuts(query, namespace(q).partition(scores, k - 1)[k - 1], screen.X)
    return (scores <= query.highest_scores(radius)).nonzero()[0]


def candidates_by_sketches(short: Screen, long: Screen, q: Array, k: int) -> Array:
    """The same by sketches: all the `short` ones are read, and only a few of the `long` ones."""
    rough, fine = short.convert(q), long.convert(q)
    scores, factors = short.points.rows @ rough.factors(), fine.factors()
    n_proposed = min(PROPOSED_FOR_EACH * SKETCHES_TRIED * k, len(scores))
    rows = (scores <= kth_smallest_or_more(scores[:, None], n_proposed)).nonzero()[0]
    best = rows[(long.points.take(rows).rows @ factors).argsort()[: SKETCHES_TRIED * k]]
    radius = np.sort(measure(long.X, best, q))[k - 1].astype(scores.dtype)
    rows = (scores <= rough.highest_scores(radius)).nonzero()[0]
    return rows[long.points.take(rows).rows @ factors <= fine.highest_scores(radius)]


def measure(X: Array, rows: Array, q: Array) -> Array:
    """The squared distance from `q` to each of those `rows` of `X`."""
    return squared_norms(X.take(rows, axis=0) - q)
