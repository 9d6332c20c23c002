"""Answers to Assignment 3."""

import itertools
import math

import numpy as np
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from course_lib import metric
from course_lib.checks.tools import numerical_gradient, points
from solutions.hw3_metric import (
    lmnn_loss,
    nca_gradient,
    nca_objective,
    nca_probabilities,
    squared_mahalanobis,
)
from tests.solutions.bank import Bank

bank = Bank("hw3_metric")


def problem(rng):
    """A map, points and their labels."""
    return 0.3 * rng.normal(size=(3, 5)), rng.normal(size=(30, 5)), rng.permutation(30) % 3


def outer(v):
    return np.outer(v, v)


bank.edit("squared_mahalanobis", "not-squared", "axis=2)", "axis=2) ** 0.5")
bank.edit("squared_mahalanobis", "ignored-metric", " @ M", "")
bank.edit(
    "squared_mahalanobis",
    "metric-as-map",
    "differences @ M * differences",
    "(differences @ M) ** 2",
)
bank.edit("squared_mahalanobis", "inverted-metric", "@ M", "@ np.linalg.inv(M)")
bank.edit("squared_mahalanobis", "diagonal-only", "@ M", "* np.diag(M)")
bank.edit("squared_mahalanobis", "half-a-table", "np.sum(", "np.triu(np.sum(", "=2)", "=2))")


@bank.wrong("squared_mahalanobis", "needs-full-rank")
def _(M, X):
    Z = X @ np.linalg.cholesky(M)
    return cdist(Z, Z, "sqeuclidean")


@bank.right("squared_mahalanobis")
def _(M, X):
    return [[(a - b) @ M @ (a - b) for b in X] for a in X]


@bank.right("squared_mahalanobis")
def _(M, X):
    values, vectors = np.linalg.eigh(M)
    Z = X @ vectors * np.sqrt(values.clip(0))
    return cdist(Z, Z) ** 2


@bank.agrees("squared_mahalanobis")
def _(solution, rng):
    A, X, _ = problem(rng)
    assert_allclose(solution(A.T @ A, X), metric.mahalanobis_distances(A.T @ A, X, squared=True))


NO_SELF = "np.fill_diagonal(D, np.inf)"
bank.edit("leave_one_out_accuracy", "own-neighbor", NO_SELF, "pass")
bank.edit("leave_one_out_accuracy", "sum-for-mean", "np.mean", "np.sum")
bank.edit("leave_one_out_accuracy", "percentage", "np.mean", "100 * np.mean")
bank.edit("leave_one_out_accuracy", "error-rate", "==", "!=")
bank.edit("leave_one_out_accuracy", "farthest", NO_SELF, "D = -D")
bank.edit("leave_one_out_accuracy", "second-nearest", "argmin(axis=1)", "argsort()[:, 1]")
bank.edit("leave_one_out_accuracy", "lost-twin", NO_SELF, "D[D == 0] = np.inf")
bank.edit("leave_one_out_accuracy", "lost-twin", NO_SELF, "", "argmin(axis=1)", "argsort()[:, 1]")


@bank.right("leave_one_out_accuracy")
def _(Z, y):
    correct = 0
    for i, z in enumerate(Z):
        _, j = min((math.dist(z, other), j) for j, other in enumerate(Z) if j != i)
        correct += y[i] == y[j]
    return correct / len(y)


@bank.agrees("leave_one_out_accuracy")
def _(solution, rng):
    _, Z, y = problem(rng)
    assert_allclose(solution(Z, y), metric.leave_one_out_accuracy(Z, y))


SHIFT = "D.min(axis=1, keepdims=True) - D"
bank.edit("nca_probabilities", "own-neighbor", NO_SELF, "pass")
bank.edit("nca_probabilities", "self-in-total", NO_SELF, "", "return", "return (D > 0) *")
bank.edit("nca_probabilities", "not-squared", "A.T)", "A.T) ** 0.5")
bank.edit("nca_probabilities", "favors-far", "D = ", "D = -")
bank.edit("nca_probabilities", "extra-bandwidth", "A.T)", "A.T) / 2")
bank.edit("nca_probabilities", "ignored-map", "len(A)), X @ A.T", "X.shape[1]), X")
bank.edit("nca_probabilities", "map-transposed", "A.T", "A")
bank.edit("nca_probabilities", "wrong-total", "sum(axis=1, keepdims=True)", "sum(axis=1)")
bank.edit("nca_probabilities", "wrong-total", "sum(axis=1, keepdims=True)", "sum()", SHIFT, "-D")
bank.edit("nca_probabilities", "softmax-overflow", SHIFT, "-D")
bank.edit("nca_probabilities", "softmax-overflow", SHIFT, "D.min() - D")
bank.edit("nca_probabilities", "softmax-overflow", SHIFT, "-D", "/ weights", "/ (weights + 1e-300)")


