"""Equal rows, or *twins*. They tie for every query, and a tie goes to the earlier row."""

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.distances import row_dots
from course_lib.neighbors.buckets import places_in_runs, read_buckets


def rows_worth_searching(X: Array, k: int) -> Array:
    """Every row but the copies of a row after its k-th, which are in no list of k neighbours."""
    xp, fingerprints = namespace(X), _fingerprints(X)
    in_order = xp.sort(fingerprints)
    if not bool((in_order[k:] == in_order[:-k]).any()):
        return xp.arange(len(X))
    order, starts = _runs_of_twins(X, fingerprints)
    return xp.sort(order[xp.arange(len(X)) - starts < k])


class Twins:
    """Lets the first of each set of equal rows of `X` stand for the set. The number n is no row.

    Attributes
    ----------
    first : integer array of shape (n + 1,)
        The earliest row that equals each one.
    distinct : integer array
        The rows that are their own first.
    exist : bool
        Whether any row has a twin.
    """

    def __init__(self, X: Array) -> None:
        xp, n = namespace(X), len(X)
        self._order, starts = _runs_of_twins(X, _fingerprints(X))
        self.first, self._starts = xp.full(n + 1, n), xp.zeros(n + 1, dtype=np.int64)
        self.first[self._order], self._starts[self._order] = self._order[starts], starts
        self._sizes = xp.bincount(self.first[:n], minlength=n + 1)
        self.distinct = xp.flatnonzero(self._sizes)
        self.exist = len(self.distinct) < n

    def spell_out(self, lists: Array, k: int) -> Array:
        """Replace each first row in `lists` by the k earliest of its set, and fill up with n."""
        xp, m = namespace(lists), len(lists)
        sizes = xp.minimum(self._sizes[lists], k)
        owners, rows = read_buckets(self._order, self._starts[lists], sizes)
        longer = xp.full((m, max(int(sizes.sum(axis=1).max()), k)), len(self._order))
        longer[owners, places_in_runs(owners, m)] = rows
        return longer


def _fingerprints(X: Array) -> Array:
    """A number for each row. Equal rows get equal numbers, and other rows almost never do."""
    return row_dots(X, to_backend(np.random.default_rng(0).random(X.shape[1]), X))


def _runs_of_twins(X: Array, fingerprints: Array) -> tuple[Array, Array]:
    """The rows with twins together and earliest first, and the place where each one's run starts.

    A run holds only equal rows. If other rows share their fingerprint, a set may form several runs.
    """
    xp = namespace(X)
    order = xp.argsort(fingerprints, kind="stable")
    suspects = xp.flatnonzero(fingerprints[order[1:]] == fingerprints[order[:-1]])
    is_new = xp.ones(len(X), dtype=bool)
    is_new[suspects + 1] = (X[order[suspects]] != X[order[suspects + 1]]).any(axis=1)
    return order, xp.flatnonzero(is_new)[xp.cumsum(is_new) - 1]
