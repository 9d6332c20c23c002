"""Neighbours in the data: perplexity, each point's scale, and the joint law."""

import numpy as np
from numpy.random import Generator

from course_lib import embedding
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw6_tsne import assignment
from course_lib.checks.mistakes import (
    FAVORS_FAR,
    NOT_SQUARED,
    OWN_NEIGHBOR,
    SOFTMAX_OVERFLOW,
    WRONG_TOTAL,
)
from course_lib.checks.tools import log_shares, points, require_stable, shares, with_diagonal
from course_lib.core.distances import squared_distances

row_perplexities = assignment.exercise("row_perplexities(P)", points=6)

ENTROPY_FOR_PERPLEXITY = Mistake(
    "entropy-for-perplexity", "You have the entropy. The perplexity is its exponential."
)
MIXED_BASES = Mistake("mixed-bases", "The logarithm and the power must have the same base.")
ENTROPY_SIGN = Mistake("entropy-sign", "This is the reciprocal: the entropy has a minus sign.")
WRONG_AXIS = Mistake("wrong-axis", "Each row is one law, and needs one result. Check the axis.")
ZERO_LOG_ZERO = Mistake(
    "zero-log-zero", "In floating point, 0 times the logarithm of 0 is NaN. It should count as 0."
)


def _require_perplexities(kernel: Kernel, P: np.ndarray) -> None:
    truth, answer = 1 / np.prod(P**P, axis=1), kernel(P)
    answer.array(len(P), shapes={WRONG_AXIS: AnyOf((), P.shape[1:])}, finite=False)
    suspects = {
        ZERO_LOG_ZERO: np.nan,
        ENTROPY_FOR_PERPLEXITY: AnyOf(np.log(truth), np.log2(truth)),
        MIXED_BASES: AnyOf(2 ** np.log(truth), np.exp(np.log2(truth))),
        ENTROPY_SIGN: 1 / truth,
    }
    answer.equals(truth, suspects)


