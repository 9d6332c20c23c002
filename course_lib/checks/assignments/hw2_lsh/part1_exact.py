"""Exact neighbours: distances, lists of the nearest, and a vote among them."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import Answer, AnyOf, Kernel, Mistake, close
from course_lib.checks.assignments.hw2_lsh import assignment
from course_lib.checks.mistakes import FARTHEST, NOT_SQUARED, OWN_NEIGHBOR, ROWS_FOR_COLUMNS
from course_lib.checks.tools import points
from course_lib.core.distances import squared_distances

query_distances = assignment.exercise("query_distances(Q, X)", points=8)

CROSS_TERM = Mistake("cross-term", "Look at the middle term: its sign, and its factor of two.")
NORMS_NOT_SQUARED = Mistake("norms-not-squared", "The lengths of `Q` and `X` must be squared too.")
NEGATIVE_DISTANCE = Mistake(
    "negative-distance",
    "Rounding has left a distance just below zero, where a query equals a point. Raise it to zero.",
)
ALL_DIFFERENCES = Mistake(
    "all-differences",
    "Subtracting every point from every query at once makes an array of shape (m, n, d). Use the "
    "expanded formula.",
)


def _require_distances(answer: Answer, Q: np.ndarray, X: np.ndarray) -> None:
    D, dots = squared_distances(Q, X), Q @ X.T
    lengths = np.add.outer(np.linalg.norm(Q, axis=1), np.linalg.norm(X, axis=1))
    suspects = {
        NOT_SQUARED: D**0.5,
        CROSS_TERM: AnyOf(D + dots, D + 2 * dots, D + 4 * dots),
        NORMS_NOT_SQUARED: AnyOf(lengths - 2 * dots, np.clip(lengths - 2 * dots, 0, None)),
    }
    answer.equals(D, suspects)


@query_distances.must("hold the squared distances, with a row for each query", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for m, n, d in [(2, 4, 3), (3, 3, 2), (1, 2, 5)]:
        Q, X = points(rng, m, d), points(rng, n, d)
        _require_distances(kernel(Q, X), Q, X)


@query_distances.must("never be negative, even where a query equals a point")
def _(kernel: Kernel, rng: Generator) -> None:
    X = points(rng, 40, 9)
    answer = kernel(X[1:], X)
    _require_distances(answer, X[1:], X)
    smallest = answer.derive("its smallest entry", answer.array(39, 40).min())
    smallest.require(smallest.value >= 0, "An entry is negative.", NEGATIVE_DISTANCE)


@query_distances.must("make no array of shape (m, n, d)")
def _(kernel: Kernel, rng: Generator) -> None:
    kernel(points(rng, 2, 3), points(rng, 4, 3))  # so that an import inside it is not counted
    Q, X = points(rng, 20, 120), points(rng, 30, 120)
    answer = kernel(Q, X, measure_memory=True)
    _require_distances(answer, Q, X)
    answer.fits_in(0.4, ALL_DIFFERENCES)


k_nearest = assignment.exercise("k_nearest(Q, X, k)", points=8)

DISTANCES_FOR_INDICES = Mistake(
    "distances-for-indices", "These are the distances. Return the row numbers that they belong to."
)
NOT_IN_ORDER = Mistake(
    "not-in-order",
    "These are the right points, but the nearest must come first. `np.argpartition` does not sort.",
)
SKIPPED_NEAREST = Mistake("skipped-nearest", "You skipped the nearest point, which belongs here.")
WRONG_AXIS = Mistake("wrong-axis", "You worked down the columns. Each query has a row of its own.")
KEPT_ROWS = Mistake("kept-rows", "You kept the first k queries. Keep k entries of every row.")
NOT_CUT = Mistake("not-cut", "This ranks every point. Keep only the nearest k.")
REPEATED_INDEX = Mistake(
    "repeated-index",
    "Looking an index up by its distance finds the same point twice when two distances tie. Sort "
    "the indices themselves.",
)


def require_nearest(answer: Answer, D: np.ndarray, k: int, more: dict | None = None) -> None:
    """Judge lists of indices by their distances in ``D``, so that ties may go either way."""
    (m, n), order = D.shape, np.argsort(D, kind="stable")
    ranked = np.sort(D)
    shapes = {SKIPPED_NEAREST: (m, k - 1), NOT_CUT: (m, n), KEPT_ROWS: (k, n)}
    got = answer.array(m, k, shapes=shapes)
    are_distances = close(got, ranked[:, :k]) or close(got**2, ranked[:, :k])
    if are_distances and np.any(got % 1):
        answer.fail("These are not indices.", DISTANCES_FOR_INDICES, expected=order[:, :k])
    found = answer.integers(m, k, below=n)
    theirs = np.take_along_axis(D, found, axis=1)
    if not close(theirs, ranked[:, :k], rtol=1e-9):
        suspects = {
            **(more or {}),
            NOT_IN_ORDER: close(np.sort(theirs), ranked[:, :k]),
            FARTHEST: close(np.sort(theirs), ranked[:, -k:]),
            SKIPPED_NEAREST: close(theirs, ranked[:, 1 : k + 1]),
            WRONG_AXIS: close(found, np.argsort(D, axis=0)[:, :k]),
        }
        answer.fail("These are not the k nearest, in order.", suspects, expected=order[:, :k])
    distinct = np.diff(np.sort(found)) > 0
    answer.require(distinct, "A row lists a point twice.", REPEATED_INDEX, expected=order[:, :k])


def with_twins(rng: Generator, n: int, d: int) -> np.ndarray:
    """Shuffled points, two of them repeated. They are whole numbers, so that ties are exact."""
    X = (100 * points(rng, n - 2, d)).round()
    return rng.permutation(np.vstack([X, X[:2]]))


@k_nearest.must("list the k nearest points, nearest first", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    # NumPy's partition may happen to sort short rows, so the last case is a long one.
    for m, n, d, k in [(4, 7, 2, 3), (3, 5, 4, 1), (2, 4, 3, 4), (1, 1500, 2, 700)]:
        Q, X = points(rng, m, d), points(rng, n, d)
        require_nearest(kernel(Q, X, k), squared_distances(Q, X), k)


@k_nearest.must("cope with tied distances, and with a query that equals a point")
def _(kernel: Kernel, rng: Generator) -> None:
    X = with_twins(rng, 7, 2)
    require_nearest(kernel(X[:6], X, 3), squared_distances(X[:6], X), 3)


nearest_others = assignment.exercise("nearest_others(X, k)", points=8)

DROPPED_THE_FIRST = Mistake(
    "dropped-the-first",
    "A point is its own neighbour here. When it has a twin, it need not come first in the sorted "
    "row, so dropping the first entry is not enough. Leave it out by its index.",
)
DROPPED_THE_TWIN = Mistake(
    "dropped-the-twin",
    "You left out every point at distance zero. A copy in another row is a neighbour.",
)
NOT_FAR_ENOUGH = Mistake(
    "not-far-enough",
    "A point is its own neighbour here, where the distances are huge. Whatever large number you "
    "put on the diagonal, some data will exceed it. Which float can nothing exceed?",
)


def _require_others(kernel: Kernel, X: np.ndarray, k: int, own: Mistake = OWN_NEIGHBOR) -> None:
    answer, n, D = kernel(X, k), len(X), squared_distances(X)
    is_self = answer.array(n, k) == np.arange(n)[:, None]
    D[np.diag_indices(n)] = np.inf
    suspects = {
        own: is_self.any(axis=1),
        DROPPED_THE_FIRST: is_self.any() and (D[is_self.any(axis=1)].min(axis=1) == 0).all(),
        DROPPED_THE_TWIN: lambda: _skips_twins(answer, D, k),
    }
    require_nearest(answer, D, k, suspects)


def _skips_twins(answer: Answer, D: np.ndarray, k: int) -> bool:
    theirs = np.take_along_axis(D, answer.integers(len(D), k), axis=1)
    return close(theirs, np.sort(np.where(D > 0, D, np.inf))[:, :k])


@nearest_others.must("list the k nearest other points, nearest first")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_others(kernel, points(rng, 6, 2), 3)
    _require_others(kernel, points(rng, 5, 3) * 1e6, 4, own=NOT_FAR_ENOUGH)


@nearest_others.must("count a copy of a point as its neighbour, but never the point itself")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_others(kernel, with_twins(rng, 7, 3), 2)


majority_vote = assignment.exercise("majority_vote(labels)", points=8)

NEAREST_DECIDES = Mistake(
    "nearest-decides",
    "This is the class of the nearest neighbour, which wins only if no class has more votes.",
)
COUNT_FOR_CLASS = Mistake("count-for-class", "This is the number of votes. Return the class.")
POSITION_FOR_CLASS = Mistake(
    "position-for-class", "This is where the winner stands in a list. Look up its class."
)
AVERAGED_LABELS = Mistake(
    "averaged-labels", "Classes are names, so their mean or median means nothing. Count them."
)
TIE_BY_NUMBER = Mistake(
    "tie-by-number",
    "You broke a tie by the number of the class. Choose the tied class that appears first.",
)
TIE_BY_ORDER = Mistake(
    "tie-by-order",
    "The tie went to the wrong class. What counts is which tied class appears first, not which "
    "appears last or reaches its total first.",
)


def _require_winners(kernel: Kernel, rng: Generator, *ballots: str) -> None:
    """Each ballot is a row, with a letter for each class. The class ``a`` wins."""
    letters = np.array([["abcde".index(letter) for letter in ballot] for ballot in ballots])
    # Every ballot is cast twice, with the order of the class numbers reversed the second time.
    classes = np.array([rng.choice(np.arange(1, 20), 5, replace=False) for _ in ballots])
    classes, letters = np.vstack([classes, 20 - classes]), np.vstack([letters, letters])
    labels, winners = np.take_along_axis(classes, letters, axis=1), classes[:, 0]
    votes = np.sum(letters[:, :, None] == np.arange(5), axis=1)
    tied = votes == votes[:, :1]
    answer = kernel(labels)
    got = answer.array(len(labels), shapes={ROWS_FOR_COLUMNS: labels.shape[1:]})
    ranks = [np.sum(np.unique(row) < winner) for row, winner in zip(labels, winners, strict=True)]
    suspects = {
        NEAREST_DECIDES: labels[:, 0],
        COUNT_FOR_CLASS: votes[:, 0],
        POSITION_FOR_CLASS: AnyOf(letters.argmin(axis=1), ranks),
        TIE_BY_NUMBER: AnyOf(np.where(tied, classes, 20).min(1), np.where(tied, classes, 0).max(1)),
        TIE_BY_ORDER: got if (tied & (classes == got[:, None])).any(axis=1).all() else winners,
        AVERAGED_LABELS: AnyOf(np.median(labels, axis=1), labels.mean(1), labels.mean(1).round()),
    }
    answer.equals(winners, suspects)


@majority_vote.must("choose the class with the most votes")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_winners(kernel, rng, "bcadea", "bacdae")
    _require_winners(kernel, rng, "bbaaa", "abacd", "cabad")
    _require_winners(kernel, rng, "a")


@majority_vote.must("give a tie to the tied class that has the nearest neighbour")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_winners(kernel, rng, "cabba", "ababc", "abcde")
