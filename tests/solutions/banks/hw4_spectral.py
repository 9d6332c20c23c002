"""Answers to Assignment 4."""

import itertools
import math

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from course_lib import clustering
from course_lib.checks.assignments.hw4_spectral.part2_graphs import connected_graph
from course_lib.checks.tools import points
from solutions.hw4_spectral import (
    kmeans,
    kmeans_cost,
    kmeans_plus_plus,
    laplacian,
    lloyd_step,
    spectral_embedding,
)
from tests.solutions.bank import Bank

bank = Bank("hw4_spectral")


def blobs(rng):
    return rng.normal(size=(30, 3)) + 20 * np.eye(3).repeat(10, axis=0)


def together(labels):
    return labels[:, None] == labels


bank.edit("kmeans_cost", "mean-for-sum", ".sum()", ".mean()")
bank.edit("kmeans_cost", "not-squared", "squared.min", "np.sqrt(squared).min")
bank.edit("kmeans_cost", "nearest-point", "axis=1", "axis=0")
bank.edit("kmeans_cost", "farthest-center", ".min(", ".max(")
bank.edit("kmeans_cost", "every-center", ".min(axis=1)", "")
bank.edit("kmeans_cost", "shape-mismatch", "X[:, None]", "X")


@bank.right("kmeans_cost")
def _(X, centers):
    return sum(min(math.dist(x, c) for c in centers) ** 2 for x in X)


@bank.agrees("kmeans_cost")
def _(solution, rng):
    X, centers = points(rng, 30, 4), points(rng, 5, 4)
    assert_allclose(solution(X, centers), clustering.kmeans_cost(X, centers))


bank.edit("lloyd_step", "farthest-center", "argmin", "argmax")
bank.edit("lloyd_step", "not-euclidean", "(X[:, None] - centers) ** 2", "abs(X[:, None] - centers)")
bank.edit("lloyd_step", "changed-input", ".copy()", "")
bank.edit("lloyd_step", "empty-cluster", "set(labels.tolist())", "range(len(centers))")
bank.edit("lloyd_step", "empty-cluster", "centers.copy()", "np.zeros_like(centers)")
bank.edit("lloyd_step", "mean-of-entries", "mean(axis=0)", "mean()")
bank.edit("lloyd_step", "sum-for-mean", ".mean(", ".sum(")
bank.edit("lloyd_step", "not-moved", "return moved", "return centers")
bank.edit("lloyd_step", "swapped-outputs", "moved, labels", "labels, moved")


@bank.wrong("lloyd_step", "relabeled")
def _(X, centers):
    moved, _ = lloyd_step(X, centers)
    return moved, lloyd_step(X, moved)[1]


@bank.right("lloyd_step")
def _(X, centers):
    backwards = range(len(centers))[::-1]
    labels = [min(backwards, key=lambda j: math.dist(x, centers[j])) for x in X]
    groups = [[x for x, a in zip(X, labels, strict=True) if a == j] for j in range(len(centers))]
    return [sum(g) / len(g) if g else c for g, c in zip(groups, centers, strict=True)], labels


@bank.agrees("lloyd_step")
def _(solution, rng):
    X, centers = points(rng, 30, 4), points(rng, 8, 4)
    for ours, theirs in zip(solution(X, centers), clustering.lloyd_step(X, centers), strict=True):
        assert_allclose(ours, theirs)


DRAW, CHANCES = "rng.choice(len(X), p=nearest / nearest.sum())", "nearest / nearest.sum()"
bank.edit("kmeans_plus_plus", "not-squared", "axis=1)", "axis=1) ** 0.5")
bank.edit("kmeans_plus_plus", "squared-twice", "axis=1)", "axis=1) ** 2")
bank.edit("kmeans_plus_plus", "uniform-draws", CHANCES, "(nearest > 0) / np.sum(nearest > 0)")
bank.edit("kmeans_plus_plus", "always-farthest", DRAW, "nearest.argmax()")
bank.edit("kmeans_plus_plus", "not-nearest-center", "np.minimum(nearest, ", "(")
bank.edit("kmeans_plus_plus", "not-nearest-center", DRAW, "rng.choice(len(X))")
bank.edit("kmeans_plus_plus", "fixed-first-center", "rng.integers(len(X))", "0")
bank.edit("kmeans_plus_plus", "fixed-first-center", "integers(len(X))", "integers(k)")
bank.edit("kmeans_plus_plus", "ignored-generator", "rng.choice", "np.random.choice")
bank.edit("kmeans_plus_plus", None, "np.sum(", "np.min(")
bank.edit("kmeans_plus_plus", "other-norm", "np.sum(", "np.max(")
bank.edit("kmeans_plus_plus", "other-norm", "sum((", "sum(abs(", " ** 2, axis=1)", ", axis=1) ** 2")
bank.edit("kmeans_plus_plus", "returned-indices", "return X[chosen]", "return chosen")


