"""Lloyd's algorithm: the steps of `lloyd_step`, without the work that cannot change their result.

After the first few steps hardly any point changes cluster. So we update the clusters' sums only
for the points that did, and on large data we measure only those that might. On small data the time
goes on calling NumPy, so the starts take their steps together, as the first axis of every array.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from course_lib.clustering.centers import cluster_means, cluster_totals, point_costs, totals_gained
from course_lib.clustering.margins import assign_unsure, margins_pay
from course_lib.clustering.nearest import assign
from course_lib.clustering.scores import Points, screened_in_float32, with_working_copy
from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import row_dots, squared_norms
from course_lib.core.progress import progress
from course_lib.core.sums import sum_by_index


class Clustering(NamedTuple):
    """The result of `kmeans`."""

    centers: Array
    labels: Array
    costs: list[float]

    @property
    def cost(self) -> float:
        """The final cost, which scikit-learn calls inertia."""
        return self.costs[-1]


def run_starts(points: Points, starts: Array, max_iter: int, tol: float) -> Iterator[Clustering]:
    """Lloyd's algorithm from each of the `starts`, an array of shape (starts, k, d)."""
    X, (n_starts, k, d) = points.exact, starts.shape
    # A start adds its labels, its centres, and their scores for a few hundred points.
    groups = row_blocks(n_starts, 2 * len(X) + k * (d + 256), X)
    points = screened_in_float32(points, starts)
    if by_margins := margins_pay(X, groups[0].stop, k):
        groups = [slice(start, start + 1) for start in range(n_starts)]
        # Float32 points need no converting, and with few centres they need no ones.
        if X.dtype != np.float32 or k > d:
            points = with_working_copy(points, order="C")
    elif not on_gpu(X):
        # No rows will be picked out, so the copy can lie by columns, which multiplies faster.
        points = with_working_copy(points, order="F")
    for group in progress(groups, "Starts"):
        yield from _descend(Runs(points, starts[group], by_margins), max_iter, tol)


class Runs:
    """Starts that take their steps together. Each has an entry along the first axis of every array.

    Only a start that runs alone can go `by_margins`.
    """

    def __init__(self, points: Points, centers: Array, by_margins: bool) -> None:
        self.points, self.centers, self.k = points, centers, centers.shape[1]
        self.labels = assign(points, centers)
        self.sums, self.sizes = cluster_totals(points.exact, self.labels, self.k)
        self.margins = np.zeros(len(points.exact), points.precision) if by_margins else None
        # How much each step lowered the cost, the latest first.
        self.savings = namespace(centers).empty((len(centers), 0))
        self.total = float(points.norms.sum(dtype=np.float64))
        self.longest = float(points.norms.max())

    def move_centers(self) -> Array:
        """Move each centre to the mean of its points. Returns the squared length of each move."""
        X, previous = self.points.exact, self.centers
        if bool(self.sizes.all()):
            self.centers = (self.sums / self.sizes[..., None]).astype(X.dtype, copy=False)
        else:
            self.centers = cluster_means(self.sums, self.sizes, previous)
            for i in map(int, (self.sizes == 0).any(axis=1).nonzero()[0]):
                _reseed_empty(X, self.centers[i], self.labels[i].astype(np.int64), self.sizes[i])
        return squared_norms(self.centers - previous)

    def move_points(self, moves: Array) -> Array:
        """Give each point to its nearest centre. Returns whether each start has changed."""
        X, old = self.points.exact, self.labels
        if self.margins is None:
            self.labels = assign(self.points, self.centers)
        else:
            self.labels = assign_unsure(self.points, self.centers, moves**0.5, old, self.margins)
        changed = self.labels != old
        moved = changed.any(axis=0).nonzero()[0]
        gained, joined = totals_gained(X, old, self.labels, moved, self.k)
        # The cost fell as the centres moved to the means, and again as the points changed cluster.
        saved = row_dots(self.sizes, moves) + _explained(self.centers, gained, joined)
        self.savings = namespace(X).concatenate([saved[:, None], self.savings], axis=1)
        if self._are_heavy(moved):
            self.sums, self.sizes = cluster_totals(X, self.labels, self.k)
        else:
            self.sums, self.sizes = self.sums + gained, self.sizes + joined
        return changed.any(axis=1)

    def _are_heavy(self, rows: Array) -> bool:
        """Whether taking these rows from a sum, such as a huge outlier, may leave only rounding."""
        limit = self.total / 4
        return len(rows) * self.longest > limit and float(self.points.norms[rows].sum()) > limit

    def results(self, finished: list[int]) -> Iterator[Clustering]:
        """The `finished` starts as they stand. Their costs follow from the totals."""
        X, xp = self.points.exact, namespace(self.centers)
        costs = self.total - _explained(self.centers, self.sums, self.sizes)
        for i in finished:
            centers, labels, cost = self.centers[i], self.labels[i].astype(np.int64), costs[i]
            if float(cost) < self.total / 16:
                # That subtraction has cancelled too many digits.
                cost = point_costs(X, centers, labels).sum()
            # Each earlier cost is higher by what the later steps saved.
            backward = xp.cumsum(xp.maximum(xp.concatenate([cost.reshape(1), self.savings[i]]), 0))
            yield Clustering(centers, labels, backward.tolist()[::-1])

    def keep(self, kept: Array) -> None:
        """Drop the other starts."""
        self.centers, self.labels = self.centers[kept], self.labels[kept]
        self.sums, self.sizes, self.savings = self.sums[kept], self.sizes[kept], self.savings[kept]


