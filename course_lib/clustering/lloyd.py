"""k-means: the steps of `lloyd_step`, without the work that cannot change their result.

After the first few steps hardly any point changes cluster. So we update the clusters' sums only
for the points that did, and on large data we measure only those that might. On small data the time
goes on calling NumPy, so the starts take their steps together, as the first axis of every array.
"""

import warnings
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.centers import cluster_means, cluster_totals, nearest_center, point_costs
from course_lib.clustering.margins import assign_unsure, margins_pay
from course_lib.clustering.nearest import Points, assign, measured, screened_in_float32
from course_lib.clustering.seeding import draw_seeds
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import row_blocks, spread_sample
from course_lib.core.distances import column_means, row_dots, squared_norms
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


def run_starts(points: Points, starts: Array, max_iter: int, tol: float) -> Iterator[Clustering]:
    """Lloyd's algorithm from each of the `starts`, an array of shape (starts, k, d)."""
    X, k = points.exact, starts.shape[1]
    skip = margins_pay(X, len(starts), k)
    # Wide float32 points gain nothing from a copy.
    if X.dtype != np.float32 or not skip or k > X.shape[1]:
        points = screened_in_float32(points, starts, copy="C" if skip else "F")
    alone = [slice(start, start + 1) for start in range(len(starts))]
    for group in progress(alone if skip else row_blocks(len(starts), 2 * len(X), X), "Starts"):
        margins = np.zeros(len(X), dtype=points.precision) if skip else None
        finished = _descend(points, starts[group], margins, max_iter, tol)
        yield from (run for _, run in sorted(finished))


def _descend(
    points: Points, centers: Array, margins: Array, max_iter: int, tol: float
) -> Iterator[tuple[int, Clustering]]:
    """Take several starts' steps together. Each leaves when done, with its number and result."""
    X, norms, (starts, k, _) = points.exact, points.norms, centers.shape
    xp, total, longest = namespace(X), float(norms.sum(dtype=np.float64)), float(norms.max())
    labels = assign(points, centers)
    sums, sizes = cluster_totals(X, labels, k)
    variance = (total - float(squared_norms(sums[0].sum(axis=0))) / len(X)) / X.size
    numbers, savings = xp.arange(starts), xp.empty((starts, 0))
    for step in progress(range(max_iter), "k-means"):
        previous, centers = centers, _next_centers(X, labels, sums, sizes, centers)
        moves, old = squared_norms(centers - previous), labels
        if margins is None:
            labels = assign(points, centers)
        else:
            labels = assign_unsure(points, centers, np.sqrt(moves), old, margins)
        moved = (changed := labels != old).any(axis=0).nonzero()[0]
        gained, joined = cluster_totals(X, labels, k, moved, old)
        # The cost fell as the centres moved to the means, and again as the points changed cluster.
        saved = row_dots(sizes, moves) + _explained(centers, gained, joined)
        savings = xp.concatenate([saved[:, None], savings], axis=1)
        if len(moved) * longest > total / 4 and float(norms[moved].sum()) > total / 4:
            # Taking away that much, such as one huge outlier, would leave mostly rounding error.
            sums, sizes = cluster_totals(X, labels, k)
        else:
            sums, sizes = sums + gained, sizes + joined
        going = changed.any(axis=1)
        if tol or step + 1 == max_iter:
            going &= (moves.sum(axis=1) > tol * variance) & (step + 1 < max_iter)
        if not bool(going.all()):
            costs, kept = total - _explained(centers, sums, sizes), going.nonzero()[0]
            for i in map(int, (~going).nonzero()[0]):
                run = _result(X, centers[i], labels[i], costs[i], savings[i], total)
                yield int(numbers[i]), run
            if not len(kept):
                return
            state = numbers, centers, labels, sums, sizes, savings
            numbers, centers, labels, sums, sizes, savings = (array[kept] for array in state)


def _next_centers(X: Array, labels: Array, sums: Array, sizes: Array, centers: Array) -> Array:
    if bool(sizes.all()):
        return (sums / sizes[..., None]).astype(X.dtype, copy=False)
    centers = cluster_means(sums, sizes, centers)
    for i in map(int, (sizes == 0).any(axis=1).nonzero()[0]):
        _reseed_empty(X, centers[i], labels[i].astype(np.int64), sizes[i])
    return centers


def _explained(centers: Array, sums: Array, sizes: Array) -> Array:
    """How much less the points cost with these centres than with the origin, from their totals.

    It is the sum of ``|x|² - |x - c|² = c·(2x - c)``. Given changes in the totals, it is what the
    points saved by changing cluster.
    """
    return (centers * (2 * sums - sizes[..., None] * centers)).sum(axis=(1, 2))


def _result(
    X: Array, centers: Array, labels: Array, cost: Array, savings: Array, total: float
) -> Clustering:
    """`cost` is `total` less what the centres explain. The last step's saving comes first."""
    xp, labels = namespace(X), labels.astype(np.int64)
    if float(cost) < total / 16:
        # That subtraction has cancelled too many digits.
        cost = point_costs(X, centers, labels).sum()
    # Each earlier cost is higher by what the later steps saved.
    backward = xp.cumsum(xp.maximum(xp.concatenate([cost.reshape(1), savings]), 0))
    return Clustering(centers, labels, backward.tolist()[::-1])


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
