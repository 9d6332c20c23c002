"""Cuts, the eigenvectors that relax them, and the way back to clusters."""

import numpy as np
from numpy.random import Generator

from course_lib import clustering
from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close
from course_lib.checks.assignments.hw4_spectral import assignment
from course_lib.checks.assignments.hw4_spectral.part2_graphs import (
    COUNTED_EDGES,
    WRONG_NORMALIZATION,
    connected_graph,
    paths,
    shuffled,
)
from course_lib.checks.mistakes import ROWS_OF_EIGH

ratio_cut = assignment.exercise("ratio_cut(A, labels)", points=6)

BY_VOLUME = Mistake("by-volume", "This is NCut. RatioCut divides by the number of vertices.")
NOT_BALANCED = Mistake("not-balanced", "Divide each cluster's cut by that cluster's own size.")
WEIGHT_INSIDE = Mistake(
    "weight-inside", "You counted edges inside a cluster. A cut holds only those that leave it."
)
ONE_SIDE = Mistake(
    "one-side", "You counted each edge once. It belongs to the cuts of both clusters that it joins."
)
MISSED_A_CLUSTER = Mistake(
    "missed-a-cluster", "A cluster is left out. The labels run from 0 to the largest, inclusive."
)


def _require_ratio_cut(kernel: Kernel, rng: Generator, sizes: list[int]) -> None:
    while True:
        labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        A, members = connected_graph(rng, len(labels)), np.eye(len(sizes))[labels]
        leaving = A * (labels[:, None] != labels) / (members @ sizes)
        # Otherwise, counting each edge once would look like leaving a cluster out.
        if np.count_nonzero(np.triu(leaving).sum(axis=0) @ members) > 1:
            break
    volumes, inside = A.sum(axis=0) @ members, np.diag(members.T @ A @ members)
    cuts = volumes - inside
    suspects = {
        BY_VOLUME: np.sum(cuts / volumes),
        NOT_BALANCED: AnyOf(cuts.sum(), cuts.sum() / 2, cuts.sum() / len(A)),
        WEIGHT_INSIDE: AnyOf(np.sum(inside / sizes), np.sum(volumes / sizes)),
        COUNTED_EDGES: lambda: clustering.ratio_cut(np.sign(A), labels),
        MISSED_A_CLUSTER: AnyOf(*(np.sum(cuts / sizes) - cuts / sizes)),
        ONE_SIDE: AnyOf(*(half(leaving).sum() for half in (np.triu, np.tril))),
    }
    kernel(A, labels).equals(clustering.ratio_cut(A, labels), suspects)


@ratio_cut.must("be right for two clusters")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_ratio_cut(kernel, rng, [2, 3])


@ratio_cut.must("be right for any number of clusters")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_ratio_cut(kernel, rng, [3, 1, 4, 2])


spectral_embedding = assignment.exercise("spectral_embedding(A, k, normalized)", points=12)

LARGEST = Mistake("largest-eigenvalues", "These are the largest eigenvalues. Smooth means small.")
DROPPED_THE_FIRST = Mistake("dropped-the-first", "You left out the eigenvalue 0. Keep it.")
NOT_RESCALED = Mistake(
    "not-rescaled",
    "The eigenvectors of L_sym do not solve Lv = λDv until each row is rescaled by its degree.",
)
RESCALED_WRONGLY = Mistake(
    "rescaled-wrongly", "The rows are rescaled by the wrong power of the degrees."
)
COLUMN_SCALE = Mistake(
    "column-scale",
    "These are eigenvectors, but not orthonormal in the sense of the table. Use `eigh`, not "
    "`eig`, and with `normalized` do not bring the columns back to length 1.",
)


def _spectrum(A: np.ndarray, normalized: bool) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.eigh(clustering.laplacian(A, "symmetric" if normalized else "unnormalized"))


def _require_embedding(kernel: Kernel, A: np.ndarray, k: int, normalized: bool) -> None:
    vectors, values = kernel(A, k, normalized).unpack("vectors", "values")
    V, (spectrum, basis) = vectors.array(len(A), k), _spectrum(A, normalized)
    suspects = {
        LARGEST: AnyOf(spectrum[-k:], spectrum[::-1][:k]),
        DROPPED_THE_FIRST: spectrum[1 : k + 1],
        WRONG_NORMALIZATION: lambda: _spectrum(A, not normalized)[0][:k],
    }
    values.equals(spectrum[:k], suspects, atol=1e-8)
    L, degrees = clustering.laplacian(A), clustering.degrees(A)[:, None]
    masses = degrees if normalized else 1

    def solves(W: np.ndarray) -> bool:
        return close(L @ W, masses * W * spectrum[:k], atol=1e-8 * np.abs(W).max())

    causes = {
        NOT_RESCALED: lambda: normalized and solves(V / degrees**0.5),
        RESCALED_WRONGLY: lambda: any(solves(V * degrees**power) for power in (-1, 0.5)),
        ROWS_OF_EIGH: lambda: close(V, basis[:k].T),
    }
    equation = "Lv = λDv" if normalized else "Lv = λv"
    vectors.require(solves(V), f"A column does not solve {equation} for its eigenvalue.", causes)
    products = vectors.derive("VᵀDV" if normalized else "VᵀV", V.T @ (masses * V))
    products.equals(np.eye(k), {COLUMN_SCALE: products.value})