@bank.right("kmeans_plus_plus")
def _(X, k, rng):
    centers = [rng.permutation(X)[0]]
    for _ in range(k - 1):
        weights = np.array([min(math.dist(x, c) for c in centers) ** 2 for x in X])
        centers.append(X[np.argmax(weights / rng.exponential(size=len(X)))])  # a race of clocks
    return centers


@bank.agrees("kmeans_plus_plus")
def _(solution, rng):
    # The two draw differently, so compare how often the far point comes second: about 0.56.
    X = np.array([[0.0], [1.0], [3.0]])
    ours = [solution(X, 2, rng)[1, 0] == 3 for _ in range(500)]
    theirs = [clustering.kmeans_plus_plus(X, 2, random_state=rng).indices[1] for _ in range(500)]
    assert abs(np.mean(ours) - np.mean(np.equal(theirs, 2))) < 0.17


SETTLED = "while not np.array_equal(centers, previous)"
BEST = "min(runs, key=lambda run: kmeans_cost(X, run[0]))"
bank.edit("kmeans", "stopped-early", SETTLED, "for _ in range(2)")
bank.edit("kmeans", "stopped-early", SETTLED, "while np.all(centers != previous)")
bank.edit("kmeans", "poor-start", "kmeans_plus_plus(X, k, rng)", "rng.permutation(X)[:k]")
bank.edit("kmeans", "not-the-best-run", BEST, "runs[-1]")
bank.edit("kmeans", "not-the-best-run", "min(", "max(")
bank.edit("kmeans", "one-run", "range(n_init)", "range(1)")
bank.edit("kmeans", "one-run", "k, rng)", "k, np.random.default_rng(0))")
bank.edit("kmeans", "mismatched-runs", BEST, BEST + "[0], labels")
bank.edit("kmeans", "swapped-outputs", BEST, BEST + "[::-1]")


@bank.right("kmeans")
def _(X, k, n_init, rng):
    best = np.inf, None
    for seed in rng.integers(2**32, size=n_init):
        centers, cost = kmeans_plus_plus(X, k, np.random.default_rng(seed))[::-1], np.inf
        while cost > (cost := kmeans_cost(X, centers)):
            centers, labels = lloyd_step(X, centers)
        if cost < best[0]:
            best = cost, [centers.tolist(), labels.tolist()]
    return best[1]


@bank.agrees("kmeans")
def _(solution, rng):
    X = blobs(rng)
    (centers, labels), theirs = solution(X, 3, 10, rng), clustering.kmeans(X, 3, random_state=rng)
    assert_allclose(centers[labels], theirs.centers[theirs.labels], atol=1e-9)


EITHER, NO_LOOPS = "np.maximum(chose, chose.T)", "np.fill_diagonal(squared, np.inf)"
bank.edit("knn_graph", "one-way-edges", EITHER, "chose")
bank.edit("knn_graph", "mutual-neighbors", "np.maximum", "np.minimum")
bank.edit("knn_graph", "added-directions", EITHER, "chose + chose.T")
bank.edit("knn_graph", "added-directions", EITHER, "(chose + chose.T) / 2")
bank.edit("knn_graph", "own-neighbor", NO_LOOPS, "pass")
bank.edit("knn_graph", "neighbor-count", ":k]", ": k + 1]")
bank.edit("knn_graph", "farthest-points", NO_LOOPS, "pass", ":k]", "-k:]")
bank.edit("knn_graph", "skipped-the-first", NO_LOOPS, "pass", ":k]", "1 : k + 1]")
bank.edit("knn_graph", "skipped-the-first", NO_LOOPS, "squared[squared == 0] = np.inf")


@bank.right("knn_graph")
def _(X, k):
    A = [[False] * len(X) for _ in X]
    for i, x in enumerate(X):
        others = sorted((math.dist(x, y), -j) for j, y in enumerate(X) if j != i)
        for _, j in others[:k]:
            A[i][-j] = A[-j][i] = True
    return A


@bank.agrees("knn_graph")
def _(solution, rng):
    X = rng.normal(size=(30, 4))
    assert_array_equal(solution(X, 5), clustering.knn_graph(X, 5).toarray())


