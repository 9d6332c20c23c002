"""k-means: the cost, one step, the start, and the whole search."""

import numpy as np
from numpy.random import Generator

from course_lib import clustering
from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close, fork
from course_lib.checks.assignments.hw4_spectral import assignment
from course_lib.checks.mistakes import (
    IGNORED_GENERATOR,
    MEAN_FOR_SUM,
    NOT_EUCLIDEAN,
    NOT_SQUARED,
    SUM_FOR_MEAN,
)
from course_lib.checks.tools import FALSE_ALARM, points
from course_lib.core.distances import squared_distances

kmeans_cost = assignment.exercise("kmeans_cost(X, centers)", points=6)

FARTHEST_CENTER = Mistake("farthest-center", "You took each point's farthest centre.")
EVERY_CENTER = Mistake("every-center", "A point pays for its nearest centre only, not for all.")
NEAREST_POINT = Mistake(
    "nearest-point",
    "You found each centre's nearest point. Take the minimum along the other axis, to find each "
    "point's nearest centre.",
)


def _points_and_centers(rng: Generator, n: int, d: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Every centre wins a point, no point is torn between two, and a step moves every centre."""
    while True:
        X, centers = np.split(points(rng, n + k, d), [n])
        table = squared_distances(X, centers)
        if len(set(table.argmin(axis=1))) == k and np.diff(np.sort(table)).min() > 1e-6:
            return X, centers


def _require_cost(kernel: Kernel, X: np.ndarray, centers: np.ndarray) -> None:
    table, cost = squared_distances(X, centers), clustering.kmeans_cost(X, centers)
    suspects = {
        MEAN_FOR_SUM: cost / len(X),
        NOT_SQUARED: AnyOf(np.sqrt(table.min(axis=1)).sum(), cost**0.5),
        NEAREST_POINT: table.min(axis=0).sum(),
        FARTHEST_CENTER: table.max(axis=1).sum(),
        EVERY_CENTER: table.sum(),
    }
    kernel(X, centers).equals(cost, suspects)


@kmeans_cost.must("charge each point the squared distance to its nearest centre", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_cost(kernel, *_points_and_centers(rng, 5, 2, 3))
    _require_cost(kernel, *_points_and_centers(rng, 9, 4, 2))


@kmeans_cost.must("work with a single centre")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_cost(kernel, *np.split(points(rng, 5, 3), [4]))


lloyd_step = assignment.exercise("lloyd_step(X, centers)", points=10)

RELABELED = Mistake(
    "relabeled", "These labels belong to the new centres. Return those from before the move."
)
NOT_MOVED = Mistake("not-moved", "These are the old centres. Return the ones that you moved.")
MEAN_OF_ENTRIES = Mistake(
    "mean-of-entries", "You averaged over the features too. A mean point has one entry a feature."
)
EMPTY_CLUSTER = Mistake(
    "empty-cluster", "One centre wins no point, so it has no mean. It must stay where it was."
)


def _require_labels(answer: Answer, X: np.ndarray, centers: np.ndarray) -> None:
    labels, step = answer.unpack("new_centers", "labels")[1], clustering.lloyd_step(X, centers)
    got = labels.array(len(X), shapes={NEAREST_POINT: (len(centers),)})
    relabeled = clustering.nearest_center(X, step.centers)
    taxicab = np.abs(X[:, None] - centers).sum(axis=2).argmin(axis=1)
    suspects = {
        FARTHEST_CENTER: lambda: squared_distances(X, centers).argmax(axis=1),
        RELABELED: relabeled,
        NOT_EUCLIDEAN: taxicab,
    }
    # Where two mistakes give the same labels, a later and larger input tells them apart.
    if not (len(X) < 10 and close(got, relabeled) and close(got, taxicab)):
        labels.equals(step.labels, suspects)


@lloyd_step.must("label each point with the nearest of the old centres", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d, k in [(5, 2, 3), (60, 4, 6)]:
        X, centers = _points_and_centers(rng, n, d, k)
        _require_labels(kernel(X, centers), X, centers)


@lloyd_step.must("move each centre to the mean of its points", weight=5)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d, k in [(5, 2, 3), (12, 3, 2)]:
        X, centers = _points_and_centers(rng, n, d, k)
        means, labels = clustering.lloyd_step(X, centers)
        suspects = {
            NOT_MOVED: centers,
            SUM_FOR_MEAN: means * np.bincount(labels)[:, None],
            MEAN_OF_ENTRIES: means.mean(axis=1, keepdims=True).repeat(d, axis=1),
        }
        kernel(X, centers).unpack("new_centers", "labels")[0].equals(means, suspects)


@lloyd_step.must("leave a centre that wins no point where it was", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    X, others = _points_and_centers(rng, 5, 2, 2)
    for place in (1, 2):
        centers = np.insert(others, place, rng.integers(60, 99, 2), axis=0)
        moved, _ = kernel(X, centers, on_error=EMPTY_CLUSTER).unpack("new_centers", "labels")
        expected = clustering.lloyd_step(X, centers).centers
        got = moved.array(3, 2, shapes={EMPTY_CLUSTER: (2, 2)}, finite=False)
        others_right = close(np.delete(got, place, axis=0), np.delete(expected, place, axis=0))
        moved.equals(expected, {EMPTY_CLUSTER: got} if others_right else None)


kmeans_plus_plus = assignment.exercise("kmeans_plus_plus(X, k, rng)", points=12)

RETURNED_INDICES = Mistake("returned-indices", "Return the chosen points, and not their indices.")
CENTER_COUNT = Mistake("center-count", "The number of centres is out by one. The first counts too.")
NOT_NEAREST_CENTER = Mistake(
    "not-nearest-center",
    "A point that lies on a centre must have no chance. Weigh each point by its distance to the "
    "nearest of all the centres so far, and not only to the latest.",
)
FIXED_FIRST = Mistake(
    "fixed-first-center",
    "Draw the first centre uniformly from all n points, with the `rng` passed in.",
)
UNIFORM_DRAWS = Mistake("uniform-draws", "Far points are drawn no more often than near ones.")
SQUARED_TWICE = Mistake(
    "squared-twice", "Far points are drawn too often. Did you square a squared distance?"
)
ALWAYS_FARTHEST = Mistake(
    "always-farthest", "You always take the farthest point, which favours outliers. Draw at random."
)
OTHER_NORM = Mistake(
    "other-norm",
    "Some directions count for more than others. A squared distance adds up the squares of the "
    "differences in all the features.",
)
POWERS = {UNIFORM_DRAWS: 0, NOT_SQUARED: 1, SQUARED_TWICE: 4, ALWAYS_FARTHEST: 40}


def _rows_drawn(answer: Answer, X: np.ndarray, k: int) -> np.ndarray:
    """The index in ``X`` of each centre."""
    d = X.shape[1]
    shapes = {RETURNED_INDICES: (k,), CENTER_COUNT: AnyOf((k - 1, d), (k + 1, d))}
    gaps = np.abs(answer.array(k, d, shapes=shapes)[:, None] - X).max(axis=2)
    answer.require(gaps.min(axis=1) < 1e-5, "Every centre should be one of the rows of `X`.")
    rows = gaps.argmin(axis=1)
    answer.require(len(set(rows)) == k, "Two centres lie in one place.", NOT_NEAREST_CENTER)
    return rows


@kmeans_plus_plus.must("return k of the points, and never the same place twice", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for sides, copies in [((3, 1), 2), ((1, 1), 3), ((2, 3, 2), 4)]:
        # On a grid, no one feature tells all the places apart.
        grid = np.argwhere(np.ones(sides)) + points(rng, 1, len(sides))
        X, k = rng.permutation(grid.repeat(copies, axis=0)), len(grid)
        _rows_drawn(kernel(X, k, rng), X, k)


def _log_likelihood(X: np.ndarray, rows: np.ndarray, power: float, norm: float = 2) -> float:
    """Of these draws, if the chance of a point that is not yet a centre went by this power of D."""
    table, drawn = np.linalg.norm(X[:, None] - X, norm, axis=2), rows[:, 1:]
    distances = np.minimum.accumulate(table[rows[:, :-1]], axis=1)
    weights = np.where(distances > 0, distances**power, 0)
    chances = np.take_along_axis(weights, drawn[..., None], axis=2)[..., 0] / weights.sum(axis=2)
    return float(np.log(chances).sum())


@kmeans_plus_plus.must("draw the first centre uniformly, and the others by D²", weight=6)
def _(kernel: Kernel, rng: Generator) -> None:
    # On a line, and crowded in places, the points' distances differ enough to tell powers apart.
    # Half of the line runs along an axis and half along a diagonal, which tells norms apart.
    k, calls, d = 11, 32, 9
    gaps = rng.permutation(np.repeat([1, 12, 40], [13, 3, 2]))
    steps = np.vstack([np.outer(gaps, way) for way in (0.03 * np.eye(d)[0], np.full(d, 0.01))])
    X = rng.permutation(points(rng, 1, d) + steps.cumsum(axis=0))
    answers = [kernel(X, k, rng) for _ in range(calls)]
    rows = np.array([_rows_drawn(answer, X, k) for answer in answers])
    # Fair draws keep to 10 of the points with probability below C(36, 10) (10/36)^32 < 1e-9.
    firsts = answers[0].derive(f"the row drawn first, in {calls} calls", rows[:, 0])
    varied = len(set(rows[:, 0])) > 10 and rows[:, 0].max() >= k
    firsts.require(varied, "The first centre keeps to a few of the points.", FIXED_FIRST)
    # Under the right law a likelihood ratio has mean 1, so Markov's inequality bounds false alarms.
    fits = {mistake: _log_likelihood(X, rows, power) for mistake, power in POWERS.items()}
    fits[OTHER_NORM] = max(_log_likelihood(X, rows, 2, norm) for norm in (1, np.inf))
    likeliest = max(fits, key=fits.__getitem__)
    evidence = fits[likeliest] - _log_likelihood(X, rows, 2)
    message = f"Over {calls} calls like this, the chances of the later centres do not follow D²."
    answers[0].require(evidence < -np.log(FALSE_ALARM), message, likeliest)


@kmeans_plus_plus.must("take its randomness from `rng`", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    X, generator = points(rng, 30, 2), fork(rng)
    first, again = (kernel(X, 8, generator) for _ in range(2))
    same = _rows_drawn(first, X, 8) == _rows_drawn(again, X, 8)
    again.require(same, "Two generators in one state gave different answers.", IGNORED_GENERATOR)


kmeans = assignment.exercise("kmeans(X, k, n_init, rng)", points=12)

STOPPED_EARLY = Mistake(
    "stopped-early", "Another step would still change this. Go on until no centre moves at all."
)
MISMATCHED_RUNS = Mistake(
    "mismatched-runs", "The labels do not go with the centres. Keep both from the same run."
)
POOR_START = Mistake(
    "poor-start", "Some far group got no centre of its own. Start each run with k-means++."
)
NOT_THE_BEST_RUN = Mistake(
    "not-the-best-run",
    "Keep the run whose final cost is lowest, and not the last. Draw every start from `rng`.",
)
ONE_RUN = Mistake("one-run", "Make `n_init` runs, each from a fresh draw of centres.")


def _settled_cost(answer: Answer, X: np.ndarray, k: int) -> float:
    """The cost of an answer, which must be a fixed point of Lloyd's step."""
    centers, labels = answer.unpack("centers", "labels")
    found, groups = centers.array(k, X.shape[1]), labels.integers(len(X), below=k)
    members = np.eye(k)[groups]
    centered = close(members.T @ X, members.sum(axis=0)[:, None] * found)
    table = np.square(X[:, None] - found).sum(axis=2)
    paid = table[np.arange(len(X)), groups]
    nearest = close(paid, table.min(axis=1))
    suspects = {STOPPED_EARLY: centered or nearest, MISMATCHED_RUNS: True}
    answer.require(centered, "A centre is not the mean of the points with its label.", suspects)
    answer.require(nearest, "A point is not labelled with its nearest centre.", suspects)
    return float(paid.sum())


@kmeans.must("take Lloyd's steps until the centres stop moving", weight=5)
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 7, 2)
    _settled_cost(kernel(X, 3, 1, rng), X, 3)
    # Along an even line the centres creep, while the far group's centre settles at once.
    for _ in range(4):
        X = np.vstack([rng.random((120, 2)) * [20, 0.1], points(rng, 2, 2) + 100]).round(2)
        _settled_cost(kernel(X, 5, 1, rng), X, 5)


