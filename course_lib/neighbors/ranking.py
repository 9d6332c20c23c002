"""Ranking the points in a query's buckets by estimated distance, before any is measured."""

import math

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import for_each_block, row_blocks
from course_lib.core.distances import squared_norms
from course_lib.neighbors.buckets import places_in_runs, run_numbers
from course_lib.neighbors.estimates import factors_of, median_point
from course_lib.neighbors.probing import smallest
from course_lib.reduction import principal_components

PRINCIPAL_WIDTH = 126
# Sketches are clipped to this, so that no score can overflow float32.
FARTHEST = 1e15


class Sketches:
    r"""Sketches of the rows of `X`, whose products estimate squared distances.

    Split x into its principal coordinates s and a rest of length :math:`\rho`. Then
    :math:`q^\top x = s_q^\top s_x + \rho_q \rho_x \cos\theta`, and only the angle between the
    rests is unknown. A guess will do: the cosine is near 0 for strangers and 1 for twins, so we
    take 1/2, by storing :math:`\rho/\sqrt2`.

    The components are those of `sample`. Sketches are float32, in units of its size.
    """

    def __init__(self, X: Array, sample: Array) -> None:
        xp = namespace(X)
        self._center = median_point(sample)
        self._unit = float(abs(sample - self._center).max()) or 1.0
        width = min(PRINCIPAL_WIDTH, *sample.shape)
        components = principal_components((sample - self._center) / self._unit, width)[0]
        self._basis = xp.ascontiguousarray(components.T)
        # The last row stands for the spare places in buckets, and gets the worst score of all.
        self.rows = xp.zeros((len(X) + 1, width + 2), dtype=np.float32)
        self.rows[-1, -1] = 1e6 * FARTHEST**2

        def fill(rows: slice) -> None:
            self.rows[rows] = self.convert(X[rows])

        for_each_block(fill, row_blocks(len(X), 4 * X.shape[1], X, min_rows=128), X)

    def convert(self, points: Array) -> Array:
        """The sketch of each of `points`, as a row."""
        xp, moved = namespace(points), points - self._center
        principal, norms = moved @ self._basis, squared_norms(moved)
        rests = xp.maximum(norms - squared_norms(principal), 0) / 2
        # While every column is a length, one change of units serves them all.
        rows = xp.column_stack([principal, xp.sqrt(rests), xp.sqrt(norms)])
        farthest = min(FARTHEST * self._unit, float(np.finfo(rows.dtype).max))
        rows = (xp.clip(rows, -farthest, farthest) / self._unit).astype(np.float32, copy=False)
        rows[:, -1] **= 2
        return rows

    def score_buckets(self, queries: Array, probed: Array, entries: Array) -> tuple[Array, Array]:
        """Score the sketches `queries` against the buckets ``entries[probed]``: lower is nearer.

        Fetching a sketch takes far longer than scoring it. So we go bucket by bucket, and the
        queries that probe one meet its points together, in a matrix product.

        Returns `scores` and `seats`. ``scores[seats[i, p]]`` scores ``entries[probed[i, p]]``.
        """
        xp, size = namespace(queries), entries.shape[1]
        factors = factors_of(queries)
        seats, buckets, height = _seat_by_bucket(probed, len(entries))
        seated = xp.zeros((len(buckets), height), dtype=np.int64)
        seated.reshape(-1)[seats] = xp.arange(len(queries))[:, None]
        scores = xp.empty((len(buckets), height, size), dtype=np.float32)

        def score(groups: slice) -> None:
            points = self.rows.take(entries[buckets[groups]], axis=0)
            visitors = factors.take(seated[groups], axis=0)
            xp.matmul(visitors, points.swapaxes(1, 2), out=scores[groups])

        width = 2 * (size + height) * queries.shape[1]
        for_each_block(score, row_blocks(len(buckets), width, queries), queries)
        return scores.reshape(-1, size), seats


def _seat_by_bucket(probed: Array, n_buckets: int) -> tuple[Array, Array, int]:
    """Seat the probes in groups of one height, so that those in a group read the same bucket.

    Returns each probe's seat, counted through all the groups, each group's bucket, and the height.
    """
    xp, wanted = namespace(probed), probed.ravel()
    visits = xp.bincount(wanted, minlength=n_buckets)
    # Lower groups leave fewer seats empty, but fetch their bucket more often.
    height = math.ceil(len(wanted) / int(xp.count_nonzero(visits)) / 1.5)
    n_groups = (visits + height - 1) // height
    first_seats = height * (xp.cumsum(n_groups) - n_groups)
    order = xp.argsort(wanted)
    seats = first_seats[wanted]
    seats[order] += places_in_runs(wanted[order], n_buckets)
    return seats.reshape(probed.shape), run_numbers(n_groups), height


def best_entries(scores: Array, probed: Array, entries: Array, count: int) -> Array:
    """Up to `count` entries of each query's buckets, the lowest score first.

    `scores` has shape (m, probes, bucket size), and belongs to ``entries[probed]``.
    """
    xp, (m, _, size) = namespace(scores), scores.shape
    scores, each = scores.reshape(m, -1), xp.arange(m)[:, None]
    places = smallest(scores, min(count, scores.shape[1]))
    places = places[each, xp.argsort(scores[each, places], axis=1)]
    return entries[probed[each, places // size], places % size]


def without_repeats(lists: Array, n: int) -> Array:
    """Keep the first mention of each number below `n` in each row, and fill up the row with n."""
    xp = namespace(lists)
    each, order = xp.arange(len(lists))[:, None], xp.argsort(lists, axis=1, kind="stable")
    ascending = lists[each, order]
    dropped = lists == n
    dropped[each, order[:, 1:]] |= ascending[:, 1:] == ascending[:, :-1]
    return xp.where(dropped, n, lists)[each, xp.argsort(dropped, axis=1, kind="stable")]