SCALE = "np.sqrt(np.outer(degrees, degrees))"
bank.edit("laplacian", "wrong-sign", "np.diag(degrees) - A", "A - np.diag(degrees)")
bank.edit("laplacian", "counted-edges", "A.sum", "(A > 0).sum")
bank.edit("laplacian", "degrees-broadcast", "np.diag(degrees)", "degrees")
bank.edit("laplacian", "wrong-normalization", "if normalized", "if False")
bank.edit("laplacian", "one-sided-scaling", SCALE, "degrees[:, None]")
bank.edit("laplacian", "degree-power", "np.sqrt", "")
bank.edit("laplacian", "entrywise-product", "/ " + SCALE, "* np.diag(degrees**-0.5) ** 2")


@bank.right("laplacian")
def _(A, normalized):
    if normalized:
        root = np.diag(sum(A) ** -0.5)
        return np.eye(len(A)) - root @ A @ root
    unit = np.eye(len(A))
    pairs = itertools.combinations(range(len(A)), 2)
    return sum(A[i, j] * np.outer(unit[i] - unit[j], unit[i] - unit[j]) for i, j in pairs)


@bank.agrees("laplacian")
def _(solution, rng):
    A = connected_graph(rng, 12)
    assert_allclose(solution(A, False), clustering.laplacian(A))
    assert_allclose(solution(A, True), clustering.laplacian(A, "symmetric"))


bank.edit("count_components", "exact-zero", "< 1e-8", "== 0")
bank.edit("count_components", "loose-tolerance", "1e-8", "1e-3")
bank.edit("count_components", "counted-the-rest", "<", ">")
bank.edit("count_components", "spectrum-of-a", "laplacian(A, False)", "A")
bank.edit("count_components", "lone-vertex", "(A, False)", "(A[A.any(0)][:, A.any(0)], True)")


@bank.right("count_components")
def _(A):
    reachable = np.linalg.matrix_power((A > 0) | np.eye(len(A), dtype=bool), len(A))
    return len({tuple(row) for row in reachable})


@bank.right("count_components")
def _(A):
    return np.sum(abs(np.linalg.eigvals(laplacian(A, False))) < 1e-4)


@bank.right("count_components")
def _(A):
    return len(A) - np.linalg.matrix_rank(laplacian(A, False), 1e-11)


@bank.agrees("count_components")
def _(solution, rng):
    A = clustering.knn_graph(rng.normal(size=(40, 2)), 2, "both").toarray()
    assert solution(A) == clustering.connected_components(A).n_components


bank.edit("ratio_cut", "by-volume", "/ inside.sum()", "/ A[inside].sum()")
bank.edit("ratio_cut", "not-balanced", " / inside.sum()", "")
bank.edit("ratio_cut", "not-balanced", "/ inside.sum()", "/ len(inside)")
bank.edit("ratio_cut", "weight-inside", "[:, ~inside]", "")
bank.edit("ratio_cut", "counted-edges", "A[inside]", "(A > 0)[inside]")
bank.edit("ratio_cut", "missed-a-cluster", "np.unique(labels)", "range(labels.max())")
bank.edit("ratio_cut", "one-side", "A[inside]", "np.tril(A)[inside]")
bank.edit("ratio_cut", "factor-of-two", "return total", "return total / 2")


@bank.right("ratio_cut")
def _(A, labels):
    V = np.eye(max(labels) + 1)[labels] / np.sqrt(np.bincount(labels))
    return np.trace(V.T @ laplacian(A, False) @ V)


@bank.agrees("ratio_cut")
def _(solution, rng):
    A, labels = connected_graph(rng, 20), rng.permutation(20) % 3
    assert_allclose(solution(A, labels), clustering.ratio_cut(A, labels))


LOWEST = "vectors[:, :k], values[:k]"
bank.edit("spectral_embedding", "largest-eigenvalues", LOWEST, "vectors[:, -k:], values[-k:]")
bank.edit("spectral_embedding", "dropped-the-first", LOWEST, LOWEST.replace(":k", "1 : k + 1"))
bank.edit("spectral_embedding", "rows-of-eigh", "vectors[:, :k]", "vectors[:k].T")
bank.edit("spectral_embedding", "transposed", "vectors[:, :k]", "vectors[:, :k].T")
bank.edit("spectral_embedding", "not-rescaled", "if normalized", "if False")
bank.edit("spectral_embedding", "rescaled-wrongly", "vectors /", "vectors *")
bank.edit("spectral_embedding", "rescaled-wrongly", "np.sqrt", "")
bank.edit("spectral_embedding", "wrong-normalization", "(A, normalized)", "(A, False)")
bank.edit("spectral_embedding", "swapped-outputs", LOWEST, "values[:k], vectors[:, :k]")


@bank.wrong("spectral_embedding", "column-scale")
def _(A, k, normalized):
    vectors, values = spectral_embedding(A, k, normalized)
    return vectors / np.linalg.norm(vectors, axis=0), values


