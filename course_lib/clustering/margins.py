"""Knowing which points cannot have changed cluster, without measuring them (Hamerly, 2010).

A point's *margin* is how much farther its second nearest centre is than its own. By the triangle
inequality, a step shrinks it by at most the move of its own centre plus the largest move of any.
While it stays positive, the point stays where it is.
"""

import numpy as np

from course_lib.clustering.nearest import assign
from course_lib.clustering.scores import Points, for_each_block_of_scores, product_in_strips
from course_lib.core.backend import Array, on_gpu
from course_lib.core.validation import SMALLEST_SUM

# A step's calls to NumPy take about as long as this many multiplications.
WORK_OF_THE_CALLS = 5 * 10**6


def margins_pay(X: Array, starts: int, k: int) -> bool:
    """Whether one start at a time with margins beats measuring every point for all starts at once.

    On a GPU it never does, since the time goes on the calls.
    """
    # Comparing a score takes about as long as 50 more columns would.
    work = len(X) * k * (X.shape[1] + 50)
    return not on_gpu(X) and work > WORK_OF_THE_CALLS * starts**0.5


def assign_unsure(
    points: Points, centers: Array, moves: Array, labels: Array, margins: Array
) -> Array:
    """`assign` for one start, given its old `labels` and the centres' `moves`, by `margins`."""
    margins -= (moves + moves.max()).take(labels[0])
    unsure = (margins <= 0).nonzero()[0]
    # Most of them stay, so the old label is a good guess. Only a guess that fails needs a search.
    guesses, labels = labels[0].take(unsure), labels.copy()
    margins[unsure] = found = margins_of_guesses(points, centers[0], guesses, unsure)
    if len(doubtful := unsure[found <= 0]):
        labels[:, doubtful] = assign(points, centers, doubtful)
    return labels


def margins_of_guesses(points: Points, centers: Array, guesses: Array, rows: Array) -> Array:
    """The margins of the `rows`. Rounding only shrinks them, so a positive one proves its guess.

    Checking a guess takes one pass over the scores, and finding the lowest takes two more.
    """
    own, rival = bounds = np.empty((2, len(rows)), dtype=points.precision)

    def compare(part: slice, scores: Array) -> None:
        m = scores.shape[1]
        places = guesses[part] * np.intp(m) + np.arange(m)
        own[part] = scores.take(places)
        scores.ravel()[places] = np.inf
        scores.min(axis=0, out=rival[part])

    for_each_block_of_scores(compare, points, centers, rows, product_in_strips)
    lengths = points.norms.take(rows).astype(points.precision, copy=False)
    # Each distance is rounded in the direction that shrinks the margin.
    own += (1 + 3 * points.error) * lengths
    rival += (1 - 3 * points.error) * lengths
    np.sqrt(np.maximum(bounds, SMALLEST_SUM[points.precision], out=bounds), out=bounds)
    return rival - (1 + points.error) * own
