"""Small random inputs whose answers are known, and independent ways to judge an answer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from course_lib.checks.answer import Answer
from course_lib.checks.mistakes import AnyOf, Mistake

FALSE_ALARM = 1e-8  # for one statistical comparison; an exercise makes far fewer than 100


def points(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    """Distinct points off the origin, to two decimals, so that feedback can show them exactly."""
    while True:
        X = (rng.normal(size=(n, d)) * rng.uniform(1, 3, d) + rng.uniform(1, 5, d)).round(2)
        if len(set(map(tuple, X.tolist()))) == n:
            return X


def far_apart(rng: np.random.Generator, n: int, d: int) -> tuple[np.ndarray, float]:
    """Points, and a temperature at which their Gaussian weights all round to zero.

    The first point has two rivals for its pick.
    """
    Z = points(rng, n, d) / 100
    Z[:, 0] += 40 * np.array([0, -1, *range(1, n - 1)])
    return Z, round(rng.uniform(0.7, 0.95), 2)


def orthonormal_rows(rng: np.random.Generator, k: int, d: int) -> np.ndarray:
    """``k`` random orthonormal vectors in ``d`` dimensions."""
    return np.linalg.qr(rng.normal(size=(d, k))).Q.T


def with_spectrum(
    rng: np.random.Generator, values: Sequence[float] | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix with these eigenvalues, and its eigenvectors as rows."""
    vectors = orthonormal_rows(rng, len(values), len(values))
    matrix = vectors.T * values @ vectors
    return (matrix + matrix.T) / 2, vectors


def with_diagonal(matrix: np.ndarray, value: float) -> np.ndarray:
    """A copy of a square matrix, with this value all along its diagonal."""
    return np.where(np.eye(len(matrix), dtype=bool), value, matrix)


def log_shares(scores: np.ndarray, axis: int | None = 1) -> np.ndarray:
    """The logarithm of each exponential's share of the total along an axis."""
    return scores - np.logaddexp.reduce(scores, axis=axis, keepdims=True)


def shares(scores: np.ndarray, axis: int | None = 1) -> np.ndarray:
    """The softmax of the scores that are off the diagonal."""
    return np.exp(log_shares(with_diagonal(scores, -np.inf), axis))


def require_stable(answer: Answer, expected: Any, mistake: Mistake) -> None:
    """For an extreme input, once an ordinary one has passed: any wrong value is that mistake."""
    got = answer.array(*np.shape(expected), finite=False)
    answer.equals(expected, {mistake: AnyOf(np.nan, got)})


def numerical_gradient(
    loss: Callable[[np.ndarray], float], at: np.ndarray, step: float = 1e-5
) -> np.ndarray:
    """Central differences. ``loss`` runs twice an entry, so it is ours and never a kernel."""
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    slopes = [(loss(at + nudge) - loss(at - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, at.shape)


def frequency_margin(trials: int) -> float:
    """How far a frequency may stray from its probability, by Hoeffding's inequality.

    Over independent trials it strays further with probability below `FALSE_ALARM`.
    """
    return math.sqrt(math.log(2 / FALSE_ALARM) / (2 * trials))