@bank.right("spectral_embedding")
def _(A, k, normalized):
    D = np.diag(A.sum(axis=0))
    values, vectors = scipy.linalg.eigh(D - A, D if normalized else None)
    return (-vectors[:, :k]).tolist(), list(values[:k])


@bank.agrees("spectral_embedding")
def _(solution, rng):
    A = connected_graph(rng, 15)
    for normalized, kind in [(False, "unnormalized"), (True, "random_walk")]:
        ours, theirs = solution(A, 4, normalized), clustering.spectral_embedding(A, 4, kind)
        assert_allclose(ours[0] @ ours[0].T, theirs.vectors @ theirs.vectors.T, atol=1e-8)
        assert_allclose(ours[1], theirs.eigenvalues, atol=1e-10)


bank.edit("spectral_clustering", "relaxed-ratio-cut", "True", "False")
bank.edit("spectral_clustering", "wrong-embedding", "kmeans(rows", "kmeans(A")
bank.edit("spectral_clustering", "wrong-embedding", "(A, k,", "(A, k + 2,")
bank.edit("spectral_clustering", "few-runs", "k, 10,", "k, 1,")
bank.edit("spectral_clustering", "returned-centers", "_, labels", "labels, _")


@bank.wrong("spectral_clustering", "not-rescaled")
def _(A, k, rng):
    return kmeans(np.linalg.eigh(laplacian(A, True))[1][:, :k], k, 10, rng)[1]


@bank.right("spectral_clustering")
def _(A, k, rng):
    values, vectors = np.linalg.eig(A / A.sum(axis=1, keepdims=True))
    rows = vectors[:, np.argsort(-values.real)[:k]].real
    return (k - 1 - kmeans(rows, k, 10, rng)[1]).tolist()


@bank.agrees("spectral_clustering")
def _(solution, rng):
    A = clustering.gaussian_graph(blobs(rng), sigma=8)
    theirs = clustering.spectral_clustering(A, 3, random_state=rng)
    assert_array_equal(together(solution(A, 3, rng)), together(theirs))


PRODUCT = "w = shift * v - (np.bincount(i, gaps, n) - np.bincount(j, gaps, n))"
OVERWRITING = "w = shift * v; w[i] -= gaps; w[j] += gaps"
bank.edit("lean_fiedler_vector", "step-count", "range(steps)", "range(steps + 1)")
bank.edit("lean_fiedler_vector", "mean-kept", " - w.mean()", "")
bank.edit("lean_fiedler_vector", "wrong-shift", "2 * ", "")
bank.edit("lean_fiedler_vector", "wrong-shift", "edges.ravel()", "i")
bank.edit("lean_fiedler_vector", "not-flipped", "shift * v - ", "")
bank.edit("lean_fiedler_vector", "one-end", " - np.bincount(j, gaps, n)", "")
bank.edit("lean_fiedler_vector", "one-end", " - np.bincount(j, gaps, n)", "", "edges.ravel()", "i")
bank.edit("lean_fiedler_vector", "repeated-index", PRODUCT, OVERWRITING)
bank.edit("lean_fiedler_vector", "unlisted-vertex", "len(start)", "edges.max() + 1")
bank.edit("lean_fiedler_vector", "formed-a-matrix", "v[i] -", "np.eye(n, dtype=bool)[i] @ v -")


@bank.right("lean_fiedler_vector")
def _(edges, start, steps):
    neighbors, v = [[] for _ in start], list(start)
    for i, j in edges.tolist():
        neighbors[i].append(j)
        neighbors[j].append(i)
    c = 2 * max(map(len, neighbors))
    for _ in range(steps):
        w = [c * v[i] - sum(v[i] - v[j] for j in near) for i, near in enumerate(neighbors)]
        v = np.subtract(np.mean(w), w) / (np.std(w) * len(w) ** 0.5)
    return v


@bank.right("lean_fiedler_vector")
def _(edges, start, steps):
    A = scipy.sparse.csr_array((np.ones(len(edges)), edges.T), shape=(len(start),) * 2)
    degrees, v = (A + A.T).sum(axis=0), start - start.mean()
    for _ in range(steps):
        v = (2 * degrees.max() - degrees) * v + (A + A.T) @ v
    return v / np.linalg.norm(v)


@bank.agrees("lean_fiedler_vector")
def _(solution, rng):
    A = np.sign(scipy.linalg.block_diag(connected_graph(rng, 5), connected_graph(rng, 6)))
    A[4, 5] = A[5, 4] = 1
    ours = solution(np.argwhere(np.triu(A)), rng.normal(size=11), 1000)
    assert_allclose(abs(ours @ clustering.spectral_embedding(A, 2, "unnormalized")[0][:, 1]), 1)
