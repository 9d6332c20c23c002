"""InfoNCE and its gradient, for a batch whose table of pairs is too large to form."""

import numpy as np
from numpy.random import Generator

from course_lib import contrastive
from course_lib.checks import Kernel
from course_lib.checks.assignments.hw5_simclr import assignment
from course_lib.checks.assignments.hw5_simclr.common import LOG_OF_ZERO, embedding, pick_suspects
from course_lib.checks.assignments.hw5_simclr.part3_faces import gradient_suspects
from course_lib.checks.mistakes import SOFTMAX_OVERFLOW, SUM_FOR_MEAN, TABLE_OF_PAIRS
from course_lib.checks.tools import far_apart, require_stable

lean_info_nce = assignment.exercise("lean_info_nce(Z, positives, tau)", points=12)


def _positives(rng: Generator, n: int) -> np.ndarray:
    """Picks among which the first two objects share theirs."""
    positives = (np.arange(n) + rng.integers(1, n, n)) % n
    positives[:2] = n - 1
    return positives


def _require_small(kernel: Kernel, rng: Generator, n: int, d: int) -> None:
    positives, (Z, tau) = _positives(rng, n), embedding(rng, n, d)
    loss, gradient = kernel(Z, positives, tau).unpack("loss", "gradient")
    value, slopes = contrastive.info_nce(Z, positives, tau)
    suspects = pick_suspects(Z, tau, lambda log_q: -log_q[np.arange(n), positives].mean())
    loss.equals(value, {SUM_FOR_MEAN: value * n, **suspects})
    suspects = gradient_suspects(np.eye(n)[positives], Z, tau, scale=1 / n)
    gradient.equals(slopes, {SUM_FOR_MEAN: slopes * n, **suspects})


@lean_info_nce.must("give the mean loss and its gradient", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_small(kernel, rng, 4, 2)
    _require_small(kernel, rng, 7, 3)


@lean_info_nce.must("be right when the points are far apart")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_small(kernel, rng, 4, 2)
    positives, (Z, tau) = _positives(rng, 4), far_apart(rng, 4, 2)
    loss, gradient = kernel(Z, positives, tau).unpack("loss", "gradient")
    value, slopes = contrastive.info_nce(Z, positives, tau)
    require_stable(loss, value, LOG_OF_ZERO)
    require_stable(gradient, slopes, SOFTMAX_OVERFLOW)


@lean_info_nce.must("need at most 0.3 MB for 300 points", weight=8)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_small(kernel, rng, 4, 2)  # also keeps an import inside it from being counted
    positives, (Z, tau) = _positives(rng, 300), embedding(rng, 300, 3)
    answer = kernel(Z, positives, tau, measure_memory=True)
    answer.fits_in(0.3, TABLE_OF_PAIRS)
    truths = contrastive.info_nce(Z, positives, tau)
    for part, truth in zip(answer.unpack("loss", "gradient"), truths, strict=True):
        part.equals(truth)
