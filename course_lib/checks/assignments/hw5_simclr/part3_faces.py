"""The cross-entropy, its two terms and its gradient, and its spectral relative."""

import numpy as np
from numpy.random import Generator

from course_lib import contrastive
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw5_simclr import assignment
from course_lib.checks.assignments.hw5_simclr.common import (
    LOG_OF_ZERO,
    TEMPERATURE,
    embedding,
    kernel_suspects,
    law,
    pick_suspects,
)
from course_lib.checks.mistakes import MEAN_FOR_SUM, SOFTMAX_OVERFLOW, SWAPPED_OUTPUTS
from course_lib.checks.tools import far_apart, log_shares, require_stable, with_diagonal
from course_lib.core.distances import squared_distances
from course_lib.core.softmax import spring_gradient

graph_cross_entropy = assignment.exercise("graph_cross_entropy(pi, Z, tau)", points=10)

ZERO_TIMES_INFINITY = Mistake(
    "zero-times-infinity",
    "ln q is minus infinity on the diagonal, and 0 times that is NaN. Leave those terms out.",
)
TRANSPOSED_PICKS = Mistake(
    "transposed-picks",
    "Rows and columns are swapped in `pi` or in q. In both, row i belongs to anchor i and sums "
    "to 1: check the order of the indices, the axis, and `keepdims`.",
)
KL_FOR_CROSS_ENTROPY = Mistake(
    "kl-for-cross-entropy", "This is the KL divergence: the cross-entropy less the entropy of `pi`."
)


def _require_cross_entropy(kernel: Kernel, rng: Generator, n: int, d: int) -> None:
    pi, (Z, tau) = law(rng, n), embedding(rng, n, d)
    H = contrastive.graph_cross_entropy(pi, Z, tau)[0]
    # Transposing pi and normalising the columns of q give the same number.
    log_q = log_shares(with_diagonal(-squared_distances(Z) / (2 * tau), -np.inf))
    suspects = {
        ZERO_TIMES_INFINITY: np.nan,
        MEAN_FOR_SUM: AnyOf(H / n, H / n**2, H / np.count_nonzero(pi)),
        KL_FOR_CROSS_ENTROPY: H - contrastive.graph_entropy(pi),
        TRANSPOSED_PICKS: -np.sum(pi.T * with_diagonal(log_q, 0)),
        **pick_suspects(Z, tau, lambda log_q: -np.sum(pi * with_diagonal(log_q, 0))),
    }
    kernel(pi, Z, tau).equals(H, suspects)


@graph_cross_entropy.must("be the expected InfoNCE loss, summed over the anchors", weight=7)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_cross_entropy(kernel, rng, 4, 2)
    _require_cross_entropy(kernel, rng, 6, 3)


