"""Random projections: the dimension, the map, and the damage that it does."""

import math

import numpy as np
from numpy.random import Generator

from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close, fork
from course_lib.checks.assignments.hw1_pca import assignment
from course_lib.checks.mistakes import IGNORED_GENERATOR, LOG_BASE, NOT_SQUARED
from course_lib.checks.tools import frequency_margin, points
from course_lib.core.distances import squared_distances

jl_dimension = assignment.exercise("jl_dimension(n, eps, delta)", points=6)

NO_DELTA = Mistake("no-delta", "This does not depend on `delta`: a surer promise must cost more.")
PAIR_COUNT = Mistake("pair-count", "Count again: n(n - 1)/2 pairs, each with two ways to fail.")
NO_CUBIC_TERM = Mistake(
    "no-cubic-term", "The cubic term in `eps` is missing or has the wrong sign."
)
ROUNDING = Mistake("rounding", "Round up: a dimension is whole, and one below the bound is unsafe.")


def _jl_call(kernel: Kernel, rng: Generator, most_points: int) -> tuple[Answer, float, dict]:
    """A call, the dimension at which the union bound reaches ``delta``, and the near misses."""
    n = int(rng.integers(3, most_points))
    eps, delta = round(rng.uniform(0.05, 0.2), 3), round(rng.uniform(0.001, 0.1), 4)
    decay = eps**2 / 4 - eps**3 / 6  # each tail has probability at most exp(-m * decay)
    exponent = math.log(n) + math.log(n - 1) - math.log(delta)
    near_misses = {
        LOG_BASE: [exponent / math.log(base) / decay for base in (2, 10)],
        NO_DELTA: [math.log(count) / decay for count in (n * n, n * (n - 1))],
        PAIR_COUNT: [math.log(count / delta) / decay for count in (n, n * n, n * (n - 1) / 2)],
        NO_CUBIC_TERM: [exponent / (eps**2 / 4 + cubic) for cubic in (0, eps**3 / 6)],
    }
    suspects = {mistake: AnyOf(*values) for mistake, values in near_misses.items()}
    return kernel(n, eps, delta), exponent / decay, suspects


