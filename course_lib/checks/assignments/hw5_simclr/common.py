"""Inputs for a softmax of distances, and the ways in which such a softmax goes wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from course_lib.checks import AnyOf, Mistake
from course_lib.checks.mistakes import FAVORS_FAR, NOT_SQUARED, OWN_NEIGHBOR, WRONG_TOTAL
from course_lib.checks.tools import log_shares, points, with_diagonal
from course_lib.core.distances import squared_distances

TEMPERATURE = Mistake(
    "temperature", "`tau` is missing or misplaced, or so is a factor of 2 beside it."
)
LOG_OF_ZERO = Mistake(
    "log-of-zero",
    "Ordinary inputs work, but here something is too small or too large for a float before its "
    "logarithm is taken. Stay with logarithms throughout: adding a small constant is no cure.",
)


def embedding(rng: Generator, n: int, d: int) -> tuple[np.ndarray, float]:
    """Points and a temperature at which no pick is certain, so that every mistake shows."""
    return points(rng, n, d) / 2, round(rng.uniform(2.2, 3.8), 2)


def law(rng: Generator, n: int) -> np.ndarray:
    """An asymmetric pi, in hundredths."""
    shares = rng.multinomial(100 - 5 * (n - 1), rng.dirichlet(np.ones(n - 1), n)) + 5
    shares[:, 0], shares[:, -1] = shares[:, 0] + shares[:, -1], 0
    pi = np.zeros((n, n))
    pi[~np.eye(n, dtype=bool)] = shares.ravel() / 100
    return pi


def wrong_scores(D: np.ndarray, tau: float) -> dict[Mistake, list[np.ndarray]]:
    """What becomes of the exponents when the kernel is misread."""
    return {
        TEMPERATURE: [-D * factor for factor in (1 / tau, tau / 2, 1 / 2, 1, 0.5 / tau**2)],
        NOT_SQUARED: [-np.sqrt(D) / (2 * tau)],
        FAVORS_FAR: [D / (2 * tau)],
    }


def kernel_suspects(Z: np.ndarray, tau: float, result: Callable[[np.ndarray], Any]) -> dict:
    """What ``result`` makes of each wrong matrix of ln K."""
    D = squared_distances(Z)
    wrong = {
        mistake: [with_diagonal(scores, -np.inf) for scores in variants]
        for mistake, variants in wrong_scores(D, tau).items()
    }
    wrong[OWN_NEIGHBOR] = [-D / (2 * tau)]
    return {m: lambda each=each: AnyOf(*map(result, each)) for m, each in wrong.items()}


def pick_suspects(Z: np.ndarray, tau: float, result: Callable[[np.ndarray], Any]) -> dict:
    """What ``result`` makes of each wrong matrix of ln q."""
    scores = -squared_distances(Z) / (2 * tau)
    others, everyone = with_diagonal(scores, -np.inf), log_shares(scores)
    return {
        **kernel_suspects(Z, tau, lambda wrong: result(log_shares(wrong))),
        OWN_NEIGHBOR: lambda: AnyOf(result(everyone), result(with_diagonal(everyone, -np.inf))),
        WRONG_TOTAL: lambda: AnyOf(*(result(log_shares(others, axis)) for axis in (0, None))),
    }
