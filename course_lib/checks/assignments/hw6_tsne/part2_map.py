"""Neighbours on the map: Student's Q, and its divergence from P."""

import numpy as np
from numpy.random import Generator

from course_lib import embedding
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw6_tsne import assignment
from course_lib.checks.assignments.hw6_tsne.part1_data import ZERO_LOG_ZERO
from course_lib.checks.mistakes import LOG_BASE, MEAN_FOR_SUM, NOT_SQUARED, OWN_NEIGHBOR
from course_lib.checks.tools import points, require_stable, with_diagonal
from course_lib.core.distances import squared_distances

student_affinities = assignment.exercise("student_affinities(Z)", points=8)

ROW_TOTALS = Mistake("row-totals", "You normalised each row. Q has one total, over all pairs.")
NO_TOTAL = Mistake("no-total", "These are the kernel's weights. Q divides them by their total.")
WRONG_KERNEL = Mistake("wrong-kernel", "This is another kernel. Look again at the formula for k.")
LOST_TWIN = Mistake(
    "lost-twin", "Two points in one place still form a pair. Leave out the diagonal, and no more."
)


def joint_law(rng: Generator, n: int) -> np.ndarray:
    """A symmetric P, in thousandths, that is positive off its diagonal."""
    pairs, half = n * (n - 1) // 2, np.zeros((n, n))
    half[np.triu_indices(n, 1)] = rng.multinomial(500 - pairs, rng.dirichlet(np.ones(pairs))) + 1
    return (half + half.T) / 1000


def wrong_qs(Z: np.ndarray, gaussian: bool = False) -> dict[Mistake, list[np.ndarray]]:
    """What the usual mistakes make of Q."""
    D = squared_distances(Z)
    kernels = [np.exp(-D), 1 / (1 + D), np.exp(-D / 2), (1 + D) ** -2, (1 + np.sqrt(D)) ** -2]
    full = kernels.pop(0 if gaussian else 1)
    unsquared = np.exp(-np.sqrt(D)) if gaussian else 1 / (1 + np.sqrt(D))

    def normalized(weights: np.ndarray, axis: int | None = None) -> np.ndarray:
        weights = with_diagonal(weights, 0)
        return weights / weights.sum(axis=axis, keepdims=True)

    return {
        OWN_NEIGHBOR: [full / full.sum(), with_diagonal(full, 0) / full.sum()],
        ROW_TOTALS: [normalized(full, 1), normalized(full, 1) / len(Z)],
        NO_TOTAL: [full, with_diagonal(full, 0)],
        NOT_SQUARED: [normalized(unsquared)],
        WRONG_KERNEL: [normalized(weights) for weights in kernels],
    }


def _require_q(kernel: Kernel, Z: np.ndarray) -> None:
    Q = embedding.map_affinities(Z)
    apart = Q * (squared_distances(Z) > 0)
    suspects = {mistake: AnyOf(*variants) for mistake, variants in wrong_qs(Z).items()}
    kernel(Z).equals(Q, {**suspects, LOST_TWIN: apart / apart.sum()})


@student_affinities.must("share one total among all pairs, by Student's kernel", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_q(kernel, points(rng, 3, 2))
    _require_q(kernel, points(rng, 6, 3))


@student_affinities.must("count two points in one place as a pair")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_q(kernel, points(rng, 3, 2)[[0, 1, 2, 1]])


kl_divergence = assignment.exercise("kl_divergence(P, Q)", points=6)

KL_REVERSED = Mistake("kl-reversed", "This is KL(Q || P). The weights come from P.")
CROSS_ENTROPY = Mistake(
    "cross-entropy-for-kl", "This is the cross-entropy, which is not 0 even when Q equals P."
)
CLIPPED = Mistake(
    "clipped", "A tiny q has been clipped, padded or left out. Its term must count in full."
)


def _surprise(P: np.ndarray, Q: np.ndarray) -> float:
    """The cross-entropy. As 0 ** 0 is 1, the terms that P rules out vanish."""
    return -np.log(np.prod(Q**P))


def _require_kl(kernel: Kernel, P: np.ndarray, Q: np.ndarray) -> None:
    kl = _surprise(P, Q) - _surprise(P, P)
    suspects = {
        ZERO_LOG_ZERO: np.nan,
        KL_REVERSED: _surprise(Q, P) - _surprise(Q, Q),
        CROSS_ENTROPY: _surprise(P, Q),
        LOG_BASE: AnyOf(kl / np.log(2), kl / np.log(10)),
        MEAN_FOR_SUM: AnyOf(*(kl / count for count in (len(P), P.size, np.count_nonzero(P)))),
    }
    kernel(P, Q).equals(kl, suspects, atol=1e-8)


@kl_divergence.must("weigh the logarithm of each ratio by P", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n in (4, 6):
        _require_kl(kernel, joint_law(rng, n), joint_law(rng, n))


@kl_divergence.must("skip the pairs that P rules out", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    P = joint_law(rng, 4)
    P[0, 1] = P[1, 0] = 0
    _require_kl(kernel, P / P.sum(), joint_law(rng, 4))


@kl_divergence.must("charge in full for a pair that Q all but rules out")
def _(kernel: Kernel, rng: Generator) -> None:
    P, Q = joint_law(rng, 4), joint_law(rng, 4)
    _require_kl(kernel, P, Q)
    Q[0, 1] = Q[1, 0] = 1e-80
    Q /= Q.sum()
    require_stable(kernel(P, Q), _surprise(P, Q) - _surprise(P, P), CLIPPED)
