"""Judging an approximate search by rows of its own data, which stand in for future queries."""

import math

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import row_blocks
from course_lib.neighbors.exact import Neighbors, nearest_neighbors, without_self

TRIAL_QUERIES = 400
# Fewer queries than this may all succeed by luck, and then show no spread to warn us.
FEWEST_QUERIES = 50
# Luck moves the recall of the trial, and that of the queries that come later. We want a batch
# half the size of the trial to reach the target with this many standard errors to spare.
SAFETY_MARGIN = 3.0
# For each rank among the trial's radii, the share of a batch that may reach it by chance.
SHARES_TOLERATED = {0.95: 0.1, 1.0: 0.02}
# Exact search may copy the points that it is given, so we give it this many numbers at a time.
NUMBERS_IN_A_PART = 2**22


class Trial:
    """Random rows of `X` to ask about. Only the `distinct` rows count: twins are too easy to find.

    Attributes
    ----------
    rows, others : integer arrays
        The distinct rows that are the queries, and the rest, in random order.
    """

    def __init__(self, X: Array, distinct: Array, rng: np.random.Generator) -> None:
        self.X, self.distinct = X, distinct
        shuffled = distinct[to_backend(rng.permutation(len(distinct)), X)]
        size = min(TRIAL_QUERIES, len(shuffled) // 2)
        self.rows, self.others = shuffled[:size], shuffled[size:]

    def can_judge(self, k: int) -> bool:
        """Whether there are enough distinct rows to judge a search for k neighbours."""
        return len(self.rows) >= FEWEST_QUERIES and len(self.distinct) > k

    def true_neighbors(self, k: int) -> Neighbors:
        """For each query, the k nearest of the other distinct rows."""
        xp, Q, d = namespace(self.X), self.X[self.rows], self.X.shape[1]
        found = []
        for part in row_blocks(len(self.distinct), d, Q, min_rows=NUMBERS_IN_A_PART // d):
            rows = self.distinct[part]
            distances, indices = nearest_neighbors(self.X[rows], min(k + 1, len(rows)), Q)
            found.append((distances, rows[indices]))
        distances, indices = (xp.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
        nearest = xp.arange(len(Q))[:, None], xp.argsort(distances, axis=1, kind="stable")
        merged = without_self(Neighbors(distances[nearest], indices[nearest]), self.rows)
        return Neighbors(*(part[:, :k].copy() for part in merged))


def candidates_needed(lists: Array, true: Array, target_recall: float) -> int | None:
    """How many of each list's first entries safely hold the target share of the `true` ones.

    Both have a row for each query. The answer is None if the whole lists are not enough.
    """
    xp, (m, k) = namespace(lists), true.shape
    offsets = (max(int(lists.max()), int(true.max())) + 1) * xp.arange(m)[:, None]
    is_true = xp.isin(lists + offsets, true + offsets)
    recalls = xp.cumsum(is_true, axis=1) / k
    errors = recalls.std(axis=0) * math.sqrt(1 / m + 2 / m)
    (enough,) = xp.nonzero(recalls.mean(axis=0) - SAFETY_MARGIN * errors >= target_recall)
    return int(enough[0]) + 1 if len(enough) > 0 else None


def unlike_the_trial(radii: Array, trial_radii: Array) -> Array:
    """Which queries the trial cannot vouch for, since their neighbours are further than its own.

    A *radius* is the distance to the k-th neighbour, and `trial_radii` is sorted. Distant
    neighbours lie across more hyperplanes, so the same probes find fewer of them.

    A query that resembles the trial's has a rank among them that is uniform on [0, 1], with mean
    1/2 and variance 1/12. A mean that is clearly higher casts doubt on the whole batch. Otherwise
    only the highest ranks are in doubt, and only if too large a share of the batch has them.
    """
    xp, m, n_trials = namespace(radii), len(radii), len(trial_radii)
    ranks = xp.searchsorted(trial_radii.astype(radii.dtype), radii) / n_trials
    error = math.sqrt((1 / m + 1 / n_trials) / 12)
    in_doubt = ranks.mean() > 0.5 + SAFETY_MARGIN * error
    for rank, share in SHARES_TOLERATED.items():
        is_high = ranks >= rank
        in_doubt = in_doubt | (is_high & (is_high.mean() > share))
    return in_doubt