@bank.right("nca_probabilities")
def _(A, X):
    rows = []
    for i, x in enumerate(X):
        logits = [-(math.dist(A @ x, A @ other) ** 2) for other in np.delete(X, i, axis=0)]
        rows.append(np.insert(softmax(logits), i, 0))
    return rows


@bank.agrees("nca_probabilities")
def _(solution, rng):
    A, X, _ = problem(rng)
    assert_allclose(solution(A, X), metric.nca_probabilities(A, X), atol=1e-12)


bank.edit("nca_objective", "mean-for-sum", "== y))", "== y)) / len(y)")
bank.edit("nca_objective", "picked-strangers", "==", "!=")
bank.edit("nca_objective", "labels-unused", "[:, None]", "")
bank.edit("nca_objective", "not-added-up", "== y))", "== y), axis=1)")
bank.edit("nca_objective", "wrong-sign", "np.sum", "-np.sum")
bank.edit("nca_objective", "log-objective", "np.sum", "np.log(np.sum", "y))", "y), axis=1)).sum()")


@bank.right("nca_objective")
def _(A, X, y):
    P = nca_probabilities(A, X)
    return sum(P[np.ix_(y == label, y == label)].sum() for label in set(y))


@bank.agrees("nca_objective")
def _(solution, rng):
    arguments = problem(rng)
    assert_allclose(solution(*arguments), metric.nca_objective(*arguments))


bank.edit("nca_gradient", "factor-of-two", "2 * A", "A")
bank.edit("nca_gradient", "wrong-sign", "correct - same", "same - correct")
bank.edit("nca_gradient", "no-leading-map", "A @ ", "")
bank.edit("nca_gradient", "mean-for-sum", "2 * A", "2 / len(X) * A")
bank.edit("nca_gradient", "p-j-for-p-i", ", keepdims=True", "")
bank.edit("nca_gradient", "frozen-denominator", "correct - same", "0.0 - same")
bank.edit("nca_gradient", "classmates-only", "(P * (correct", "(P * same * (correct")
bank.edit("nca_gradient", "log-objective", "correct - same", "1 - same / correct")
bank.edit("nca_gradient", "one-ended-springs", "(P * (correct", "(2 * np.triu(P) * (correct")


@bank.right("nca_gradient")
def _(A, X, y):
    P, total = nca_probabilities(A, X), 0
    for i, x in enumerate(X):
        terms = np.array([p * outer(x - other) for p, other in zip(P[i], X, strict=True)])
        total += P[i, y == y[i]].sum() * terms.sum(axis=0) - terms[y == y[i]].sum(axis=0)
    return (2 * A @ total).tolist()


@bank.agrees("nca_gradient")
def _(solution, rng):
    A, X, y = problem(rng)
    assert_allclose(solution(A, X, y), metric.nca_gradient(A, X, y))
    slopes = numerical_gradient(lambda B: nca_objective(B, X, y), A)
    assert_allclose(solution(A, X, y), slopes, atol=1e-6)


bank.edit("triplet_loss", "squared-distances", "axis=2)", "axis=2) ** 2")
bank.edit("triplet_loss", "mean-for-sum", "np.sum", "np.mean")
bank.edit("triplet_loss", "not-added-up", "np.sum", "")
bank.edit("triplet_loss", "no-hinge", "margin, 0", "margin, -np.inf")
bank.edit("triplet_loss", "wrong-margin", " + margin", "")
bank.edit("triplet_loss", "wrong-margin", "+ margin", "+ 1")
bank.edit("triplet_loss", "easy-triplet", "-np.inf).max", "np.inf).min")
bank.edit("triplet_loss", "easy-triplet", "np.inf, distances).min", "0, distances).max")
bank.edit("triplet_loss", "masked-by-zero", "same, np.inf", "same, 0")
bank.edit("triplet_loss", "ignored-map", "X @ A.T", "X")
bank.edit("triplet_loss", "lonely-point", "where(classmates", "where(same")


