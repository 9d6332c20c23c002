"""Mahalanobis distances, and the score that judges a distance."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw3_metric import assignment
from course_lib.checks.assignments.hw3_metric.common import (
    IGNORED_METRIC,
    distances_under,
    labelled,
    random_metric,
)
from course_lib.checks.mistakes import (
    FARTHEST,
    NOT_EUCLIDEAN,
    NOT_SQUARED,
    OWN_NEIGHBOR,
    SUM_FOR_MEAN,
)
from course_lib.checks.tools import points
from course_lib.core.distances import squared_distances

squared_mahalanobis = assignment.exercise("squared_mahalanobis(M, X)", points=6)

METRIC_AS_MAP = Mistake(
    "metric-as-map", "You mapped the points by `M`, which counts it twice. It is A'A already."
)
INVERTED = Mistake("inverted-metric", "You inverted `M`. Use it as it is given.")
DIAGONAL_ONLY = Mistake(
    "diagonal-only", "Only the diagonal of `M` counts here. Its other entries couple the features."
)
HALF_A_TABLE = Mistake("half-a-table", "Only one triangle is filled. The table is symmetric.")
NEEDS_FULL_RANK = Mistake(
    "needs-full-rank",
    "This `M` is singular. It has no inverse or Cholesky factor, and rounding can put an "
    "eigenvalue just below zero. The formula needs none of these.",
)


def _require_distances(kernel: Kernel, rng: Generator, n: int, d: int, rank: int) -> None:
    M, X = random_metric(rng, rank, d), points(rng, n, d)
    D, singular = distances_under(M, X), rank < d
    suspects = {
        NOT_SQUARED: np.abs(D) ** 0.5,
        IGNORED_METRIC: lambda: squared_distances(X),
        METRIC_AS_MAP: lambda: squared_distances(X @ M),
        INVERTED: lambda: distances_under(np.linalg.pinv(M), X),
        DIAGONAL_ONLY: lambda: distances_under(M * np.eye(d), X),
        HALF_A_TABLE: AnyOf(np.triu(D), np.tril(D)),
        **({NEEDS_FULL_RANK: np.nan} if singular else {}),
    }
    kernel(M, X, on_error=NEEDS_FULL_RANK if singular else None).equals(D, suspects)


@squared_mahalanobis.must("give the squared distance between every two points", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_distances(kernel, rng, n=3, d=2, rank=2)
    _require_distances(kernel, rng, n=4, d=5, rank=5)


@squared_mahalanobis.must("work when `M` is singular")
def _(kernel: Kernel, rng: Generator) -> None:
    kernel(np.eye(4), points(rng, 3, 4))  # so that other errors are not put down to the rank
    _require_distances(kernel, rng, n=3, d=4, rank=1)


leave_one_out_accuracy = assignment.exercise("leave_one_out_accuracy(Z, y)", points=8)

ERROR_RATE = Mistake("error-rate", "This is the share that is wrong, not the share that is right.")
PERCENTAGE = Mistake("percentage", "This is a percentage. Return a share, from 0 to 1.")
SECOND_NEAREST = Mistake(
    "second-nearest", "You skipped the nearest neighbour. Was the point itself removed twice?"
)
LOST_TWIN = Mistake(
    "lost-twin",
    "Two rows are equal here. Leave a point out by its row number, and not because its distance "
    "is zero or because it sorts first.",
)


def _scores(D: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The accuracy that each rank of neighbour would give, from the point itself outwards."""
    return np.mean(y[np.argsort(D)] == y[:, None], axis=0)


def _telling_case(rng: Generator, d: int, *sizes: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Points and their accuracy. No usual mistake gives that number, or another mistake's."""
    while True:
        Z, y = labelled(rng, d, *sizes)
        own, nearest, second, *_, farthest = _scores(squared_distances(Z), y)
        distinct = len(set(np.round([own, nearest, 1 - nearest, second, farthest], 9))) == 5
        if distinct and nearest > 1 / len(y):
            return Z, y, nearest


def _require_accuracy(
    kernel: Kernel, Z: np.ndarray, y: np.ndarray, accuracy: float, first: dict
) -> None:
    scores = _scores(squared_distances(Z), y)
    suspects = {
        **first,
        OWN_NEIGHBOR: 1,
        SUM_FOR_MEAN: accuracy * len(y),
        PERCENTAGE: 100 * accuracy,
        ERROR_RATE: 1 - accuracy,
        FARTHEST: scores[-1],
        SECOND_NEAREST: scores[2],
        NOT_EUCLIDEAN: lambda: _scores(np.abs(Z[:, None] - Z).sum(axis=2), y)[1],
    }
    kernel(Z, y).equals(accuracy, suspects)


@leave_one_out_accuracy.must("be the share whose nearest other point is a classmate", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_accuracy(kernel, *_telling_case(rng, 2, 4, 5), {})
    for d in (3, 5, 8):
        _require_accuracy(kernel, *_telling_case(rng, d, *rng.integers(6, 16, 3)), {})


@leave_one_out_accuracy.must("treat equal rows as neighbours of each other")
def _(kernel: Kernel, rng: Generator) -> None:
    for size in (4, *rng.integers(5, 15, 2)):
        Z, y, accuracy = _telling_case(rng, 2, size, 5)
        correct = accuracy * len(y)
        # Twins of different classes, too far off to be anyone else's neighbour, are both wrong.
        twin = Z.max(axis=0) + 100
        beside = y[squared_distances(twin[None], Z).argmin()]
        Z, y = np.vstack([Z, twin, twin]), np.r_[y, beside, y[y != beside][0]]
        _require_accuracy(kernel, Z, y, correct / len(y), {LOST_TWIN: (correct + 1) / len(y)})
