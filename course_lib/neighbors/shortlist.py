"""The k nearest of each query's candidates.

They are measured by subtracting coordinates, which cannot cancel as a matrix product does. Those
distances alone decide the answer of a search.
"""

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import pair_squared_distances

# Measuring one pair by subtraction costs about as much as this many pairs in a matrix product.
SUBTRACTION_COST = 40
MOST_SPARE_CANDIDATES = 4096

Lists = tuple[Array, Array]


def most_candidates(n: int, k: int) -> int:
    """More for a query would cost more to measure than all n estimates do, or too much to hold."""
    return 4 * k + min(n // SUBTRACTION_COST, MOST_SPARE_CANDIDATES)


def nearest_of(X: Array, Q: Array, owners: Array, points: Array, k: int) -> Lists:
    """Each query's k least squared distances, and their rows. A tie goes to the earlier row.

    ``X[points[p]]`` is a candidate of ``Q[owners[p]]``. Each query needs k or more, all different.
    """
    xp, n = namespace(X), len(X)
    squared, ranks = xp.unique(pair_squared_distances(Q, X, owners, points), return_inverse=True)
    # One integer key sorts by owner, distance and row much faster than lexsort does.
    keys = (owners * len(squared) + ranks) * n + points
    keys.sort()
    firsts = xp.arange(len(Q)) * (len(squared) * n)
    best = keys[xp.searchsorted(keys, firsts)[:, None] + xp.arange(k)] - firsts[:, None]
    ranks = best // n
    return squared[ranks], best - ranks * n
