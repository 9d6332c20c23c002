"""Principal components, and what is lost by keeping only a few."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import AnyOf, Kernel, Mistake, close
from course_lib.checks.assignments.hw1_pca import assignment
from course_lib.checks.assignments.hw1_pca.part2_eigenvectors import RISING_ORDER, falling
from course_lib.checks.mistakes import (
    N_MINUS_ONE,
    NOT_CENTERED,
    NOT_SQUARED,
    ROWS_FOR_COLUMNS,
    ROWS_OF_EIGH,
    SUM_FOR_MEAN,
)
from course_lib.checks.tools import orthonormal_rows, points


def _planted(rng: Generator, n: int, d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points built from their principal components and variances, which are returned too."""
    rank = min(n - 1, d)
    components, variances = orthonormal_rows(rng, rank, d), falling(rng, rank)
    # Columns orthogonal to the constant one have mean zero, and to each other, no covariance.
    scores = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, rank))]).Q[:, 1:]
    X = scores * np.sqrt(n * variances) @ components + rng.uniform(2, 6, d)
    return X, components, variances


covariance = assignment.exercise("covariance(X)", points=8)

WRONG_MEAN = Mistake(
    "wrong-mean", "You subtracted the wrong mean. Each feature has its own: average over the rows."
)
DIVIDED_BY_D = Mistake("divided-by-d", "You divided by the number of features, not of points.")


def _moments(X: np.ndarray) -> np.ndarray:
    return np.mean(X[:, :, None] * X[:, None, :], axis=0)


def _covariances(X: np.ndarray) -> tuple[np.ndarray, dict]:
    """The covariance, as half the second moment of the differences of pairs; and near misses."""
    n, d = X.shape
    C = _moments((X[:, None] - X).reshape(-1, d)) / 2
    return C, {
        N_MINUS_ONE: C * n / (n - 1),
        NOT_CENTERED: AnyOf(_moments(X), _moments(X) * n / (n - 1)),
        SUM_FOR_MEAN: C * n,
        DIVIDED_BY_D: C * n / d,
        WRONG_MEAN: AnyOf(_moments(X - X.mean()), _moments(X - X.mean(axis=1, keepdims=True))),
    }


def _require_covariance(kernel: Kernel, X: np.ndarray) -> None:
    answer, (n, d) = kernel(X), X.shape
    answer.array(d, d, shapes={ROWS_FOR_COLUMNS: (n, n)})
    answer.equals(*_covariances(X))


@covariance.must("be right for points that are centred already")
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 4, 2)
    _require_covariance(kernel, np.vstack([X, -X.sum(axis=0)]))


@covariance.must("be right up to a constant factor, wherever the points lie")
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 6, 3)
    answer, (C, suspects) = kernel(X), _covariances(X)
    got = answer.array(3, 3, shapes={ROWS_FOR_COLUMNS: (6, 6)})
    if not close(got / np.trace(got), C / np.trace(C)):
        answer.equals(C, suspects)