@bank.right("triplet_loss")
def _(A, X, y, margin):
    Z, worst = [A @ x for x in X], [0.0] * len(X)
    for i, j, l in itertools.permutations(range(len(X)), 3):
        if y[i] == y[j] != y[l]:
            worst[i] = max(worst[i], math.dist(Z[i], Z[j]) - math.dist(Z[i], Z[l]) + margin)
    return sum(worst)


@bank.agrees("triplet_loss")
def _(solution, rng):
    arguments = problem(rng)
    assert_allclose(solution(*arguments, 0.7), metric.triplet_loss(*arguments, margin=0.7))


bank.edit("target_neighbors", "own-neighbor", NO_SELF, "pass")
bank.edit("target_neighbors", "skipped-nearest", ":count", "1 : count + 1")
bank.edit("target_neighbors", "ignored-labels", "y[:, None] != y", "y != y")
bank.edit("target_neighbors", "strangers-as-targets", "!=", "==")
bank.edit("target_neighbors", "farthest", "D = ", "D = -")
bank.edit("target_neighbors", "unordered", ":count]", ":count][:, ::-1]")
bank.edit("target_neighbors", "unordered", "return ", "return np.sort(", ":count]", ":count])")


def within_class(X, y, count):
    for x, label in zip(X, y, strict=True):
        yield KDTree(X[y == label]).query(x, count + 1)[1][1:]


@bank.wrong("target_neighbors", "numbered-within-class")
def _(X, y, count):
    return list(within_class(X, y, count))


@bank.right("target_neighbors")
def _(X, y, count):
    rows = enumerate(within_class(X, y, count))
    return np.array([np.flatnonzero(y == y[i])[row] for i, row in rows], dtype=float)


@bank.agrees("target_neighbors")
def _(solution, rng):
    _, X, y = problem(rng)
    assert_array_equal(solution(X, y, 4), metric.target_neighbors(X, y, 4))


bank.edit("lmnn_loss", "from-the-target", "D[i, y != y[i]]", "D[targets[i]][:, y != y[i]]")
bank.edit("lmnn_loss", "wrong-weights", "(1 - mu) * pull + mu", "mu * pull + (1 - mu)")
bank.edit("lmnn_loss", "wrong-weights", "(1 - mu) * ", "")
bank.edit("lmnn_loss", "not-squared", "(M, X)", "(M, X) ** 0.5")
bank.edit("lmnn_loss", "ignored-metric", "(M, X)", "(np.eye(len(M)), X)")
bank.edit("lmnn_loss", "pulled-again", "to_targets.sum()", "to_targets.sum() * len(to_strangers)")
bank.edit("lmnn_loss", "no-hinge", "to_strangers, 0)", "to_strangers, -np.inf)")
bank.edit("lmnn_loss", "wrong-margin", "1 + to_targets", "to_targets")
bank.edit("lmnn_loss", "classmates-pushed", "D[i, y != y[i]]", "D[i]")
bank.edit("lmnn_loss", "worst-impostor-only", "to_strangers, 0", "to_strangers.min(), 0")
bank.edit("lmnn_loss", "hinge-reversed", "+ to_targets[:, None] -", "- to_targets[:, None] +")


@bank.right("lmnn_loss")
def _(M, X, y, targets, mu):
    D, loss = squared_mahalanobis(M, X), 0
    for (i, _), j in np.ndenumerate(targets):
        hinges = [max(0, 1 + D[i, j] - D[i, l]) for l in range(len(X)) if y[l] != y[i]]
        loss += D[i, j] + mu * (sum(hinges) - D[i, j])
    return loss


@bank.agrees("lmnn_loss")
def _(solution, rng):
    A, X, y = problem(rng)
    data = X, y, metric.target_neighbors(X, y, 3)
    assert_allclose(solution(A.T @ A, *data, 0.3), metric.lmnn_loss(A, *data, mu=0.3).total)


bank.edit("lmnn_metric_gradient", "wrong-weights", "1 - mu +", "1 +")
bank.edit("lmnn_metric_gradient", "every-hinge", "(1 + D", "(np.inf + D")
bank.edit("lmnn_metric_gradient", "wrong-margin", "(1 + D", "(D")
bank.edit("lmnn_metric_gradient", "classmates-pushed", " & (y != y[i])", "", "]] = 1", "]] += 1")
bank.edit("lmnn_metric_gradient", "target-not-in-push", " + mu * invades.sum(axis=1)", "")
bank.edit("lmnn_metric_gradient", "impostor-sign", "-mu", "mu")
bank.edit("lmnn_metric_gradient", "counted-once", "sum(axis=0)", "any(axis=0)")
bank.edit("lmnn_metric_gradient", "counted-once", "sum(axis=1)", "any(axis=1)")
bank.edit("lmnn_metric_gradient", "factor-of-two", "return ", "return 2 * ")
bank.edit("lmnn_metric_gradient", "changed-input", "np.zeros(M.shape)", "M; M *= 0")


