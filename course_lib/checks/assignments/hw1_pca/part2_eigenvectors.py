"""The power method: one eigenvector, then several."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close, fork
from course_lib.checks.assignments.hw1_pca import assignment
from course_lib.checks.mistakes import IGNORED_GENERATOR, STEP_COUNT
from course_lib.checks.tools import points, with_spectrum

power_method = assignment.exercise("power_method(C, start, steps)", points=14)

NOT_UNIT = Mistake("not-unit", "The direction is right, but its Euclidean length must be 1.")
NOT_ITERATED = Mistake(
    "not-iterated",
    "This is the exact eigenvector, which so few steps cannot reach. Take exactly `steps` steps, "
    "with no eigensolver.",
)
NORMALIZED_LATE = Mistake(
    "normalized-late", "The vector overflows or vanishes on the way. Rescale it at every step."
)
LENGTH_FOR_VALUE = Mistake(
    "length-for-value",
    "You estimated the eigenvalue by a length. That converges too, but more slowly than the "
    "Rayleigh quotient that is asked for.",
)


def falling(rng: Generator, d: int) -> np.ndarray:
    """Eigenvalues that are each at most 0.4 of the one before, so the power method is quick."""
    return rng.uniform(20, 50) * np.cumprod(rng.uniform(0.25, 0.4, d))


def iterate(C: np.ndarray, start: np.ndarray, steps: int) -> np.ndarray:
    """Where the power method should be, worked out in the basis of eigenvectors."""
    values, basis = np.linalg.eigh(C)
    weights = (values / values[-1]) ** steps * (start @ basis)
    return basis @ weights / np.sqrt(weights @ weights)


def require_vector(
    answer: Answer, C: np.ndarray, start: np.ndarray, steps: int, more: dict
) -> Answer:
    """Judge the vector of a (value, vector) pair, and give back the value."""
    value, vector = answer.unpack("value", "vector")
    expected = iterate(C, start, steps)
    suspects = {
        STEP_COUNT: lambda: AnyOf(iterate(C, start, steps - 1), iterate(C, start, steps + 1)),
        NOT_ITERATED: lambda: np.linalg.eigh(C).eigenvectors[:, -1],
        **more,
        NOT_UNIT: lambda: expected * np.linalg.norm(vector.array(len(C))),
    }
    vector.equals(expected, suspects, any_sign=True)
    return value


def _small_problem(rng: Generator, d: int) -> tuple[np.ndarray, np.ndarray]:
    C, _ = with_spectrum(rng, rng.uniform(5, 9) * 0.7 ** np.arange(d))
    return C.round(2), points(rng, 1, d)[0]


@power_method.must("take exactly `steps` steps from `start`, and end at length 1", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for d, steps in [(2, 2), (3, 1), (5, 6)]:
        C, start = _small_problem(rng, d)
        require_vector(kernel(C, start, steps), C, start, steps, {})


@power_method.must("give the Rayleigh quotient of the last vector", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for d, steps in [(3, 2), (4, 1)]:
        C, start = _small_problem(rng, d)
        before, last, after = (iterate(C, start, steps + shift) for shift in (-1, 0, 1))
        lengths = np.linalg.norm([C @ before, C @ last], axis=1)
        suspects = {
            STEP_COUNT: AnyOf(before @ C @ before, after @ C @ after),
            LENGTH_FOR_VALUE: AnyOf(*lengths, np.linalg.norm(C @ start)),
            NOT_ITERATED: np.linalg.eigvalsh(C)[-1],
        }
        value, _ = kernel(C, start, steps).unpack("value", "vector")
        value.equals(last @ C @ last, suspects)


@power_method.must("converge when the eigenvalues are very large or very small", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for scale in (1e9, 1e-3):
        values = scale * falling(rng, 3) / 10
        C, vectors = with_spectrum(rng, values)
        value, vector = kernel(C, points(rng, 1, 3)[0], 80).unpack("value", "vector")
        suspects = {NORMALIZED_LATE: AnyOf(np.nan, np.zeros(3))}
        vector.equals(vectors[0], suspects, any_sign=True, rtol=1e-5)
        value.equals(values[0], rtol=1e-5)


deflate = assignment.exercise("deflate(C, value, vector)", points=6)

INNER_FOR_OUTER = Mistake(
    "inner-for-outer",
    "A 1-D array has no transpose, so `v @ v.T` is a number and `v * v.T` a vector. You need the "
    "outer product, which is a matrix.",
)
NO_EIGENVALUE = Mistake("no-eigenvalue", "You lowered the eigenvalue by 1. Remove all of it.")
ADDED = Mistake("added-for-removed", "You doubled the eigenvalue, where it should become zero.")


def _require_deflated(kernel: Kernel, rng: Generator, d: int, which: int) -> None:
    values = falling(rng, d).round(3)
    C, vectors = with_spectrum(rng, values)
    vector, value = vectors[which], values[which]

    def leaving(rest: float) -> np.ndarray:
        return vectors.T * np.where(np.arange(d) == which, rest, values) @ vectors

    suspects = {
        INNER_FOR_OUTER: AnyOf(C - value, C - value * vector**2),
        NO_EIGENVALUE: leaving(value - 1),
        ADDED: leaving(2 * value),
    }
    kernel(C, value, vector).equals(leaving(0), suspects)


@deflate.must("turn the top eigenvalue into zero, and keep the others", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_deflated(kernel, rng, d=2, which=0)
    _require_deflated(kernel, rng, d=5, which=0)


@deflate.must("do the same for any other eigenpair")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_deflated(kernel, rng, d=3, which=1)


top_eigenpairs = assignment.exercise("top_eigenpairs(C, k, steps, rng)", points=10)

NOT_DEFLATED = Mistake("not-deflated", "You found the top eigenvector again. Deflate in between.")
DEFLATED_ORIGINAL = Mistake(
    "deflated-original",
    "The first eigenvector has come back. Deflate the matrix that you deflated last time, and not "
    "the original.",
)
RISING_ORDER = Mistake("rising-order", "The order is reversed: the largest comes first.")


def _require_top(kernel: Kernel, rng: Generator, d: int, k: int) -> None:
    values = falling(rng, d)
    C, vectors = with_spectrum(rng, values)
    orders = {
        NOT_DEFLATED: np.zeros(k, dtype=int),
        DEFLATED_ORIGINAL: np.arange(k) % 2,
        RISING_ORDER: np.arange(k)[::-1],
    }
    answers = kernel(C, k, 30, rng).unpack("values", "vectors")
    for answer, truth in zip(answers, (values, vectors), strict=True):
        suspects = {mistake: truth[order] for mistake, order in orders.items()}
        answer.equals(truth[:k], suspects, rtol=1e-4, any_sign=truth is vectors)


@top_eigenpairs.must("find the top two eigenpairs", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_top(kernel, rng, d=3, k=2)


@top_eigenpairs.must("find as many as it is asked for", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_top(kernel, rng, d=5, k=4)


@top_eigenpairs.must("take `steps` steps from a start that `rng` draws")
def _(kernel: Kernel, rng: Generator) -> None:
    C, exact = with_spectrum(rng, rng.uniform(5, 9) * 0.9 ** np.arange(6))
    generator = fork(rng)
    values, vectors = kernel(C, 1, 2, generator).unpack("values", "vectors")
    (first,) = vectors.array(1, 6)
    values.equals([first @ C @ first])
    converged = close(first, exact[0], any_sign=True)
    vectors.require(not converged, "It converged in two steps.", NOT_ITERATED)
    for source, agrees, message in [
        (generator, True, "Two generators in one state gave different answers."),
        (rng, False, "Two different generators gave the same answer after two steps."),
    ]:
        _, again = kernel(C, 1, 2, source).unpack("values", "vectors")
        again.require(close(again.array(1, 6), [first]) == agrees, message, IGNORED_GENERATOR)