@covariance.must("be exactly right, with few features or many", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_covariance(kernel, points(rng, 5, 2))
    _require_covariance(kernel, points(rng, 3, 6))


pca = assignment.exercise("pca(X, k)", points=12)

SMALLEST = Mistake(
    "smallest-eigenvalues", "These are the directions of least variance: `eigh` sorts upwards."
)
NOT_A_VARIANCE = Mistake(
    "not-a-variance",
    "These are singular values, standard deviations or shares of the total, and not variances.",
)
PCA_RTOL = 1e-4  # leaves room for an answer by the power method


def _require_pca(kernel: Kernel, rng: Generator, n: int, d: int, k: int, *parts: str) -> None:
    X, truth, spread = _planted(rng, n, d)
    components, variances = kernel(X, k).unpack("components", "variances")
    raw_values, raw_columns = np.linalg.eigh(_moments(X))
    if "components" in parts:
        components.array(k, d, shapes={ROWS_FOR_COLUMNS: (k, n)})
        suspects = {
            NOT_CENTERED: raw_columns.T[::-1][:k],
            RISING_ORDER: truth[:k][::-1],
            SMALLEST: truth[::-1][:k],
            ROWS_OF_EIGH: lambda: _rows_for_eigenvectors(X, k),
        }
        components.equals(truth[:k], suspects, rtol=PCA_RTOL, any_sign=True)
    if "variances" in parts:
        top = spread[:k]
        suspects = {
            N_MINUS_ONE: top * n / (n - 1),
            SUM_FOR_MEAN: top * n,
            NOT_CENTERED: raw_values[::-1][:k],
            RISING_ORDER: top[::-1],
            SMALLEST: spread[::-1][:k],
            NOT_A_VARIANCE: AnyOf(top**0.5, (n * top) ** 0.5, (top / n) ** 0.5, top / spread.sum()),
        }
        variances.equals(top, suspects, rtol=PCA_RTOL)


def _rows_for_eigenvectors(X: np.ndarray, k: int) -> AnyOf:
    columns = np.linalg.eigh(_covariances(X)[0]).eigenvectors
    return AnyOf(columns[::-1][:k], columns[:, ::-1][:k])


@pca.must("give the directions of most variance as rows, largest first", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_pca(kernel, rng, 6, 3, 2, "components")
    _require_pca(kernel, rng, 9, 4, 4, "components")


@pca.must("give the variance along each of them", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_pca(kernel, rng, 6, 3, 2, "variances")


@pca.must("work with more features than points")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_pca(kernel, rng, 4, 7, 1, "components", "variances")


reconstruct = assignment.exercise("reconstruct(X, components)", points=8)

MEAN_NOT_RESTORED = Mistake("mean-not-restored", "You took the mean away, but did not put it back.")
STOPPED_AT_SCORES = Mistake(
    "stopped-at-scores", "These are the k coordinates. Map them back into the original space."
)


def _nearest_on_flat(X: np.ndarray, directions: np.ndarray, through: np.ndarray) -> np.ndarray:
    """By least squares, which does not rely on the directions being orthonormal."""
    return through + np.linalg.lstsq(directions.T, (X - through).T)[0].T @ directions


def _require_reconstruction(kernel: Kernel, rng: Generator, X: np.ndarray, k: int) -> None:
    components, mean = orthonormal_rows(rng, k, X.shape[1]), X.mean(axis=0)
    answer, expected = kernel(X, components), _nearest_on_flat(X, components, mean)
    answer.array(*X.shape, shapes={STOPPED_AT_SCORES: (len(X), k)})
    through_origin = _nearest_on_flat(X, components, 0 * mean)
    suspects = {
        NOT_CENTERED: AnyOf(through_origin, through_origin + mean),
        MEAN_NOT_RESTORED: expected - mean,
        WRONG_MEAN: _nearest_on_flat(X, components, 0 * mean + X.mean()),
    }
    answer.equals(expected, suspects)


@reconstruct.must("project centred points onto the span of the components")
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 2, 2)
    _require_reconstruction(kernel, rng, np.vstack([X, -X.sum(axis=0)]), k=1)


@reconstruct.must("project any points onto the flat through their mean", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_reconstruction(kernel, rng, points(rng, 3, 2), k=1)
    _require_reconstruction(kernel, rng, points(rng, 6, 5), k=3)


reconstruction_error = assignment.exercise("reconstruction_error(X, components)", points=6)

PER_ENTRY = Mistake(
    "mean-per-entry", "You averaged over the features too. Sum over features, average over points."
)
VARIANCE_KEPT = Mistake("variance-kept", "This is the variance that is kept, not what is lost.")


def _require_error(kernel: Kernel, X: np.ndarray, components: np.ndarray, error: float) -> None:
    (n, d), mean = X.shape, X.mean(axis=0)
    misses = np.linalg.norm(X - _nearest_on_flat(X, components, mean), axis=1)
    suspects = {
        SUM_FOR_MEAN: error * n,
        PER_ENTRY: error / d,
        DIVIDED_BY_D: error * n / d,
        N_MINUS_ONE: error * n / (n - 1),
        NOT_SQUARED: AnyOf(misses.mean(), error**0.5, (error / n) ** 0.5),
        VARIANCE_KEPT: X.var(axis=0).sum() - error,
        NOT_CENTERED: np.sum((X - _nearest_on_flat(X, components, 0 * mean)) ** 2) / n,
    }
    kernel(X, components).equals(error, suspects)


@reconstruction_error.must("be the variance in the directions that are left out")
def _(kernel: Kernel, rng: Generator) -> None:
    X, basis = points(rng, 5, 3), orthonormal_rows(rng, 3, 3)
    _require_error(kernel, X, basis[:1], np.var(X @ basis[1:].T, axis=0).sum())


@reconstruction_error.must("be the sum of the discarded eigenvalues, for principal components")
def _(kernel: Kernel, rng: Generator) -> None:
    X, components, variances = _planted(rng, 7, 5)
    _require_error(kernel, X, components[:2], variances[2:].sum())