@bank.wrong("lmnn_metric_gradient", "from-the-target")
def _(M, X, y, targets, mu):
    outer = np.einsum("ija,ijb->ijab", X[:, None] - X, X[:, None] - X)
    D, gradient = np.sum(outer * M, axis=(2, 3)), 0
    for (i, _), j in np.ndenumerate(targets):
        impostors = (y != y[i]) & (1 + D[i, j] > D[i])
        gradient += (1 - mu) * outer[i, j] + mu * np.sum(outer[i, j] - outer[j, impostors], axis=0)
    return gradient


@bank.right("lmnn_metric_gradient")
def _(M, X, y, targets, mu):
    total = 0
    for (i, _), j in np.ndenumerate(targets):
        pull = outer(X[i] - X[j])
        pushes = [pull - outer(X[i] - stranger) for stranger in X[y != y[i]]]
        total += (1 - mu) * pull + mu * sum(C for C in pushes if 1 + np.trace(M @ C) >= 0)
    return total


@bank.agrees("lmnn_metric_gradient")
def _(solution, rng):
    A, X, y = problem(rng)
    M, data = A.T @ A, (X, y, metric.target_neighbors(X, y, 3))
    assert_allclose(solution(M, *data, 0.3), metric.lmnn_metric_gradient(M, *data, mu=0.3))
    slopes = numerical_gradient(lambda B: lmnn_loss(B, *data, 0.3), M, step=1e-8)
    assert_allclose(solution(M, *data, 0.3), slopes, atol=1e-3)


bank.edit("project_psd", "reflected-eigenvalues", "np.maximum(values, 0)", "abs(values)")
bank.edit("project_psd", "shifted-spectrum", "np.maximum(values, 0)", "(values - values.min())")
bank.edit("project_psd", "rows-of-eigh", "vectors.T", "vectors", "vectors *", "vectors.T *")
bank.edit("project_psd", "not-symmetrized", "(M + M.T) / 2", "M")
bank.edit("project_psd", "factor-of-two", " / 2", "")


@bank.wrong("project_psd", "not-symmetrized")
def _(M):
    _, values, rows = np.linalg.svd(M)
    return (M + rows.T * values @ rows) / 2


@bank.wrong("project_psd", "clipped-entries")
def _(M):
    return np.maximum((M + M.T) / 2, 0)


@bank.right("project_psd")
def _(M):
    symmetric = (M + M.T) / 2
    return (symmetric + scipy.linalg.polar(symmetric)[1]) / 2


@bank.agrees("project_psd")
def _(solution, rng):
    M = points(rng, 6, 6)
    assert_allclose(solution(M), metric.project_psd(M))


bank.edit("lean_nca_gradient", "last-point-only", "+=", "=")
bank.edit("lean_nca_gradient", "own-neighbor", "distances[i] = np.inf", "pass")
bank.edit("lean_nca_gradient", "softmax-overflow", "distances.min() - ", "-")
bank.edit("lean_nca_gradient", "factor-of-two", "2 * gradient", "gradient")
bank.edit("lean_nca_gradient", "frozen-denominator", "p @ same -", "0.0 -")
bank.edit(
    "lean_nca_gradient", "table-of-pairs", "    for", "    W = np.zeros((len(X),) * 2)\n    for"
)


@bank.wrong("lean_nca_gradient", "table-of-pairs")
def _(A, X, y):
    return nca_gradient(A, X, y)


@bank.right("lean_nca_gradient")
def _(A, X, y):
    total = 0
    for start in range(0, len(X), 10):
        rows = np.arange(start, min(start + 10, len(X)))
        differences, same = X[rows, None] - X, y[rows, None] == y
        logits = -np.sum((differences @ A.T) ** 2, axis=2)
        logits[rows - start, rows] = -np.inf
        P = softmax(logits, axis=1)
        W = P * (P * same).sum(axis=1)[:, None] - P * same
        total += np.einsum("ij,ija,ijb->ab", W, differences, differences)
    return 2 * A @ total


@bank.agrees("lean_nca_gradient")
def _(solution, rng):
    arguments = problem(rng)
    assert_allclose(solution(*arguments), metric.nca_gradient(*arguments))
