"""The hardest-triplet loss, and the target neighbours that replace its farthest classmate."""

import numpy as np
from numpy.random import Generator

from course_lib import metric
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw3_metric import assignment
from course_lib.checks.assignments.hw3_metric.common import IGNORED_MAP, gentle_map, labelled
from course_lib.checks.assignments.hw3_metric.part2_nca import NOT_ADDED_UP
from course_lib.checks.mistakes import FARTHEST, MEAN_FOR_SUM, OWN_NEIGHBOR
from course_lib.core.distances import squared_distances

triplet_loss = assignment.exercise("triplet_loss(A, X, y, margin)", points=10)

SQUARED = Mistake("squared-distances", "You used squared distances. This loss takes their roots.")
NO_HINGE = Mistake(
    "no-hinge", "A triplet with room to spare must add zero, and not cancel another's shortfall."
)
WRONG_MARGIN = Mistake("wrong-margin", "The margin is missing, or has the wrong size or sign.")
EASY_TRIPLET = Mistake(
    "easy-triplet", "That is not the hardest triplet: the farthest classmate, the nearest stranger."
)
MASKED_BY_ZERO = Mistake(
    "masked-by-zero", "The nearest stranger is always at distance 0. Did you mask with zeros?"
)
LONELY_POINT = Mistake(
    "lonely-point", "One point has no classmate here, not even itself. It adds no term."
)


def _extremes(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Four rows: each point's nearest and farthest classmate, then the same for strangers."""
    D, same = squared_distances(Z) ** 0.5, np.equal.outer(y, y)
    np.fill_diagonal(D, np.nan)
    groups = np.where(same, D, np.nan), np.where(same, np.nan, D)
    return np.array([pick.reduce(group, axis=1) for group in groups for pick in (np.fmin, np.fmax)])


def _hinges(shortfalls: np.ndarray) -> float:
    return shortfalls.sum(where=shortfalls > 0)


def _mixed_case(rng: Generator, k: int, d: int, sizes: tuple[int, ...]) -> tuple:
    """Arguments under which some points are safe and some are not, and a lone one seems unsafe."""
    while True:
        A, (X, y) = gentle_map(rng, k, d), labelled(rng, d, *sizes)
        X = (X + rng.normal(scale=2, size=(10, d))[y]).round(2)
        lone = np.bincount(y)[y] == 1
        X[lone] = (X[~lone][0] + rng.normal(scale=0.5, size=d)).round(2)
        margin = round(rng.uniform(0.3, 0.9) + rng.integers(2), 2)
        _, far, near, _ = _extremes(X @ A.T, y)
        shortfalls = far - near + margin
        _, raw_far, raw_near, _ = _extremes(X, y)
        # Unsafe with no margin and with no map too, so that those mistakes do not both give 0.
        mixed = np.any(shortfalls < -0.01) and np.any(far > near) and np.any(raw_far > raw_near)
        if mixed and np.all(near[np.isnan(far)] < margin - 0.01):
            return A, X, y, margin


def _require_triplets(kernel: Kernel, rng: Generator, k: int, d: int, *sizes: int) -> None:
    A, X, y, r = _mixed_case(rng, k, d, sizes)
    loss, lonely = metric.triplet_loss(A, X, y, margin=r), 1 in sizes
    easy, far, near, distant = _extremes(X @ A.T, y)
    _, raw_far, raw_near, _ = _extremes(X, y)
    suspects = {
        **({LONELY_POINT: AnyOf(np.nan, _hinges(np.nan_to_num(far) - near + r))} if lonely else {}),
        SQUARED: _hinges(far**2 - near**2 + r),
        MEAN_FOR_SUM: loss / len(y),
        EASY_TRIPLET: AnyOf(
            *(_hinges(a - b + r) for a, b in [(easy, near), (far, distant), (easy, distant)])
        ),
        NO_HINGE: AnyOf(np.nansum(far - near + r), max(np.nansum(far - near + r), 0)),
        WRONG_MARGIN: AnyOf(*(_hinges(far - near + other) for other in (0, 1, -r))),
        MASKED_BY_ZERO: _hinges(far + r),
        IGNORED_MAP: _hinges(raw_far - raw_near + r),
    }
    answer = kernel(A, X, y, r, on_error=LONELY_POINT if lonely else None)
    answer.array(shapes={NOT_ADDED_UP: (len(y),)}, finite=False)
    answer.equals(loss, suspects)


@triplet_loss.must("add up the shortfall of each point's hardest triplet", weight=4)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_triplets(kernel, rng, 1, 2, 3, 3)
    _require_triplets(kernel, rng, 3, 3, 4, 2, 5)


@triplet_loss.must("add nothing for a point that has no classmate")
def _(kernel: Kernel, rng: Generator) -> None:
    # A call with no lone point comes first, so that other errors are not put down to it.
    kernel(gentle_map(rng, 2, 3), *labelled(rng, 3, 2, 3), 1.0)
    _require_triplets(kernel, rng, 2, 3, 3, 1, 3)


target_neighbors = assignment.exercise("target_neighbors(X, y, count)", points=8)

IGNORED_LABELS = Mistake("ignored-labels", "These are the nearest points of any class.")
STRANGERS = Mistake("strangers-as-targets", "These are the nearest strangers, not classmates.")
LOCAL_NUMBERS = Mistake(
    "numbered-within-class", "These are positions within a class. Return row numbers of `X`."
)
SKIPPED_NEAREST = Mistake(
    "skipped-nearest", "You skipped the nearest classmate. Was the point itself removed twice?"
)
UNORDERED = Mistake("unordered", "These are the right classmates, but the nearest must come first.")


def _require_targets(
    kernel: Kernel, rng: Generator, d: int, count: int, *sizes: int, ordered: bool
) -> None:
    X, y = labelled(rng, d, *sizes)
    D, same = squared_distances(X), np.equal.outer(y, y)
    # Each row: the point itself, its classmates from near to far, and then the strangers.
    ranked = np.lexsort((D, ~same))
    expected = ranked[:, 1 : count + 1]
    wrong = {
        OWN_NEIGHBOR: ranked[:, :count],
        SKIPPED_NEAREST: ranked[:, 2 : count + 2],
        IGNORED_LABELS: np.argsort(D)[:, 1 : count + 1],
        STRANGERS: np.lexsort((D, same))[:, :count],
        FARTHEST: np.lexsort((-D, ~same))[:, :count],
        LOCAL_NUMBERS: np.tril(same, -1).sum(axis=1)[expected],
    }
    answer = kernel(X, y, count)
    got = answer.integers(len(y), count, below=len(y))
    answer.require(
        np.sort(got) == np.sort(expected),
        "Some row does not hold that point's nearest classmates.",
        {mistake: np.sort(got) == np.sort(rows) for mistake, rows in wrong.items()},
        expected,
    )
    if ordered:
        answer.require(got == expected, "Some row is out of order.", UNORDERED, expected)


@target_neighbors.must("find each point's nearest classmates", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_targets(kernel, rng, 2, 1, 4, 4, ordered=False)
    _require_targets(kernel, rng, 4, 3, 4, 9, 7, ordered=False)


@target_neighbors.must("list them nearest first")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_targets(kernel, rng, 2, 3, 5, 4, ordered=True)
    _require_targets(kernel, rng, 3, 9, 20, 10, ordered=True)