@jl_dimension.must("come within one of the bound", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for most_points in (10, 1000, 10**6):
        answer, bound, suspects = _jl_call(kernel, rng, most_points)
        answer.equals(math.ceil(bound), suspects, atol=1)


@jl_dimension.must("be the smallest whole number that is safe")
def _(kernel: Kernel, rng: Generator) -> None:
    # Rounding to the nearest shows only when the bound is just above a whole number.
    seen_a_low_one = False
    while not seen_a_low_one:
        answer, bound, suspects = _jl_call(kernel, rng, 100)
        answer.equals(math.ceil(bound), suspects, atol=1)
        answer.equals(math.ceil(bound), {ROUNDING: answer.number()}, rtol=0)
        seen_a_low_one = bound % 1 < 0.5


gaussian_projection = assignment.exercise("gaussian_projection(X, m, rng)", points=10)

NOT_SCALED = Mistake("not-scaled", "The entries have variance 1, so every distance grows with m.")
VARIANCE_AS_SCALE = Mistake(
    "variance-as-scale", "You used the variance where a standard deviation is wanted."
)
SCALED_BY_D = Mistake(
    "scaled-by-d", "You scaled by the old dimension d, and not by the new one, m."
)
NOT_GAUSSIAN = Mistake("not-gaussian", "The entries are not normal. `rng.random` is uniform.")
NOT_ONE_MAP = Mistake(
    "not-one-map", "Draw one matrix and multiply every point by it, with no centring or rescaling."
)
RETURNED_THE_MAP = Mistake("returned-the-map", "This is the matrix itself. Apply it to the points.")


def _require_linear(kernel: Kernel, rng: Generator, generator: Generator) -> np.ndarray:
    """The unit vectors reveal the map, and the map must account for two more points."""
    X = np.vstack([np.eye(4), points(rng, 2, 4)])
    answer = kernel(X, 3, generator)
    Y = answer.array(6, 3, shapes={RETURNED_THE_MAP: AnyOf((3, 4), (4, 3))})
    answer.require(np.linalg.matrix_rank(Y[:4], 1e-12) == 3, "Its map does not have rank m.")
    message = "The first four rows show the map, but the last two do not follow from it."
    answer.require(close(Y, X @ Y[:4]), message, NOT_ONE_MAP, expected=X @ Y[:4])
    return Y


@gaussian_projection.must("apply one linear map to every point", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_linear(kernel, rng, fork(rng))


@gaussian_projection.must("have independent normal entries of variance 1/m", weight=6)
def _(kernel: Kernel, rng: Generator) -> None:
    d, m, length = 140, int(rng.integers(35, 45)), rng.integers(2, 6)
    answer = kernel(length * np.eye(d + 1, d), m, rng)  # not square, so a transpose shows
    entries = answer.array(d + 1, m, shapes={RETURNED_THE_MAP: AnyOf((m, d), (d, m))})[:d] / length
    positive = answer.derive("the share of entries of your matrix above 0", np.mean(entries > 0))
    positive.equals(0.5, {NOT_GAUSSIAN: positive.value}, atol=frequency_margin(d * m))
    # Of 4,900 squares or more, the mean is 15% out with probability below 1e-10 (Chernoff).
    variance = answer.derive("the variance of the entries of your matrix", np.mean(entries**2))
    suspects = {NOT_SCALED: 1, VARIANCE_AS_SCALE: 1 / m**2, SCALED_BY_D: 1 / d}
    variance.equals(1 / m, suspects, rtol=0.15)
    share = np.mean(np.abs(entries) < m**-0.5)
    within = answer.derive("the share of entries within one standard deviation", share)
    within.equals(math.erf(0.5**0.5), {NOT_GAUSSIAN: share}, atol=frequency_margin(d * m))
    overlaps = np.triu(np.corrcoef(entries.T), 1)
    answer.require(np.abs(overlaps) < 0.7, "Two rows of your matrix are almost the same.")


@gaussian_projection.must("take its randomness from `rng`", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    X, generator = points(rng, 2, 4), fork(rng)
    first, again, other = (kernel(X, 3, source) for source in (generator, generator, rng))
    same, fresh = (close(answer.array(2, 3), first.array(2, 3)) for answer in (again, other))
    again.require(same, "Two generators in one state gave different answers.", IGNORED_GENERATOR)
    other.require(not fresh, "Two different generators gave the same answer.", IGNORED_GENERATOR)
    _require_linear(kernel, rng, generator)


worst_distortion = assignment.exercise("worst_distortion(X, Y)", points=10)

ONE_SIDED = Mistake("one-sided", "Shrinking is distortion too: take the absolute value.")
UPSIDE_DOWN = Mistake("upside-down", "The ratio is upside down. The old distance goes below.")
AVERAGE = Mistake("average-distortion", "This is the average over pairs. JL is about the worst.")
BARE_RATIO = Mistake("bare-ratio", "This is the ratio itself. How far is it from 1?")
ZERO_OVER_ZERO = Mistake(
    "zero-over-zero", "You divided by a distance of zero: a point with itself, or with its copy."
)
MISSED_A_PAIR = Mistake("missed-a-pair", "This is the distortion of some pair, but not the worst.")
ROUNDED_ZERO = Mistake(
    "rounded-zero",
    "Every point has a copy here. Expanding the square can leave two equal points a rounding error "
    "apart, and dividing by that gives noise. Subtract the points first.",
)
LOST_A_CLOSE_PAIR = Mistake(
    "lost-a-close-pair",
    "You left out the first two points. They are close, agree in one feature and land on one spot, "
    "but they are not equal.",
)


def _ratios(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    before, after = squared_distances(X), squared_distances(Y)
    return np.where(before > 0, after / before, np.nan)


def _require_worst(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> None:
    table = _ratios(X, Y)
    ratios = table[~np.isnan(table)]
    distortions = np.abs(ratios - 1)
    suspects = {
        ZERO_OVER_ZERO: np.nan,
        NOT_SQUARED: np.abs(ratios**0.5 - 1).max(),
        ONE_SIDED: AnyOf(ratios.max() - 1, abs(ratios.max() - 1), max(ratios.max() - 1, 0)),
        UPSIDE_DOWN: np.abs(1 / ratios - 1).max(),
        AVERAGE: distortions.mean(),
        BARE_RATIO: ratios.max(),
        MISSED_A_PAIR: AnyOf(*distortions),
    }
    kernel(X, Y).equals(distortions.max(), suspects)


@worst_distortion.must("find the most stretched pair, wherever it is", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    X, Y = points(rng, 4, 3), 10 * points(rng, 4, 2)
    worst = list(divmod(int(np.nanargmax(_ratios(X, Y))), 4))
    i, j, a, b = worst + [index for index in range(4) if index not in worst]
    for order in ([i, j, a, b], [i, a, b, j], [a, b, i, j]):
        _require_worst(kernel, X[order], Y[order])


@worst_distortion.must("count shrinking as well as stretching", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 5, 3)
    _require_worst(kernel, X, X * rng.uniform(0.4, 0.9, 3).round(3))


@worst_distortion.must("leave out pairs of equal points, and only those")
def _(kernel: Kernel, rng: Generator) -> None:
    # Binary fractions, so that equal points are exactly 0 apart by any formula.
    X = rng.permutation(30)[:6].reshape(3, 2)[[0, 1, 2, 1]] / 512
    _require_worst(kernel, X, X * rng.uniform(1.1, 2, 2).round(3))
    X = points(rng, 1, 2) + np.array([[0, 0], [0, 0.1], [5, 0]])
    Y = X * [rng.uniform(0.75, 0.95), 0]  # sends two different points to one
    others = np.abs(_ratios(X, Y) - 1)[2, :2]
    kernel(X, Y).equals(1, {ONE_SIDED: 0, LOST_A_CLOSE_PAIR: AnyOf(*others)})
    # So many copies that an answer which trusts a rounded zero fails on every seed, not on a few.
    X = points(rng, 40, 9) / 100
    Y = X * rng.uniform(1.05, 1.3, 9).round(3)
    answer = kernel(np.vstack([X, X]), np.vstack([Y, Y]))
    answer.equals(np.nanmax(_ratios(X, Y)) - 1, {ROUNDED_ZERO: answer.number()})
