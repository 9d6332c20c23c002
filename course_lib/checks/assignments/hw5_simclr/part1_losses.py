"""InfoNCE, from one softmax to a whole batch."""

import numpy as np
from numpy.random import Generator

from course_lib import contrastive
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw5_simclr import assignment
from course_lib.checks.assignments.hw5_simclr.common import (
    LOG_OF_ZERO,
    TEMPERATURE,
    embedding,
    wrong_scores,
)
from course_lib.checks.mistakes import OWN_NEIGHBOR, SOFTMAX_OVERFLOW, SUM_FOR_MEAN, WRONG_TOTAL
from course_lib.checks.tools import far_apart, log_shares, require_stable, with_diagonal
from course_lib.core.distances import squared_distances

log_softmax = assignment.exercise("log_softmax(scores)", points=6)

NO_LOGARITHM = Mistake("no-logarithm", "This is a probability, where its logarithm is wanted.")
SHIFTED_ONCE = Mistake(
    "shifted-once", "A row is off by a constant. Shift both terms of the formula, or neither."
)
RULED_OUT = Mistake("ruled-out", "A score of `-np.inf` must stay so, and count for nothing.")


def _planted(rng: Generator, n: int, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores made from the logarithms of probabilities, which are returned too."""
    log_p = np.log(rng.dirichlet(np.full(m, 3), n))
    return log_p + rng.uniform(2, 5, (n, 1)), log_p


def _require_shares(kernel: Kernel, scores: np.ndarray, log_p: np.ndarray) -> None:
    peaks = scores.max(axis=1, keepdims=True)
    shifted = scores - peaks
    suspects = {
        NO_LOGARITHM: np.exp(log_p),
        WRONG_TOTAL: AnyOf(*(log_shares(s, a) for s in (scores, shifted) for a in (0, None))),
        SHIFTED_ONCE: AnyOf(log_p + peaks, log_p - peaks),
    }
    kernel(scores).equals(log_p, suspects)


@log_softmax.must("give the logarithm of each score's share of its row", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, m in [(2, 3), (4, 4)]:
        _require_shares(kernel, *_planted(rng, n, m))


@log_softmax.must("survive rows of very large and very small scores", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    scores, log_p = _planted(rng, 2, 3)
    _require_shares(kernel, scores, log_p)
    require_stable(kernel(scores + np.array([[2000], [-2000]])), log_p, SOFTMAX_OVERFLOW)


@log_softmax.must("be right for a hopeless candidate, and for one that is ruled out", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    scores, log_p = _planted(rng, 2, 3)
    _require_shares(kernel, scores, log_p)
    for drop, mistake in [(3000, LOG_OF_ZERO), (np.inf, RULED_OUT)]:
        answer = kernel(np.c_[scores, scores[:, 0] - drop])
        require_stable(answer, np.c_[log_p, log_p[:, 0] - drop], mistake)


anchor_info_nce = assignment.exercise("anchor_info_nce(anchor, positive, negatives, tau)", points=8)

POSITIVE_LEFT_OUT = Mistake(
    "positive-left-out", "The positive is one of the crowd, so it belongs in the denominator too."
)
DOT_PRODUCTS = Mistake("dot-products", "You scored by inner products. This kernel uses distances.")
WRONG_CANDIDATE = Mistake("wrong-candidate", "This is the loss for picking one of the negatives.")


def _anchor_loss(Z: np.ndarray, tau: float) -> float:
    return contrastive.anchor_info_nce(Z[:1], Z[1:2], Z[None, 2:], tau)[0]


def _require_anchor(kernel: Kernel, Z: np.ndarray, tau: float) -> None:
    D, loss = squared_distances(Z[:1], Z[1:]), _anchor_loss(Z, tau)
    suspects = {
        NO_LOGARITHM: AnyOf(np.exp(-loss), -np.exp(-loss)),
        POSITIVE_LEFT_OUT: np.log(np.expm1(loss)),
        DOT_PRODUCTS: AnyOf(*(-log_shares(Z[:1] @ Z[1:].T / t)[0, 0] for t in (tau, 2 * tau))),
        WRONG_CANDIDATE: AnyOf(*-log_shares(-D / (2 * tau))[0, 1:]),
    }
    for mistake, variants in wrong_scores(D, tau).items():
        suspects[mistake] = AnyOf(*(-log_shares(scores)[0, 0] for scores in variants))
    kernel(Z[0], Z[1], Z[2:], tau).equals(loss, suspects)


@anchor_info_nce.must("be minus the log-probability of picking the positive", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d in [(5, 2), (3, 4)]:
        _require_anchor(kernel, *embedding(rng, n, d))


@anchor_info_nce.must("be right when the whole crowd is far away")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_anchor(kernel, *embedding(rng, 5, 2))
    Z, tau = far_apart(rng, 5, 2)
    for rows in (Z, Z[[0, 4, 1, 2, 3]]):
        answer = kernel(rows[0], rows[1], rows[2:], tau)
        require_stable(answer, _anchor_loss(rows, tau), LOG_OF_ZERO)


nt_xent = assignment.exercise("nt_xent(Z, tau)", points=10)

NOT_COSINES = Mistake("not-cosines", "The scores are not cosines. Scale each row to length 1.")
ZERO_SCORE = Mistake(
    "zero-score", "A score of 0 does not remove the anchor from its own crowd, since exp(0) is 1."
)
WRONG_PARTNERS = Mistake(
    "wrong-partners", "You paired the wrong rows. All the first views come before all the second."
)
POSITIVE_TWICE = Mistake(
    "positive-twice", "The positive is in the denominator twice. It is not one of the negatives."
)
FIRST_VIEWS_ONLY = Mistake("first-views-only", "The second views take their turn as anchors too.")
ONE_SIDED_CROWD = Mistake(
    "one-sided-crowd", "An anchor's crowd is all the other rows, from both halves of `Z`."
)


def _require_batch(kernel: Kernel, rng: Generator, b: int, d: int, unit: bool) -> None:
    Z, tau = rng.normal(size=(2 * b, d)).round(2) + 0.005, round(rng.uniform(0.2, 0.45), 2)
    U = Z / np.sqrt(np.sum(Z * Z, axis=1))[:, None]
    Z, rows = U if unit else Z, np.arange(2 * b)
    partners, cosines = (rows + b) % (2 * b), U @ U.T

    def losses(scores: np.ndarray, own: float = -np.inf, of: np.ndarray = partners) -> np.ndarray:
        return -log_shares(with_diagonal(scores, own))[rows, of]

    each, across = losses(cosines / tau), cosines[:b, b:] / tau
    one_sided = [-np.trace(log_shares(across, axis)) / b for axis in (0, 1)]
    unscaled = [Z / scale for scale in (1, np.linalg.norm(Z), np.linalg.norm(Z, axis=0))]
    suspects = {
        SUM_FOR_MEAN: each.sum(),
        OWN_NEIGHBOR: losses(cosines / tau, own=1 / tau).mean(),
        ZERO_SCORE: losses(cosines / tau, own=0).mean(),
        NOT_COSINES: AnyOf(*(losses(V @ V.T / tau).mean() for V in unscaled)),
        TEMPERATURE: AnyOf(*(losses(cosines * t).mean() for t in (1, tau, 0.5 / tau))),
        WRONG_PARTNERS: AnyOf(*(losses(cosines / tau, of=p).mean() for p in (rows ^ 1, ~rows))),
        FIRST_VIEWS_ONLY: each[:b].mean(),
        ONE_SIDED_CROWD: AnyOf(*one_sided, np.mean(one_sided)),
        POSITIVE_LEFT_OUT: np.log(np.expm1(each)).mean(),
        POSITIVE_TWICE: np.logaddexp(each, 0).mean(),
    }
    kernel(Z, tau).equals(contrastive.nt_xent(Z, tau=tau)[0], suspects)


@nt_xent.must("average the loss of every anchor, for rows of length 1", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_batch(kernel, rng, b=2, d=3, unit=True)
    _require_batch(kernel, rng, b=3, d=4, unit=True)


@nt_xent.must("use the directions of the rows, whatever their lengths", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_batch(kernel, rng, b=3, d=2, unit=False)


@nt_xent.must("be right at a very low temperature")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_batch(kernel, rng, b=3, d=2, unit=False)
    Z = rng.normal(size=(6, 2))
    Z[3] = -2 * Z[0]  # a partner that is all but impossible to pick
    require_stable(kernel(Z, 1e-4), contrastive.nt_xent(Z, tau=1e-4)[0], LOG_OF_ZERO)
