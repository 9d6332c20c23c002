"""Pick graphs: the embedding's law, drawing from a law, and the probability of a draw."""

import numpy as np
from numpy.random import Generator

from course_lib import contrastive
from course_lib.checks import Answer, AnyOf, Kernel, Mistake, fork
from course_lib.checks.assignments.hw5_simclr import assignment
from course_lib.checks.assignments.hw5_simclr.common import LOG_OF_ZERO, embedding, pick_suspects
from course_lib.checks.assignments.hw5_simclr.part1_losses import NO_LOGARITHM
from course_lib.checks.mistakes import (
    IGNORED_GENERATOR,
    MEAN_FOR_SUM,
    OWN_NEIGHBOR,
    SOFTMAX_OVERFLOW,
    WRONG_TOTAL,
)
from course_lib.checks.tools import far_apart, frequency_margin, require_stable, with_diagonal

pick_probabilities = assignment.exercise("pick_probabilities(Z, tau)", points=8)

NOT_NORMALIZED = Mistake(
    "not-normalized", "These are raw weights. Divide by their totals to make probabilities."
)
STILL_LOGARITHMS = Mistake("still-logarithms", "These are the logarithms of the probabilities.")


def _require_picks(kernel: Kernel, Z: np.ndarray, tau: float) -> None:
    q, K = contrastive.pick_probabilities(Z, tau), contrastive.gaussian_kernel(Z, tau)
    suspects = {
        **pick_suspects(Z, tau, np.exp),
        NOT_NORMALIZED: AnyOf(K, with_diagonal(K, 0)),
        STILL_LOGARITHMS: np.log(q),
    }
    kernel(Z, tau).equals(q, suspects)


