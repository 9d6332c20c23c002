"""Giving each point to its nearest centre: fast through its scores, and still exact.

If the lowest score beats the rest by more than rounding can explain, it has won. If not, that is a
*close call*, and we measure again.

One product serves several starts of k-means at once. So centres have the shape (starts, k, d), and
labels the shape (starts, n).
"""

import numpy as np

from course_lib.clustering.scores import Points, for_each_block_of_scores, product_in_strips
from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import squared_norms


def assign(points: Points, centers: Array, rows: Array = None) -> Array:
    """The nearest centre of each of the `rows`, by default all. Labels take as few bytes as fit."""
    choose = _by_comparing if centers.shape[1] <= 256 else _by_argmin
    labels, unclear = choose(points, centers, rows)
    if len(close := unclear.any(axis=0).nonzero()[0]):
        labels[:, close] = _settle(points, centers, close if rows is None else rows[close])
    return labels


def _by_comparing(points: Points, centers: Array, rows: Array) -> tuple[Array, Array]:
    """The labels, and which are close calls, for as many centres as one byte can number.

    `argmin` would go point by point. These steps work on whole rows, many scores at a time.
    """
    xp, (starts, k, _) = namespace(centers), centers.shape
    slack = points.slack if rows is None else points.slack[rows]
    numbers = xp.arange(k, dtype=np.uint8)[:, None]
    labels, counts = xp.empty((2, starts, len(slack)), dtype=np.uint8)

    def choose(part: slice, scores: Array) -> None:
        scores = scores.reshape(starts, k, -1)
        limits = (1 + 2 * points.error) * scores.min(axis=1, keepdims=True) + slack[part]
        in_the_race = (scores <= limits).view(np.uint8)
        in_the_race.sum(axis=1, dtype=np.uint8, out=counts[:, part])
        # Where one centre is left, this picks out its number.
        in_the_race *= numbers
        in_the_race.max(axis=1, out=labels[:, part])

    for_each_block_of_scores(choose, points, centers, rows, product_in_strips)
    return labels, counts != 1


def _by_argmin(points: Points, centers: Array, rows: Array) -> tuple[Array, Array]:
    """The same for more centres. `argmin` is fast on that many scores, if they lie side by side."""
    xp, (starts, k, _) = namespace(centers), centers.shape
    slack = points.slack if rows is None else points.slack[rows]
    labels = xp.empty((starts, len(slack)), dtype=np.min_scalar_type(k - 1))
    unclear = xp.empty(labels.shape, dtype=bool)

    def choose(part: slice, scores: Array) -> None:
        flat = scores.T.ravel()
        table = flat.reshape(-1, starts, k)
        winners = table.argmin(axis=2)
        places = xp.arange(0, len(flat), k).reshape(-1, starts) + winners
        limits = (1 + 2 * points.error) * flat.take(places) + slack[part, None]
        flat[places] = np.inf
        labels[:, part], unclear[:, part] = winners.T, ~(table.min(axis=2) > limits).T

    for_each_block_of_scores(choose, points, centers, rows, lambda W, X: (X @ W.T).T)
    return labels, unclear


def _settle(points: Points, centers: Array, rows: Array) -> Array:
    """`assign` for close calls, by the definition: slow, but free of cancellation."""
    X, centers = points.exact, centers.astype(np.float64)
    blocks = row_blocks(len(rows), 8 * centers.size, X)
    if points.precision == np.float32 and len(blocks) > 1:
        # So many are worth a second product, in float64.
        return assign(Points(X, points.norms, X, centers.dtype), centers, rows)
    # Ties go to the lower index.
    found = [squared_norms(X[rows[b]][:, None] - centers[:, None]).argmin(axis=2) for b in blocks]
    return namespace(X).concatenate(found, axis=1)
