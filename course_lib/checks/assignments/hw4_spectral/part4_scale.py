"""The Fiedler vector of a graph whose matrix is too large to form."""

import numpy as np
from numpy.random import Generator

from course_lib import clustering
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw4_spectral import assignment
from course_lib.checks.mistakes import STEP_COUNT
from course_lib.checks.tools import points

lean_fiedler_vector = assignment.exercise("lean_fiedler_vector(edges, start, steps)", points=10)

FORMED_A_MATRIX = Mistake(
    "formed-a-matrix",
    "Something of size n x n or n x m was made. Every array should have one entry for each vertex "
    "or for each edge.",
)
MEAN_KEPT = Mistake("mean-kept", "The constant vector takes over. Subtract the mean in every step.")
WRONG_SHIFT = Mistake(
    "wrong-shift", "c is twice the largest degree, and an edge adds to the degree of both its ends."
)
NOT_FLIPPED = Mistake(
    "not-flipped", "This heads for the largest eigenvalue of L. Subtract Lv from cv."
)
ONE_END = Mistake("one-end", "Each edge is listed once, but it acts at both of its ends.")
REPEATED_INDEX = Mistake(
    "repeated-index",
    "`total[index] += values` keeps only one value for an index that is repeated, so a vertex "
    "loses some of its edges.",
)
UNLISTED_VERTEX = Mistake(
    "unlisted-vertex", "The last vertex has no edge. Take n from `start`, and not from `edges`."
)


def _iterate(M: np.ndarray, start: np.ndarray, steps: int, center: bool = True) -> np.ndarray:
    """The direction of a matrix power times ``start``."""
    v = np.linalg.matrix_power(M - center * M.mean(axis=0), steps) @ start
    return v / np.linalg.norm(v)


def _require_iterate(kernel: Kernel, rng: Generator, n: int, steps: int, lone: int = 0) -> None:
    # Vertex 0 is a hub, and stands first in some of its edges and second in the others.
    edges = np.array([(0, v) if v % 2 else (v, 0) for v in range(1, n - 1)] + [(n - 1, 1)])
    edges, identity = rng.permutation(n)[rng.permutation(edges)], np.eye(n + lone)
    start = points(rng, n + lone, 1)[:, 0]
    firsts, seconds = identity[edges.T]
    A, gaps = firsts.T @ seconds + seconds.T @ firsts, firsts - seconds
    L, c = clustering.laplacian(A), 2 * (n - 2)
    M = c * identity - L
    overwritten = np.zeros((2, *A.shape))
    overwritten[0, edges[:, 0]], overwritten[1, edges[:, 1]] = gaps, -gaps
    shifts = {c / 2, 2 * firsts.sum(axis=0).max(), 2 * seconds.sum(axis=0).max()} - {c}
    one_ended = [
        s * identity - half
        for half in (firsts.T @ gaps, -seconds.T @ gaps)
        for s in (c, 2 * half.max())
    ]
    suspects = {
        STEP_COUNT: lambda: AnyOf(*(_iterate(M, start, steps + by) for by in (-1, 1))),
        MEAN_KEPT: lambda: _iterate(M, start, steps, center=False),
        WRONG_SHIFT: lambda: AnyOf(*(_iterate(s * identity - L, start, steps) for s in shifts)),
        NOT_FLIPPED: lambda: AnyOf(*(_iterate(s * identity + L, start, steps) for s in (0, c))),
        ONE_END: lambda: AnyOf(*(_iterate(each, start, steps) for each in one_ended)),
        REPEATED_INDEX: lambda: _iterate(c * identity - overwritten.sum(axis=0), start, steps),
    }
    answer = kernel(edges, start, steps, on_error=UNLISTED_VERTEX if lone else None)
    answer.equals(_iterate(M, start, steps), suspects, any_sign=True)


@lean_fiedler_vector.must("take exactly `steps` steps of the power method on cI - L", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_iterate(kernel, rng, n=5, steps=2)
    _require_iterate(kernel, rng, n=6, steps=1)
    _require_iterate(kernel, rng, n=7, steps=5, lone=1)


@lean_fiedler_vector.must("need no more than 1.5 MB for 1,500 vertices", weight=7)
def _(kernel: Kernel, rng: Generator) -> None:
    kernel(np.array([[0, 1], [1, 2]]), np.arange(3.0), 1)  # so that an import is not counted
    # On a ring with chords every degree is 4, and L is a sum of rotations.
    n, chord, start = 1500, rng.integers(2, 700), rng.normal(size=1500)
    ring, names = np.arange(n), rng.permutation(n)
    edges = names[np.vstack([np.c_[ring, (ring + jump) % n] for jump in (1, chord)])]
    answer = kernel(rng.permutation(edges), start, 3, measure_memory=True)
    answer.fits_in(1.5, FORMED_A_MATRIX)
    v = start[names] - start.mean()
    for _ in range(3):
        v = 4 * v + sum(np.roll(v, jump) for jump in (1, -1, chord, -chord))
    answer.equals(v[np.argsort(names)] / np.linalg.norm(v), any_sign=True)