@graph_cross_entropy.must("be right when a positive is far away", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_cross_entropy(kernel, rng, 4, 2)
    pi, (Z, tau) = law(rng, 4), far_apart(rng, 4, 2)
    require_stable(kernel(pi, Z, tau), contrastive.graph_cross_entropy(pi, Z, tau)[0], LOG_OF_ZERO)


trace_and_repulsion = assignment.exercise("trace_and_repulsion(pi, Z, tau)", points=10)

UNIT_DEGREES = Mistake(
    "unit-degrees",
    "You took every degree to be 1. The rows of `pi` sum to 1, but those of S do not: symmetrise "
    "first, and then add up the rows.",
)
NO_LAPLACIAN = Mistake("no-laplacian", "You used S itself, where its Laplacian is wanted.")
LOG_MISPLACED = Mistake(
    "log-misplaced", "Add up each row of K, take the logarithm of each total, and add up those."
)


@trace_and_repulsion.must("give the trace of the symmetrised graph's Laplacian", weight=5)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d in [(4, 2), (7, 3)]:
        pi, (Z, tau) = law(rng, n), embedding(rng, n, d)
        trace, repulsion = contrastive.trace_and_repulsion(pi, Z, tau)
        agreement = np.sum(pi * (Z @ Z.T))
        suspects = {
            SWAPPED_OUTPUTS: repulsion,
            TEMPERATURE: AnyOf(trace * tau, trace * tau**2),
            UNIT_DEGREES: (np.sum(Z * Z) - agreement) / tau,
            NO_LAPLACIAN: agreement / tau,
        }
        kernel(pi, Z, tau).unpack("trace", "repulsion")[0].equals(trace, suspects)


def _require_repulsion(kernel: Kernel, rng: Generator, n: int, d: int) -> None:
    pi, (Z, tau) = law(rng, n), embedding(rng, n, d)
    trace, repulsion = contrastive.trace_and_repulsion(pi, Z, tau)
    total = contrastive.gaussian_kernel(Z, tau).sum() - n
    suspects = {
        SWAPPED_OUTPUTS: trace,
        MEAN_FOR_SUM: repulsion / n,
        LOG_MISPLACED: AnyOf(np.exp(repulsion), np.log(total), total),
        **kernel_suspects(Z, tau, lambda scores: np.log(np.exp(scores).sum(axis=1)).sum()),
    }
    kernel(pi, Z, tau).unpack("trace", "repulsion")[1].equals(repulsion, suspects)


@trace_and_repulsion.must("give the logarithm of the normaliser as the repulsion", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_repulsion(kernel, rng, 4, 2)
    _require_repulsion(kernel, rng, 6, 3)


@trace_and_repulsion.must("give the repulsion of points that are far apart", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_repulsion(kernel, rng, 4, 2)
    pi, (Z, tau) = law(rng, 4), far_apart(rng, 4, 2)
    _, repulsion = kernel(pi, Z, tau).unpack("trace", "repulsion")
    require_stable(repulsion, contrastive.trace_and_repulsion(pi, Z, tau)[1], LOG_OF_ZERO)


gradient = assignment.exercise("graph_cross_entropy_gradient(pi, Z, tau)", points=12)

ONE_ENDED = Mistake(
    "one-ended-springs",
    "Each point is an anchor, and also a candidate of every other anchor. You counted only one of "
    "these parts, or took them to be equal, but q is not symmetric.",
)
NO_REPULSION = Mistake(
    "no-repulsion", "This is the pull alone. The denominator of q depends on `Z` as well."
)


def gradient_suspects(pi: np.ndarray, Z: np.ndarray, tau: float, scale: float = 1) -> dict:
    """What the usual mistakes make of ``scale`` times the gradient of the cross-entropy."""

    def springs(W: np.ndarray) -> np.ndarray:
        return scale * spring_gradient(W, Z) / (2 * tau)

    q = contrastive.pick_probabilities(Z, tau)
    truth = springs(pi - q)
    as_anchor = scale * np.einsum("ij,ijk->ik", pi - q, Z[:, None] - Z) / tau
    return {
        ONE_ENDED: AnyOf(as_anchor, 2 * as_anchor, truth - as_anchor),
        NO_REPULSION: springs(pi),
        **pick_suspects(Z, tau, lambda log_q: springs(pi - np.exp(log_q))),
        TEMPERATURE: AnyOf(truth * tau, truth * 2 * tau, truth * tau**2),
    }


def _require_gradient(kernel: Kernel, pi: np.ndarray, Z: np.ndarray, tau: float) -> None:
    truth = contrastive.graph_cross_entropy(pi, Z, tau)[1]
    suspects = {**gradient_suspects(pi, Z, tau), MEAN_FOR_SUM: truth / len(Z)}
    kernel(pi, Z, tau).equals(truth, suspects)


@gradient.must("be the gradient when `pi` is symmetric", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_gradient(kernel, (1 - np.eye(5)) / 4, *embedding(rng, 5, 2))


@gradient.must("be the gradient for any `pi`", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d in [(4, 1), (6, 3)]:
        _require_gradient(kernel, law(rng, n), *embedding(rng, n, d))


@gradient.must("be right when the points are far apart")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_gradient(kernel, law(rng, 4), *embedding(rng, 4, 2))
    pi, (Z, tau) = law(rng, 4), far_apart(rng, 4, 2)
    truth = contrastive.graph_cross_entropy(pi, Z, tau)[1]
    require_stable(kernel(pi, Z, tau), truth, SOFTMAX_OVERFLOW)


spectral_loss = assignment.exercise("spectral_contrastive_loss(w, Z)", points=8)

PULL_FACTOR = Mistake("pull-factor", "The first term has the wrong factor, or the wrong sign.")
PRODUCTS_NOT_SQUARED = Mistake(
    "products-not-squared", "The second term squares each inner product, one entry at a time."
)
PUSH_WEIGHTS = Mistake(
    "push-weights",
    "The second term has the wrong weights. Its two points are drawn independently, each from the "
    "marginal law.",
)
DIAGONAL_DROPPED = Mistake("diagonal-dropped", "In this loss the pairs with i = j count too.")


def _joint_law(rng: Generator, n: int) -> np.ndarray:
    half = rng.multinomial(500 - n * n, rng.dirichlet(np.ones(n * n))).reshape(n, n) + 1
    return (half + half.T) / 1000


def _require_spectral(kernel: Kernel, w: np.ndarray, Z: np.ndarray, truth: float) -> None:
    G, independent = Z @ Z.T, w.sum(axis=0) * w.sum(axis=1)[:, None]
    pull, push = np.vdot(w, G), np.vdot(independent, G * G)
    own_pull, own_push = np.trace(w * G), np.trace(independent * G * G)
    weights = [w, w * w, 1, 1 / w.size, w.sum(axis=0) ** 2]
    suspects = {
        PULL_FACTOR: AnyOf(push - pull, push + pull, push + 2 * pull),
        PRODUCTS_NOT_SQUARED: AnyOf(*(np.vdot(independent, M) - 2 * pull for M in (G, G @ G))),
        PUSH_WEIGHTS: AnyOf(*(np.sum(each * G * G) - 2 * pull for each in weights)),
        DIAGONAL_DROPPED: AnyOf(truth - own_push, truth - own_push + 2 * own_pull),
    }
    kernel(w, Z).equals(truth, suspects)


@spectral_loss.must("weigh positive pairs by `w`, and all pairs by its marginals", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d in [(3, 2), (5, 3)]:
        w, Z = _joint_law(rng, n), rng.normal(size=(n, d)).round(2)
        _require_spectral(kernel, w, Z, contrastive.spectral_contrastive_loss(w, Z)[0])


@spectral_loss.must("be minus a sum of squared eigenvalues, at the scaled eigenvectors")
def _(kernel: Kernel, rng: Generator) -> None:
    w = (_joint_law(rng, 5) + np.eye(5) / 5) / 2
    values = np.sort(np.linalg.eigvals(w / w.sum(axis=1, keepdims=True)).real)[-2:]
    Z = contrastive.spectral_contrastive_minimizer(w, 2)
    _require_spectral(kernel, w, Z, -np.sum(np.maximum(values, 0) ** 2))
