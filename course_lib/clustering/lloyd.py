"""k-means: the steps of `lloyd_step`, without the work that cannot change their result.

After the first few steps hardly any point changes cluster. So we measure only the points that
might (Hamerly, 2010), and update the clusters' sums only for the points that did.
"""

import warnings
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.centers import (
    changes_in_totals,
    cluster_means,
    cluster_totals,
    nearest_center,
    point_costs,
)
from course_lib.clustering.nearest import Points, assign, measured, screened_in_float32
from course_lib.clustering.seeding import draw_seeds
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import spread_sample
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.progress import progress
from course_lib.core.sums import sum_by_index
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


class Clustering(NamedTuple):
    """The result of `kmeans`."""

    centers: Array
    labels: Array
    costs: list[float]

    @property
    def cost(self) -> float:
        """The final cost, which scikit-learn calls inertia."""
        return self.costs[-1]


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
    points = screened_in_float32(points, copy=True)
    if isinstance(init, str):
        check_choice(init, "init", ("k-means++", "random"))
        starts = (_draw(points, k, init, rng) for _ in progress(range(n_init), "Starts"))
    else:
        starts = (centers - origin for centers in [_given_centers(init, X, k)])
    runs = (_descend(points, centers, max_iter, tol) for centers in starts)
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


def _draw(points: Points, k: int, init: str, rng: np.random.Generator) -> Array:
    X = points.exact
    if init == "random":
        return X[to_backend(rng.choice(len(X), k, replace=False), X)]
    return X[draw_seeds(X, points.norms, k, True, rng)]


def _given_centers(init: Any, X: Array, k: int) -> Array:
    centers = as_points(to_backend(as_points(init, "init"), X, X.dtype), "init", like=X)
    if len(centers) != k:
        raise ValueError(f"init has {len(centers)} centres (rows), but {k} clusters are asked for.")
    return centers


def _descend(points: Points, centers: Array, max_iter: int, tol: float) -> Clustering:
    """Lloyd's algorithm from one start."""
    X, norms, k = points.exact, points.norms, len(centers)
    xp, total = namespace(X), float(norms.sum(dtype=np.float64))
    labels, margins = assign(points, centers)
    sums, sizes = cluster_totals(X, labels, k)
    variance = (total - float(squared_norms(sums.sum(axis=0))) / len(X)) / X.size
    savings = []
    for _ in progress(range(max_iter), "k-means"):
        previous, centers = centers, _next_centers(X, labels, sums, sizes, centers)
        moves = squared_norms(centers - previous)
        savings.append(sizes @ moves)
        moved, old, new = _reassign(points, centers, xp.sqrt(moves), labels, margins)
        if len(moved) == 0:
            break
        gained, joined = changes_in_totals(X, moved, old, new, k)
        savings[-1] += _explained(centers, gained, joined)
        if float(norms.take(moved).sum()) > total / 4:
            # Taking away that much, such as one huge outlier, would leave mostly rounding error.
            sums, sizes = cluster_totals(X, labels, k)
        else:
            sums, sizes = sums + gained, sizes + joined
        if tol and float(moves.sum()) <= tol * variance:
            break
    cost = total - _explained(centers, sums, sizes)
    if float(cost) < total / 16:
        # That subtraction has cancelled too many digits.
        cost = point_costs(X, centers, labels).sum()
    # Each earlier cost is higher by what the later steps saved.
    backward = xp.cumsum(xp.maximum(xp.stack([cost, *savings[::-1]]), 0))
    return Clustering(centers, labels, backward.tolist()[::-1])


def _next_centers(X: Array, labels: Array, sums: Array, sizes: Array, centers: Array) -> Array:
    if bool(sizes.all()):
        return (sums / sizes[:, None]).astype(X.dtype, copy=False)
    centers = cluster_means(sums, sizes, centers)
    _reseed_empty(X, centers, labels, sizes)
    return centers


def _reassign(
    points: Points, centers: Array, moves: Array, labels: Array, margins: Array
) -> tuple[Array, Array, Array]:
    """Update `labels` and `margins`. Returns the points that moved, their old and new labels.

    By the triangle inequality, a margin shrinks by at most the move of the point's own centre plus
    the largest move of any. While it stays positive, the point cannot have changed cluster.
    """
    margins -= (moves + moves.max()).take(labels)
    unsure = (margins <= 0).nonzero()[0]
    nearest, margins[unsure] = assign(points, centers, unsure)
    changed = (nearest != labels.take(unsure)).nonzero()[0]
    moved = unsure[changed]
    old, new = labels[moved], nearest[changed]
    labels[moved] = new
    return moved, old, new


def _explained(centers: Array, sums: Array, sizes: Array) -> Array:
    """How much less the points cost with these centres than with the origin, from their totals.

    It is the sum of ``|x|² - |x - c|² = c·(2x - c)``. Given changes in the totals, it is what the
    points saved by changing cluster.
    """
    return namespace(sums).vdot(centers, 2 * sums - sizes[:, None] * centers)


def _reseed_empty(X: Array, centers: Array, labels: Array, sizes: Array) -> None:
    """Move the centre of each empty cluster in turn onto the point that costs the most."""
    xp = namespace(X)
    # Copies of one point cannot be split. Their mean is rounded, so compare with a member instead.
    member = xp.zeros(len(centers), dtype=np.int64)
    member[labels] = xp.arange(len(X))
    varied = sum_by_index(labels, point_costs(X, X[member], labels), len(centers)) > 0
    costs = point_costs(X, centers, labels) * varied[labels]
    for empty in xp.flatnonzero(sizes == 0):
        if not bool(costs.any()):
            return
        centers[empty] = X[costs.argmax()]
        costs = xp.minimum(costs, point_costs(X, centers, xp.zeros_like(labels) + empty))