@spectral_embedding.must("give the lowest eigenvectors of L when `normalized` is false", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_embedding(kernel, connected_graph(rng, 4), 2, False)
    _require_embedding(kernel, connected_graph(rng, 5), 5, False)


@spectral_embedding.must("solve Lv = λDv when `normalized` is true", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_embedding(kernel, connected_graph(rng, 4), 2, True)
    _require_embedding(kernel, connected_graph(rng, 7), 4, True)


@spectral_embedding.must("work on a graph in several pieces, where 0 is repeated")
def _(kernel: Kernel, rng: Generator) -> None:
    A, _ = shuffled(rng, *paths(rng, [2, 4, 3]))
    for normalized in (False, True):
        _require_embedding(kernel, A, 4, normalized)


spectral_clustering = assignment.exercise("spectral_clustering(A, k, rng)", points=8)

RETURNED_CENTERS = Mistake("returned-centers", "These are the centres. Return the labels.")
WRONG_EMBEDDING = Mistake(
    "wrong-embedding",
    "In the right embedding each cluster here is almost a single point. Give k-means the rows of "
    "the lowest k eigenvectors, all k and no more, and not the rows of A.",
)
RELAXED_RATIO_CUT = Mistake(
    "relaxed-ratio-cut",
    "You cut off one loosely tied vertex, as RatioCut would. Use the normalised embedding.",
)
FEW_RUNS = Mistake(
    "few-runs", "One run of k-means often settles on worse clusters here. Do you ask it for 10?"
)


def _is_partition(answer: Answer, truth: np.ndarray) -> bool:
    k = truth.max() + 1
    answer.array(len(truth), shapes={RETURNED_CENTERS: (k, k)})
    labels = answer.integers(len(truth), below=k)
    return np.array_equal(labels[:, None] == labels, truth[:, None] == truth)


def _require_partition(answer: Answer, truth: np.ndarray, suspects: dict) -> None:
    if not _is_partition(answer, truth):
        message = "These are not the graph's clusters, under any numbering."
        sizes = np.bincount(answer.integers(len(truth)))
        answer.fail(message, {m: fits(sizes) for m, fits in suspects.items()}, truth)


@spectral_clustering.must("find long, thin clusters that weak edges join", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for sizes in ([3, 4], [3, 14, 5, 4]):
        A, truth = paths(rng, sizes)
        weak = np.diag(0.001 * np.diff(truth), 1)
        A, truth = shuffled(rng, A + weak + weak.T, truth)
        _require_partition(kernel(A, len(sizes), rng), truth, {WRONG_EMBEDDING: np.any})


@spectral_clustering.must("not be misled by uneven degrees")
def _(kernel: Kernel, rng: Generator) -> None:
    # Three paths are joined at their heavy first edges, and the last vertex hangs by a thread.
    A, truth = paths(rng, [5, 5, 5])
    for first in (0, 5, 10):
        other = (first + 5) % 15
        for i, j, weight in [(first, first + 1, 200), (first, other, 0.2)]:
            A[i, j] = A[j, i] = weight
    A[13, 14] = A[14, 13] = 0.001
    A, truth = shuffled(rng, A, truth)
    suspects = {RELAXED_RATIO_CUT: lambda sizes: 1 in sizes, NOT_RESCALED: lambda s: s.max() > 5}
    _require_partition(kernel(A, 3, rng), truth, suspects)


def treacherous_path() -> tuple[np.ndarray, np.ndarray]:
    """A graph, and its best clusters, which one run of k-means finds 40 to 50 times in 100."""
    truth = np.repeat(np.arange(5), [2, 5, 2, 5, 2])
    one_way = np.diag(np.where(np.diff(truth), 0.37, 1), 1)
    return one_way + one_way.T, truth


@spectral_clustering.must("find the best clusters where one run of k-means often misses them")
def _(kernel: Kernel, rng: Generator) -> None:
    # Ten runs all miss with probability below 0.6^10, and in 6 of at most 30 calls with
    # probability below 1e-7. One run gets 10 ahead less than once in 400 times.
    hits = misses = 0
    while hits - 3 * misses < 10:
        A, truth = shuffled(rng, *treacherous_path())
        answer = kernel(A, 5, rng)
        if _is_partition(answer, truth):
            hits += 1
        else:
            misses += 1
            message = f"It missed the best clusters in {misses} of {hits + misses} such calls."
            answer.require(misses < 6, message, FEW_RUNS, truth)
