"""The estimator that searches for neighbours by locality-sensitive hashing."""

from typing import Any, Self

from course_lib.core.backend import Array
from course_lib.core.validation import Seed
from course_lib.estimators.neighbors import Searcher
from course_lib.neighbors import MultiProbeIndex, Neighbors


class LSHIndex(Searcher):
    """Approximate Euclidean nearest neighbours by multi-probe hashing, tuned to a recall.

    Every index returned is a training row, with its true distance. The search is exact where that
    is cheaper, as on small or shapeless data. It is also exact for queries whose neighbours are
    clearly further away than those of the training rows. That is easier to tell from many queries
    than from one, so pass them together.

    Parameters
    ----------
    n_neighbors : int
    target_recall : float
        The share of the true neighbours to find, on average over the queries.
    n_tables : int
        A query probes many buckets of each, so one is usually the fastest.
    n_bits : int, optional
        Bits in a key, at most log2(n). By default, a bucket holds about sqrt(n) / 2 points.
    random_state : int or Generator, optional

    Attributes
    ----------
    index_ : MultiProbeIndex
    n_bits_ : int
    n_probes_ : int
        Buckets read in each table. Zero means that hashing does not pay, and the search is exact.
    n_candidates_ : int
        The most points measured for a query, not counting their twins.
    n_samples_fit_ : int
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        target_recall: float = 0.9,
        n_tables: int = 1,
        n_bits: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.target_recall = target_recall
        self.n_tables = n_tables
        self.n_bits = n_bits
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Hash the points `X`, of shape (n, d), and tune the search. `y` is ignored."""
        index = MultiProbeIndex(self._keep_points(X), self.n_tables, self.n_bits, self.random_state)
        effort = index.tune(self.n_neighbors, self.target_recall, beat_scan=True)
        self.n_probes_, self.n_candidates_ = effort
        self.index_, self.n_bits_ = index, index.n_bits
        return self

    def _search(self, k: int, queries: Array) -> Neighbors:
        return self.index_.search(k, queries, target_recall=self.target_recall, beat_scan=True)
