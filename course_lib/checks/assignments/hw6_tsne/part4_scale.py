"""The gradient of t-SNE, for a map whose table of pairs is too large to form."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw6_tsne import assignment
from course_lib.checks.assignments.hw6_tsne.part3_descent import force_suspects, forces, springs
from course_lib.checks.mistakes import TABLE_OF_PAIRS
from course_lib.checks.tools import points
from course_lib.core.distances import squared_distances

lean_gradient = assignment.exercise("lean_tsne_gradient(neighbors, conditionals, Z)", points=12)

ONE_ENDED = Mistake(
    "one-ended-springs", "A point is pulled by those on its list, and also by those that list it."
)
PULL_SCALE = Mistake("pull-scale", "The pull is too strong. Conditionals become joint over 2n.")
SLACK_PUSH = Mistake("slack-push", "The push holds the kernel twice: once in q, and once as u.")


def sparse_problem(rng: Generator, n: int, k: int, m: int) -> tuple[tuple, np.ndarray]:
    """The kernel's arguments, and its conditionals as a full matrix."""
    rows = np.arange(n)[:, None]
    neighbors = (rows + 1 + rng.random((n, n - 1)).argpartition(k)[:, :k]) % n
    conditionals = (rng.multinomial(100 - k, rng.dirichlet(np.ones(k), n)) + 1) / 100
    C = np.zeros((n, n))
    C[rows, neighbors] = conditionals
    return (neighbors, conditionals, points(rng, n, m)), C


def _require_small(kernel: Kernel, rng: Generator, n: int, k: int, m: int) -> None:
    arguments, C = sparse_problem(rng, n, k, m)
    P, Z = (C + C.T) / (2 * n), arguments[-1]
    truth, u = forces(P, Z), 1 / (1 + squared_distances(Z))
    pull, one_way = springs(P * u, Z), springs(C * u, Z) / n
    suspects = {
        **force_suspects(P, Z),
        ONE_ENDED: AnyOf(truth - pull + one_way, truth - pull + one_way / 2),
        PULL_SCALE: AnyOf(*(truth + (factor - 1) * pull for factor in (2, n, 2 * n))),
        SLACK_PUSH: pull - springs(u, Z) / (u.sum() - n),
    }
    kernel(*arguments).equals(truth, suspects)


@lean_gradient.must("agree with the gradient for the full matrix P")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_small(kernel, rng, n=5, k=2, m=1)
    _require_small(kernel, rng, n=8, k=4, m=3)


@lean_gradient.must("need at most 0.3 MB for 300 points", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_small(kernel, rng, n=5, k=3, m=2)  # also keeps an import from being counted
    arguments, C = sparse_problem(rng, n=300, k=5, m=2)
    answer = kernel(*arguments, measure_memory=True)
    answer.fits_in(0.3, TABLE_OF_PAIRS)
    answer.equals(forces((C + C.T) / 600, arguments[-1]))