def _descend(runs: Runs, max_iter: int, tol: float) -> list[Clustering]:
    """Repeat the two halves of Lloyd's step. Each start leaves as soon as it is done."""
    X = runs.points.exact
    mean = runs.sums[0].sum(axis=0) / len(X)
    variance = (runs.total / len(X) - float(squared_norms(mean))) / X.shape[1]
    running, results = list(range(len(runs.centers))), dict[int, Clustering]()
    for step in progress(range(1, max_iter + 1), "k-means"):
        moves = runs.move_centers()
        going = runs.move_points(moves)
        if tol or step == max_iter:
            going &= (moves.sum(axis=1) > tol * variance) & (step < max_iter)
        if not bool(going.all()):
            finished = [int(i) for i in (~going).nonzero()[0]]
            results.update(zip([running[i] for i in finished], runs.results(finished), strict=True))
            if not (running := [start for start in running if start not in results]):
                break
            runs.keep(going.nonzero()[0])
    return [results[start] for start in sorted(results)]


def _explained(centers: Array, sums: Array, sizes: Array) -> Array:
    """How much less the points cost with these centres than with the origin, from their totals.

    It is the sum of ``|x|² - |x - c|² = c·(2x - c)``. Given changes in the totals, it is what the
    points saved by changing cluster.
    """
    return (centers * (2 * sums - sizes[..., None] * centers)).sum(axis=(1, 2))


def _reseed_empty(X: Array, centers: Array, labels: Array, sizes: Array) -> None:
    """Move the centre of each empty cluster in turn onto the point that costs the most."""
    xp = namespace(X)
    # Copies of one point cannot be split. Their mean is rounded, so compare with a member instead.
    member = xp.zeros(len(centers), dtype=np.int64)
    member[labels] = xp.arange(len(X))
    varied = sum_by_index(labels, point_costs(X, X[member], labels), len(centers)) > 0
    # Put their centre exactly there, or an empty centre on the same spot would take them from it.
    centers[...] = xp.where((~varied & (sizes > 0))[:, None], X[member], centers)
    costs = point_costs(X, centers, labels) * varied[labels]
    for empty in xp.flatnonzero(sizes == 0):
        if not bool(costs.any()):
            return
        centers[empty] = X[costs.argmax()]
        costs = xp.minimum(costs, point_costs(X, centers, xp.zeros_like(labels) + empty))