@row_perplexities.must("be the exponential of each row's entropy", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_perplexities(kernel, (rng.multinomial(97, [0.6, 0.3, 0.1], 2) + 1) / 100)
    _require_perplexities(kernel, rng.dirichlet(np.ones(4), 6))


@row_perplexities.must("count a probability of zero as nothing")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_perplexities(kernel, np.vstack([[0, 1, 0, 0], [*rng.dirichlet(np.ones(3)), 0]]))


sne_conditionals = assignment.exercise("sne_conditionals(X, betas)", points=8)

BETA_OF_COLUMN = Mistake(
    "beta-of-column", "You used the scale of the point that is picked. All of row i uses beta i."
)
BETA_MISREAD = Mistake(
    "beta-misread", "Beta is not sigma. It multiplies the squared distance, with no other factor."
)


def _require_conditionals(kernel: Kernel, X: np.ndarray, betas: np.ndarray) -> None:
    D, beta = squared_distances(X), betas[:, None]
    with_self = np.exp(log_shares(-beta * D))
    misread = (beta / 2, 1 / beta, 0.5 / beta**2, beta**2)
    suspects = {
        OWN_NEIGHBOR: AnyOf(with_self, with_diagonal(with_self, 0)),
        BETA_OF_COLUMN: shares(-betas * D),
        BETA_MISREAD: lambda: AnyOf(*(shares(-scale * D) for scale in misread)),
        NOT_SQUARED: shares(-beta * np.sqrt(D)),
        FAVORS_FAR: shares(beta * D),
        WRONG_TOTAL: lambda: AnyOf(shares(-beta * D, 0), shares(-beta * D, None)),
    }
    kernel(X, betas).equals(shares(-beta * D), suspects)


def _scaled_points(rng: Generator, n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    return points(rng, n, d) / 2, rng.permutation(np.linspace(0.1, 0.4, n).round(2))


@sne_conditionals.must("share each row among the other points, at that row's scale", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_conditionals(kernel, *_scaled_points(rng, 3, 2))
    _require_conditionals(kernel, *_scaled_points(rng, 5, 4))


@sne_conditionals.must("be right for an outlier")
def _(kernel: Kernel, rng: Generator) -> None:
    X, betas = _scaled_points(rng, 4, 2)
    _require_conditionals(kernel, X, betas)
    X[-1] += 200
    truth = shares(-betas[:, None] * squared_distances(X))
    require_stable(kernel(X, betas), truth, SOFTMAX_OVERFLOW)


find_beta = assignment.exercise("find_beta(D, perplexity)", points=14)

SIGMA_FOR_BETA = Mistake("sigma-for-beta", "This is sigma, or its square. Return beta.")
SQUARED_TWICE = Mistake("squared-twice", "`D` holds squared distances already.")
RAN_AWAY = Mistake(
    "ran-away",
    "The search ran off to one extreme. A larger beta gives a lower perplexity: do you keep the "
    "right half, and compare a perplexity with a perplexity?",
)
STOPPED_EARLY = Mistake("stopped-early", "This is close, but the search stopped too soon.")
NARROW_SEARCH = Mistake(
    "narrow-search",
    "Ordinary distances work, but here beta is very large or very small. Does the search reach "
    "that far, with enough steps, and with no exponential that overflows or vanishes?",
)
PERPLEXITY_TOLERANCE = 1e-3


def _perplexity(D: np.ndarray, beta: float) -> float:
    log_p = log_shares(-beta * (D[None] - D.min()))
    return float(np.exp(-np.sum(np.exp(log_p) * log_p)))


def _require_beta(kernel: Kernel, D: np.ndarray, target: float, cause: Mistake | None) -> None:
    answer = kernel(D, target)
    beta = float(answer.array(finite=False))
    answer.require(0 < beta < np.inf, "Beta should be a positive number.", cause or RAN_AWAY)
    reached = _perplexity(D, beta)

    def hits(*perplexities: float) -> bool:
        return any(abs(each - target) <= 1.001 * PERPLEXITY_TOLERANCE for each in perplexities)

    if not hits(reached):
        suspects = {
            SIGMA_FOR_BETA: hits(*(_perplexity(D, b) for b in (0.5 / beta / beta, 0.5 / beta))),
            BETA_MISREAD: hits(_perplexity(D, beta / 2), _perplexity(D, 1 / beta)),
            SQUARED_TWICE: hits(_perplexity(D**2, beta)),
            MIXED_BASES: hits(2 ** np.log(reached), np.exp(np.log2(reached))),
            RAN_AWAY: not 1.01 < reached < len(D) - 0.01,
            STOPPED_EARLY: abs(reached / target - 1) < 0.1,
        }
        message = f"At your beta the perplexity is {reached:.4f}, and it should be {target:g}."
        answer.fail(message, cause or suspects)


def _candidates(rng: Generator, k: int) -> tuple[np.ndarray, float]:
    """Distinct squared distances, and a perplexity well inside the range that they can reach."""
    D = rng.permutation(np.cumsum(rng.uniform(0.3, 3, k))).round(2)
    return D, round(k * rng.uniform(0.35, 0.5), 2)


@find_beta.must("reach the perplexity to within 0.001", weight=4)
def _(kernel: Kernel, rng: Generator) -> None:
    for k in (5, 9, 60):
        _require_beta(kernel, *_candidates(rng, k), cause=None)


@find_beta.must("do so in any units", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    D, target = _candidates(rng, 5)
    for scale, cause in [(1, None), (1e7, NARROW_SEARCH), (1e-7, NARROW_SEARCH)]:
        _require_beta(kernel, scale * D, target, cause)


@find_beta.must("do so for an outlier, and for a point that has one among its candidates")
def _(kernel: Kernel, rng: Generator) -> None:
    D, target = _candidates(rng, 5)
    _require_beta(kernel, D, target, None)
    _require_beta(kernel, D + 50_000, target, SOFTMAX_OVERFLOW)
    _require_beta(kernel, np.append(D, 50_000), target, SOFTMAX_OVERFLOW)


joint_affinities = assignment.exercise("joint_affinities(X, perplexity)", points=8)

NOT_SYMMETRIZED = Mistake("not-symmetrized", "A pair's probability adds up both its directions.")
NOT_DIVIDED_BY_N = Mistake(
    "not-divided-by-n", "Each row of conditionals sums to 1, so there is a factor of n to remove."
)
ONE_BETA = Mistake("one-beta", "You gave all the points one scale. Each needs its own.")


def _require_joint(kernel: Kernel, X: np.ndarray, perplexity: float) -> None:
    n, D = len(X), squared_distances(X)
    others = D[~np.eye(n, dtype=bool)].reshape(n, -1)

    def betas(table: np.ndarray) -> np.ndarray:
        return embedding.calibrate(table, perplexity).betas[:, None]

    def joint(beta: np.ndarray) -> np.ndarray:
        return embedding.symmetrize(shares(-beta * D))

    right = betas(others)
    P, C = joint(right), shares(-right * D)
    suspects = {
        NOT_SYMMETRIZED: AnyOf(C, C / n, C / (2 * n)),
        NOT_DIVIDED_BY_N: AnyOf(P * n, P * 2 * n),
        OWN_NEIGHBOR: lambda: joint(betas(D)),
        NOT_SQUARED: lambda: joint(betas(np.sqrt(others))),
        ONE_BETA: lambda: AnyOf(*map(joint, [right.mean(), *right])),
    }
    # A perplexity that is out by 0.001 moves an entry by less than this.
    kernel(X, perplexity).equals(P, suspects, rtol=5e-3)


@joint_affinities.must("calibrate every row, and symmetrise", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_joint(kernel, points(rng, 5, 3), round(rng.uniform(2.3, 2.7), 2))


@joint_affinities.must("serve a dense cluster and a sparse one at once")
def _(kernel: Kernel, rng: Generator) -> None:
    X = np.vstack([points(rng, 5, 3), 20 * points(rng, 4, 3)])
    _require_joint(kernel, X, round(rng.uniform(3.3, 3.7), 2))