@pick_probabilities.must("share each row among the other points, by the kernel", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d in [(3, 2), (5, 4)]:
        _require_picks(kernel, *embedding(rng, n, d))


@pick_probabilities.must("be right when the points are far apart")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_picks(kernel, *embedding(rng, 4, 2))
    Z, tau = far_apart(rng, 4, 2)
    Z[-1] += 50  # so that one shift cannot serve every row
    require_stable(kernel(Z, tau), contrastive.pick_probabilities(Z, tau), SOFTMAX_OVERFLOW)


sample_pick_graphs = assignment.exercise("sample_pick_graphs(A, count, rng)", points=10)

EDGES_REVERSED = Mistake(
    "edges-reversed", "You read the matrix the wrong way round. The choices of i are in row i."
)
WEIGHTS_IGNORED = Mistake("weights-ignored", "The picks are uniform, whatever their weights.")
ALWAYS_HEAVIEST = Mistake("always-heaviest", "You always take the heaviest edge. Draw one.")
ONE_GRAPH = Mistake("one-graph", "Every row is the same graph. Draw each one afresh.")
SHARED_DRAW = Mistake(
    "shared-draw", "The picks within a graph move together. Each needs its own random number."
)


def _ring(rng: Generator, shares: list[float]) -> np.ndarray:
    """Weights in which each object likes those after it, in a random order, by these shares."""
    n = len(shares) + 1
    order = rng.permutation(n)
    ring = np.array([np.roll([0.5, *shares], i) for i in range(n)])
    return ring[np.ix_(order, order)] * rng.integers(2, 9, (n, 1))


def _graphs(answer: Answer, A: np.ndarray, count: int) -> np.ndarray:
    objects = np.arange(len(A))
    graphs = answer.integers(count, len(A), below=len(A))
    answer.require(graphs != objects, "An object picked itself.", OWN_NEIGHBOR)
    suspects = {EDGES_REVERSED: A[graphs, objects] > 0}
    answer.require(A[objects, graphs] > 0, "It used an edge of weight zero.", suspects)
    return graphs


def _require_law(kernel: Kernel, rng: Generator, shares: list[float], jointly: bool) -> None:
    A, count = _ring(rng, shares), 2000
    answer, n, margin = kernel(A, count, rng), len(A), frequency_margin(count)
    graphs = _graphs(answer, A, count)
    pi, reverse = (
        B / B.sum(axis=1, keepdims=True) for B in (with_diagonal(M, 0) for M in (A, A.T))
    )
    suspects = {ALWAYS_HEAVIEST: graphs == pi.argmax(axis=1), ONE_GRAPH: True}
    answer.require(np.any(graphs != graphs[0]), "All the graphs are equal.", suspects)
    picked = np.eye(n)[graphs]
    seen = answer.derive("how often i picked j", picked.mean(axis=0))
    laws = {WEIGHTS_IGNORED: (1 - np.eye(n)) / (n - 1), EDGES_REVERSED: reverse}
    seen.equals(pi, laws, atol=margin)
    if jointly:
        for i, k in zip(*np.triu_indices(n, 1), strict=True):
            both = picked[:, i].T @ picked[:, k] / count
            pair = answer.derive(f"how often {i} picked the row, and {k} the column", both)
            pair.equals(np.outer(pi[i], pi[k]), {SHARED_DRAW: both}, atol=margin)


@sample_pick_graphs.must("pick other objects in proportion to their weights", weight=5)
def _(kernel: Kernel, rng: Generator) -> None:
    A = _ring(rng, [0.5, 0.25, 0, 0, 0, 0, 0])
    _graphs(kernel(A, 3, rng), A, 3)
    _require_law(kernel, rng, [0.7, 0.22, 0.08], jointly=False)


@sample_pick_graphs.must("let the objects choose independently", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    A = _ring(rng, [0.5, 0.25, 0, 0, 0, 0, 0])
    _graphs(kernel(A, 1, rng), A, 1)
    _require_law(kernel, rng, [0.55, 0.4, 0.05], jointly=True)


@sample_pick_graphs.must("take its randomness from `rng`", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    A, generator = _ring(rng, [0.5, 0.5, 0, 0, 0, 0, 0]), fork(rng)
    first, again, other = (kernel(A, 6, source) for source in (generator, generator, rng))
    same, stuck = (np.array_equal(_graphs(x, A, 6), _graphs(first, A, 6)) for x in (again, other))
    again.require(same, "Two generators in one state gave different answers.", IGNORED_GENERATOR)
    other.require(not stuck, "Two different generators gave the same answer.", IGNORED_GENERATOR)


graph_log_probability = assignment.exercise("graph_log_probability(graph, A)", points=6)


def _require_log_probability(kernel: Kernel, rng: Generator, n: int, diagonal: float) -> None:
    A, objects = with_diagonal(rng.uniform(0.5, 9, (n, n)).round(2), diagonal), np.arange(n)
    graph = np.minimum(objects + 1, n - 1)
    graph[-1] = rng.integers(n - 2)
    others, truth = with_diagonal(A, 0), contrastive.graph_log_probability(graph, A)
    raw, backwards = np.log(A[objects, graph]).sum(), np.log(A[graph, objects]).sum()
    totals = [np.log(others.sum(axis=axis)).sum() for axis in (0, 1)]
    suspects = {
        NO_LOGARITHM: np.exp(truth),
        MEAN_FOR_SUM: truth / n,
        NOT_NORMALIZED: raw,
        OWN_NEIGHBOR: raw - np.log(A.sum(axis=1)).sum(),
        EDGES_REVERSED: AnyOf(*(backwards - total for total in totals)),
        WRONG_TOTAL: AnyOf(raw - totals[0], *(raw - k * np.log(others.sum()) for k in (1, n))),
    }
    kernel(graph, A).equals(truth, suspects)


@graph_log_probability.must("be right for weights with a zero diagonal", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_log_probability(kernel, rng, 4, diagonal=0)


@graph_log_probability.must("ignore the diagonal", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_log_probability(kernel, rng, 4, diagonal=3)


@graph_log_probability.must("be right for a very unlikely graph")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_log_probability(kernel, rng, 4, diagonal=0)
    A, graph = with_diagonal(rng.uniform(0.5, 2, (80, 80)), 0), np.roll(np.arange(80), 1)
    A[np.arange(80), graph] *= 1e-4
    require_stable(kernel(graph, A), contrastive.graph_log_probability(graph, A), LOG_OF_ZERO)
