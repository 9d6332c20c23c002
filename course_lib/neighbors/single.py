"""The sieve for a single query, which has no lists to keep.

One query does little arithmetic with each number that it reads. Its time goes on reading memory and
on calling NumPy, so this search reads the shortest form of the points that it can, in few calls.
"""

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import squared_norms
from course_lib.neighbors.estimates import with_allowance
from course_lib.neighbors.screens import Screen
from course_lib.neighbors.sieve import kth_smallest_or_more

# The first radius comes from this many points for each neighbour: short sketches propose the first
# number, and long ones choose the second from among them.
PROPOSED, CHOSEN = 8, 2


def candidates_by_points(screen: Screen, q: Array, k: int) -> Array:
    """The rows that whole points cannot rule out from the k nearest to `q`."""
    query = screen.convert(q)
    scores = screen.points.scores(query.factors())
    cut = namespace(q).partition(scores, k - 1)[k - 1]
    radius = with_allowance(query.squared_radii(cut), screen.X)
    return (scores <= query.highest_scores(radius)).nonzero()[0]


def candidates_by_sketches(short: Screen, long: Screen, q: Array, k: int) -> Array:
    """The same by sketches: all the `short` ones are read, and only a few of the `long` ones."""
    rough, fine = short.convert(q), long.convert(q)
    scores, factors = short.points.scores(rough.factors()), fine.factors()
    n_proposed = min(PROPOSED * k, len(scores))
    rows = (scores <= kth_smallest_or_more(scores[:, None], n_proposed)).nonzero()[0]
    best = rows[long.points.take(rows).scores(factors).argsort()[: CHOSEN * k]]
    radius = with_allowance(np.sort(measure(long.X, best, q))[k - 1].astype(scores.dtype), long.X)
    rows = (scores <= rough.highest_scores(radius)).nonzero()[0]
    return rows[long.points.take(rows).scores(factors) <= fine.highest_scores(radius)]


def measure(X: Array, rows: Array, q: Array) -> Array:
    """The squared distance from `q` to each of those `rows` of `X`."""
    return squared_norms(X.take(rows, axis=0) - q)