@kmeans.must("find small, far groups in a single run", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    # The groups are so tight that k-means++ misses one with probability below 1e-8.
    groups = rng.permutation(np.repeat(np.arange(7), [18, 2, 2, 2, 2, 2, 2]))
    X = 2000.0 * np.c_[groups % 3, groups // 3] + rng.integers(2, size=(30, 2)) / 100
    answer = kernel(X, 7, 1, rng)
    cost = _settled_cost(answer, X, 7)
    answer.require(cost < 1, f"Its cost is {cost:.3g}, and the best is below 1.", POOR_START)


@kmeans.must("keep the best of `n_init` runs", weight=5)
def _(kernel: Kernel, rng: Generator) -> None:
    # Such points have many local optima, so the first of six runs is the best about one time in
    # six, and in all of twelve trials less than once in 1e7.
    for counts in [range(1, 7), *[(1, 6)] * 11]:
        X, generator = rng.normal(size=(20, 6)).round(2), fork(rng)
        answers = [kernel(X, 5, n_init, generator) for n_init in counts]
        costs = np.array([_settled_cost(answer, X, 5) for answer in answers])
        trend = answers[-1].derive(f"the cost for n_init = {', '.join(map(str, counts))}", costs)
        message = "From the same state of `rng`, more runs gave a higher cost."
        trend.require(np.diff(costs) < 1e-6, message, NOT_THE_BEST_RUN)
        if costs[-1] < costs[0] - 1e-6:
            return
    trend.fail("On twelve sets of points, six runs never did better than one.", ONE_RUN)
