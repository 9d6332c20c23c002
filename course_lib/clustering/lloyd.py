"""k-means: choose the starts, run Lloyd's algorithm from each, and keep the best."""

import warnings
from functools import reduce
from typing import Any

import numpy as np

from course_lib.clustering.centers import nearest_center
from course_lib.clustering.descent import Clustering, run_starts
from course_lib.clustering.scores import Points, measured
from course_lib.clustering.seeding import draw_seeds
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import spread_sample
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.threads import own_threads
from course_lib.core.validation import (
    Seed,
    as_generator,
    as_points,
    check_choice,
    check_count,
    check_number,
)

# Costs closer than this share of their size may differ only by rounding.
SAME_COST = {"float32": 1e-5, "float64": 1e-7}


@own_threads()
def kmeans(
    X: Any,
    k: int,
    *,
    init: Any = "k-means++",
    n_init: int = 10,
    max_iter: int = 300,
    tol: float = 0.0,
    random_state: Seed = None,
) -> Clustering:
    r"""Look for k centres with a low cost :math:`\sum_i \min_j \|x_i - c_j\|^2`.

    Lloyd's steps repeat until no point changes cluster. That is a local optimum, so we keep the
    best of several starts. A step takes at most O(n k d) time. Unlike in `lloyd_step`, a centre
    left with no point jumps to the point that is farthest from its own centre.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
    init : {"k-means++", "random"} or array of shape (k, d)
        Greedy `kmeans_plus_plus`, k rows drawn uniformly, or the first centres themselves.
    n_init : int
        The number of starts. Given centres are run once.
    max_iter : int
        The most steps from one start.
    tol : float
        Also stop once the squared moves of the centres sum to at most `tol` times the mean
        variance of the columns.
    random_state : int, Generator or None

    Returns
    -------
    centers : array of shape (k, d)
    labels : integer array of shape (n,)
        The nearest of `centers` to each point.
    costs : list of float
        The cost of the first centres, and after each step. The attribute ``cost`` is the last.
        The earlier ones are worked back from it, and lose their digits if the clusters lie more
        than a million times their width apart.

    Warns
    -----
    UserWarning
        If a cluster ends empty, as it must when `X` has fewer than k distinct rows.
    """
    X = as_points(X, scan=False)
    k = check_count(k, "k", high=len(X), why="the number of points")
    n_init, max_iter = check_count(n_init, "n_init"), check_count(max_iter, "max_iter")
    tol, rng = check_number(tol, "tol", closed=True), as_generator(random_state)
    points, origin = _near_origin(measured(X))
    if not isinstance(init, str):
        given = as_points(to_backend(as_points(init, "init"), X, X.dtype), "init", like=X)
        if len(given) != k:
            raise ValueError(f"init has {len(given)} centres (rows), but k is {k}.")
        starts = given[None] - origin
    elif check_choice(init, "init", ("k-means++", "random")) == "random":
        draws = np.array([rng.choice(len(X), k, replace=False) for _ in range(n_init)])
        starts = points.exact[to_backend(draws, X)]
    else:
        starts = points.exact[draw_seeds(points, k, n_init, True, rng)]
    runs = run_starts(points, starts, max_iter, tol)
    # Starts often find the same clusters in another order. Rounding must not choose among those.
    gain = 1 - SAME_COST[X.dtype.name]
    best = reduce(lambda best, run: run if run.cost < gain * best.cost else best, runs)
    best = best._replace(centers=best.centers + origin)
    if points.exact is not X:
        # Moving back has rounded the centres, which can tip a point that lay between two.
        best = best._replace(labels=nearest_center(X, best.centers))
    if (found := int((namespace(X).bincount(best.labels) > 0).sum())) < k:
        warnings.warn(
            f"Only {found} of the {k} clusters have points. X has fewer than {k} distinct rows, "
            "or max_iter is too small.",
            stacklevel=2,
        )
    return best


def _near_origin(points: Points) -> tuple[Points, Array]:
    """The points less an origin. A large offset would drown their sums. A small one may stay."""
    X = points.exact
    sample = spread_sample(X, 256)
    mean = column_means(sample)
    if float(squared_norms(mean)) <= 0.9 * float(squared_norms(sample).mean()):
        return points, namespace(X).zeros_like(mean)
    X = X - mean
    return Points(X, squared_norms(X), X, X.dtype), mean
