"""Neighbourhood components analysis: the probabilities, the objective and its gradient."""

import numpy as np
from numpy.random import Generator

from course_lib import metric
from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close
from course_lib.checks.assignments.hw3_metric import assignment
from course_lib.checks.assignments.hw3_metric.common import (
    IGNORED_MAP,
    gentle_map,
    labelled,
    springs,
)
from course_lib.checks.mistakes import (
    FAVORS_FAR,
    MEAN_FOR_SUM,
    NOT_SQUARED,
    OWN_NEIGHBOR,
    SOFTMAX_OVERFLOW,
    WRONG_TOTAL,
)
from course_lib.checks.tools import log_shares, points, shares
from course_lib.core.distances import squared_distances

nca_probabilities = assignment.exercise("nca_probabilities(A, X)", points=12)

SELF_IN_TOTAL = Mistake(
    "self-in-total",
    "The diagonal is zero, but each point is still in its own denominator. Take it out before "
    "you divide.",
)
BANDWIDTH = Mistake(
    "extra-bandwidth", "The exponent has no factor of 1/2 here. `A` sets the scale."
)
MAP_TRANSPOSED = Mistake(
    "map-transposed", "You applied the transpose of `A`. If z = Ax, what is z as a row?"
)


def _with_self(A: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.exp(log_shares(-squared_distances(X @ A.T)))


def with_outlier(A: np.ndarray, X: np.ndarray) -> np.ndarray:
    """`X`, with its last point moved so far that each of its exponentials rounds to zero."""
    return np.vstack([X[:-1], (X[-1] + 60 * np.linalg.pinv(A)[:, 0]).round(2)])


def _require_probabilities(kernel: Kernel, A: np.ndarray, X: np.ndarray, first: dict) -> None:
    D, others = squared_distances(X @ A.T), 1 - np.eye(len(X))
    K = np.exp(-D) * others
    suspects = {
        **first,
        OWN_NEIGHBOR: lambda: AnyOf(_with_self(A, X), np.exp(-D)),
        SELF_IN_TOTAL: lambda: _with_self(A, X) * others,
        NOT_SQUARED: lambda: shares(-(D**0.5)),
        FAVORS_FAR: lambda: shares(D),
        BANDWIDTH: lambda: shares(-D / 2),
        IGNORED_MAP: lambda: shares(-squared_distances(X)),
        WRONG_TOTAL: lambda: _wrong_totals(K, np.exp(np.log(K) - np.log(K).max(axis=1)[:, None])),
    }
    if len(A) == X.shape[1]:
        suspects[MAP_TRANSPOSED] = lambda: shares(-squared_distances(X @ A))
    kernel(A, X).equals(metric.nca_probabilities(A, X), suspects)


def _wrong_totals(*tables: np.ndarray) -> AnyOf:
    totals = [(K, total) for K in tables for total in (1, K.sum(), K.sum(axis=0), K.sum(axis=1))]
    return AnyOf(*(np.nan_to_num(K / total) for K, total in totals))


@nca_probabilities.must("be a softmax over the other points, along each row", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, k, d in [(4, 2, 2), (6, 2, 4), (3, 1, 2)]:
        _require_probabilities(kernel, gentle_map(rng, k, d), points(rng, n, d), {})


@nca_probabilities.must("be right for a point that is far from all the rest")
def _(kernel: Kernel, rng: Generator) -> None:
    A = gentle_map(rng, 2, 3)
    X = with_outlier(A, points(rng, 5, 3))
    lost_row = metric.nca_probabilities(A, X) * (np.arange(5) < 4)[:, None]
    _require_probabilities(kernel, A, X, {SOFTMAX_OVERFLOW: AnyOf(np.nan, lost_row)})


nca_objective = assignment.exercise("nca_objective(A, X, y)", points=6)

LOG_OBJECTIVE = Mistake(
    "log-objective", "This belongs to the sum of ln p_i, which is a different objective."
)
PICKED_STRANGERS = Mistake(
    "picked-strangers", "This is the expected number of mistakes. Add up the classmates."
)
LABELS_UNUSED = Mistake(
    "labels-unused", "You added every probability. `y == y` compares each label only with itself."
)
NOT_ADDED_UP = Mistake("not-added-up", "This is a number for each point. Return their sum.")


def _require_objective(kernel: Kernel, rng: Generator, k: int, d: int, *sizes: int) -> None:
    A, (X, y) = gentle_map(rng, k, d), labelled(rng, d, *sizes)
    F, same = metric.nca_objective(A, X, y), np.equal.outer(y, y)
    suspects = {
        MEAN_FOR_SUM: AnyOf(F / len(y), F / len(y) ** 2),
        PICKED_STRANGERS: len(y) - F,
        LABELS_UNUSED: len(y),
        OWN_NEIGHBOR: lambda: _with_self(A, X)[same].sum(),
        LOG_OBJECTIVE: lambda: np.log(metric.nca_probabilities(A, X).sum(axis=1, where=same)).sum(),
    }
    answer = kernel(A, X, y)
    answer.array(shapes={NOT_ADDED_UP: (len(y),)}, finite=False)
    answer.equals(F, suspects)


@nca_objective.must("be the expected number of points that pick a classmate", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_objective(kernel, rng, 1, 2, 2, 3)
    _require_objective(kernel, rng, 3, 4, 5, 4)


@nca_objective.must("work with many classes, one of them a single point")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_objective(kernel, rng, 2, 3, 3, 1, 2, 4)


nca_gradient = assignment.exercise("nca_gradient(A, X, y)", points=14)

NO_LEADING_MAP = Mistake(
    "no-leading-map", "This has the shape of `M`. The sum must still be multiplied by `A`."
)
GRADIENT_IN_POINTS = Mistake(
    "gradient-in-points", "This has a row for each point. The gradient has the shape of `A`."
)
COLUMN_FOR_ROW = Mistake(
    "p-j-for-p-i", "You used p_j where p_i belongs. A 1-D array broadcasts as a row, not a column."
)
FROZEN_TOTAL = Mistake(
    "frozen-denominator",
    "The term in p_i is missing. The denominator of the softmax depends on `A` too, and it is "
    "what pushes strangers away.",
)
CLASSMATES_ONLY = Mistake(
    "classmates-only", "You summed over classmates only. Strangers have weights too."
)
LAST_POINT_ONLY = Mistake(
    "last-point-only", "This is the term of the last point alone. Add each term to a running sum."
)
ONE_ENDED = Mistake(
    "one-ended-springs",
    "Some pairs are missing. The weights are not symmetric, so (i, j) and (j, i) each count, with "
    "weights of their own.",
)


def require_gradient(
    answer: Answer, A: np.ndarray, X: np.ndarray, y: np.ndarray, first: dict, scaled: bool = False
) -> None:
    """Require the gradient of NCA or, if `scaled`, any positive multiple of it."""
    (k, d), n, same = A.shape, len(X), np.equal.outer(y, y)
    shapes = {NO_LEADING_MAP: (d, d), GRADIENT_IN_POINTS: AnyOf((n, k), (n, d))}
    got, expected = answer.array(k, d, shapes=shapes, finite=False), metric.nca_gradient(A, X, y)
    if close(got, expected) or (
        scaled and close(got / np.linalg.norm(got), expected / np.linalg.norm(expected))
    ):
        return

    def of(*tables: np.ndarray) -> AnyOf:
        gradients = [np.nan_to_num(A @ springs(W, X)) for W in tables]
        return AnyOf(*(2 * gradient for gradient in gradients))

    P, own = metric.nca_probabilities(A, X), _with_self(A, X)
    p = P.sum(axis=1, where=same, keepdims=True)
    W = P * p - P * same
    one_end = 2 * A @ X.T @ (np.diag(W.sum(axis=1)) - W) @ X
    halves = of(np.triu(W), np.tril(W), 2 * np.triu(W), 2 * np.tril(W)).results
    suspects = {
        **first,
        MEAN_FOR_SUM: expected / n,
        COLUMN_FOR_ROW: of(P * p.T - P * same),
        FROZEN_TOTAL: of(-P * same),
        CLASSMATES_ONLY: of(W * same),
        LOG_OBJECTIVE: of(W / p),
        LAST_POINT_ONLY: of(W * (np.arange(n) == n - 1)[:, None]),
        OWN_NEIGHBOR: of(own * (own.sum(axis=1, where=same, keepdims=True) - same)),
        ONE_ENDED: AnyOf(*halves, one_end, 2 * one_end),
    }
    answer.equals(expected, suspects)


@nca_gradient.must("point in the direction of steepest ascent", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    A, (X, y) = gentle_map(rng, 2, 3), labelled(rng, 3, 2, 3)
    require_gradient(kernel(A, X, y), A, X, y, {}, scaled=True)


@nca_gradient.must("be the slope of the objective in every entry of `A`", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for k, d, sizes in [(1, 2, (2, 3)), (3, 3, (4, 3))]:
        A, (X, y) = gentle_map(rng, k, d), labelled(rng, d, *sizes)
        require_gradient(kernel(A, X, y), A, X, y, {})


@nca_gradient.must("work with many classes, one of them a single point", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    A, (X, y) = gentle_map(rng, 2, 4), labelled(rng, 4, 3, 1, 2, 4)
    require_gradient(kernel(A, X, y), A, X, y, {})
