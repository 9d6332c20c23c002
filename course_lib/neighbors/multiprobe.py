"""Approximate nearest neighbours by multi-probe LSH, tuned on the data that it holds.

Three changes turn the theorem's tables into a practical search for the k nearest points.

1. A query reads more than its own bucket. A neighbour that got another key most likely differs
   in the bits whose hyperplanes pass closest to the query, so those buckets are probed too.
2. Short sketches estimate the distance to each point in those buckets, and only the few that look
   nearest are measured.
3. No radius is asked for. The index searches for some of its own points, compares with the exact
   answer, and takes the cheapest setting that finds enough of it. Queries that turn out
   to be harder than those points are answered exactly.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import pair_squared_distances
from course_lib.core.progress import progress
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, as_generator, as_points, check_count, check_number
from course_lib.neighbors.exact import ExactIndex, Neighbors, check_search, without_self
from course_lib.neighbors.probing import BalancedTables
from course_lib.neighbors.ranking import Sketches, best_entries, without_repeats
from course_lib.neighbors.trial import Trial, candidates_needed, unlike_the_trial
from course_lib.neighbors.twins import Twins

ROWS_FOR_COMPONENTS = 2048
# The more queries there are in a batch, the more of them share each fetch of a bucket.
SCORES_IN_A_BATCH = 2**23
# Sketches that need more candidates than this, beyond k, are too rough to be worth tuning.
MOST_SPARE_CANDIDATES = 2048
# Rough costs, in multiply-adds of a float32 matrix product: of hashing a query, of weighing a
# bucket, of ranking an entry, of picking out a point, and of fetching and subtracting a coordinate.
QUERY_COST, BUCKET_COST, ENTRY_COST, POINT_COST, COORDINATE_COST = 100_000, 600, 400, 4000, 30
# And of each pair in an exact scan, besides its coordinates.
PAIR_COST = 30


class Effort(NamedTuple):
    """The buckets that a query reads in each table, and the most points that it measures.

    Twins of those points are measured too. With no probes the search is exact.
    """

    n_probes: int
    n_candidates: int


class Work(NamedTuple):
    """For each query, the bucket entries that it ranks by sketch, and the points measured."""

    n_collisions: Array
    n_measured: Array


class MultiProbeIndex:
    """Hash tables that find most of the k nearest Euclidean neighbours of a query.

    Building takes O(n d + L n log^2 n) time. The index holds n L entries, and a sketch of at most
    128 numbers for each point.

    Parameters
    ----------
    X : array of shape (n, d)
        It is not copied, so leave it unchanged while the index is in use.
    n_tables : int
        L. Probes stand in for tables so well that one is usually the fastest.
    n_bits : int, optional
        Bits in a key, at most log2(n). By default, a bucket holds about sqrt(n) / 2 points.
    random_state : int or Generator, optional

    Attributes
    ----------
    n_tables, n_bits, bucket_size : int
    """

    @own_threads()
    def __init__(
        self, X: Any, n_tables: int = 1, n_bits: int | None = None, random_state: Seed = None
    ) -> None:
        rng = as_generator(random_state)
        self.X = as_points(X)
        self._twins = Twins(self.X)
        self._trial = Trial(self.X, self._twins.distinct, rng)
        # Components fit their own sample too well, so the trial's rows are kept out of it.
        self._sketches = Sketches(self.X, self.X[self._trial.others[:ROWS_FOR_COMPONENTS]])
        self._tables = BalancedTables(self._sketches.rows[:-1, :-2], n_tables, n_bits, rng)
        self.n_tables, self.n_bits = self._tables.n_tables, self._tables.n_bits
        self.bucket_size = self._tables.bucket_size
        self._tuned: dict[tuple[int, float, bool], Effort] = {}
        self._trial_radii: dict[int, Array] = {}

    def search(
        self,
        k: int,
        queries: Any = None,
        effort: Effort | None = None,
        *,
        target_recall: float = 0.9,
        beat_scan: bool = False,
    ) -> Neighbors:
        """The k nearest among each query's candidates, in the form of `nearest_neighbors`.

        The distances are exact. A query whose buckets hold fewer than k points is answered by
        exact search, so every index is a row of `X`.

        An `effort` is spent as given. By default `tune` chooses one from the last two arguments,
        and exact search also answers queries whose neighbours are further than it allowed for.
        """
        k, Q = check_search(self.X, k, queries)
        is_tuned = effort is None
        if effort is None:
            effort = self.tune(k, target_recall, beat_scan=beat_scan)
        effort = self._checked(effort)
        if effort.n_probes == 0:
            return self._exact.search(k, queries)
        wanted = k + (queries is None)
        check_count(effort.n_candidates, "n_candidates", wanted, why="to fill a list")
        if queries is None:
            return without_self(self._search(wanted, Q, effort))
        return self._search(k, Q, effort, self._trial_radii[k] if is_tuned else None)

    def tune(self, k: int, target_recall: float = 0.9, *, beat_scan: bool = False) -> Effort:
        """The cheapest effort whose recall@k safely beats the target, on a trial with some rows.

        It holds on average, for queries that resemble the data. Where hashing cannot reach it for
        less than measuring every point, the effort is that of exact search. With `beat_scan`, the
        rival is the far cheaper scan by matrix products, which wins on small or shapeless data.
        """
        goal = check_count(k, "k"), check_number(target_recall, "target_recall", 0, 1), beat_scan
        if goal not in self._tuned:
            self._tuned[goal] = self._cheapest_effort(*goal)
        return self._tuned[goal]

    def count_work(self, queries: Any, effort: Effort, k: int = 1) -> Work:
        """What a search for k neighbours costs each query, for a comparison that needs no clock.

        A query with fewer than k candidates also pays for exact search, which measures every point.
        """
        n, effort = len(self.X), self._checked(effort)
        k = check_count(k, "k", high=n, why="the number of points")
        Q = as_points(queries, "queries", like=self.X)
        xp = namespace(Q)
        measured = xp.zeros(len(Q), dtype=np.int64)
        if effort.n_probes > 0:
            for rows in self._batches(Q, effort):
                measured[rows] = (self._rows_to_measure(Q[rows], effort, k) < n).sum(axis=1)
        return Work(xp.full(len(Q), self._n_read(effort.n_probes)), measured + n * (measured < k))

    @cached_property
    def _exact(self) -> ExactIndex:
        return ExactIndex(self.X)

    def _checked(self, effort: Effort) -> Effort:
        n_probes, n_candidates = effort
        return Effort(
            check_count(n_probes, "n_probes", 0, self._tables.n_buckets, "the buckets in a table"),
            check_count(n_candidates, "n_candidates"),
        )

    def _n_read(self, n_probes: int) -> int:
        return self.n_tables * n_probes * self.bucket_size

    def _batches(self, Q: Array, effort: Effort) -> list[slice]:
        width = self._n_read(effort.n_probes) + 4 * min(effort.n_candidates, len(self.X))
        width += self._sketches.rows.shape[1] + 16 * self.n_tables * effort.n_probes
        return row_blocks(len(Q), 2 * width, Q, min_rows=SCORES_IN_A_BATCH // width)

    @own_threads()
    def _search(self, k: int, Q: Array, effort: Effort, trial_radii: Array = None) -> Neighbors:
        xp, dtype = namespace(Q), np.result_type(self.X.dtype, Q.dtype)
        found = Neighbors(xp.full((len(Q), k), np.inf, dtype), xp.empty((len(Q), k), np.int64))
        if self._n_read(effort.n_probes) >= k:
            batches = self._batches(Q, effort)
            for rows in progress(batches, "Probing buckets") if len(batches) > 1 else batches:
                nearest = _nearest_of(self.X, Q[rows], self._rows_to_measure(Q[rows], effort, k), k)
                found.distances[rows], found.indices[rows] = nearest
        radii = found.distances[:, -1]
        is_doubtful = radii == np.inf
        if trial_radii is not None:
            is_doubtful |= unlike_the_trial(radii, trial_radii)
        if len(again := xp.flatnonzero(is_doubtful)) > 0:
            found.distances[again], found.indices[again] = self._exact.search(k, Q[again])
        return found

    def _rows_to_measure(self, Q: Array, effort: Effort, k: int) -> Array:
        """The candidates with their twins, which may have been hashed to other buckets."""
        candidates = self._candidates(Q, effort)
        return self._twins.spell_out(candidates, k) if self._twins.exist else candidates

    def _candidates(self, Q: Array, effort: Effort) -> Array:
        """Each query's distinct candidates, the likeliest first. An empty place holds n."""
        xp, entries = namespace(Q), self._tables.entries

        def choose_buckets(rows: slice) -> tuple[Array, Array]:
            sketches = self._sketches.convert(Q[rows])
            return sketches, self._tables.probe(sketches, effort.n_probes)

        def choose_points(rows: slice) -> Array:
            # A point can turn up once in every table.
            count = self.n_tables * effort.n_candidates
            best = best_entries(scores.take(seats[rows], axis=0), probed[rows], entries, count)
            if self.n_tables == 1 and not self._twins.exist:
                return best
            return without_repeats(self._twins.first[best], len(self.X))

        chosen = map_blocks(choose_buckets, row_blocks(len(Q), Q.shape[1] + 4 * len(entries), Q), Q)
        sketches, probed = map(xp.concatenate, zip(*chosen, strict=True))
        scores, seats = self._sketches.score_buckets(sketches, probed, entries)
        blocks = row_blocks(len(Q), 2 * self._n_read(effort.n_probes), Q)
        return xp.concatenate(list(map_blocks(choose_points, blocks, Q)))[:, : effort.n_candidates]

    @own_threads()
    def _cheapest_effort(self, k: int, target_recall: float, beat_scan: bool) -> Effort:
        """Try more and more probes, each with the fewest candidates that will do."""
        n, d = self.X.shape
        words = self.X.dtype.itemsize // 4
        candidate_cost = POINT_COST + COORDINATE_COST * d * words
        best, best_cost = Effort(0, n), n * candidate_cost
        if beat_scan:
            overhead = QUERY_COST + BUCKET_COST * len(self._tables.entries)
            best_cost = n * (PAIR_COST + d) * words - overhead
        if not self._trial.can_judge(k):
            return best
        Q, true = self.X[self._trial.rows], None
        for n_probes in sorted({round(2 ** (step / 4)) for step in range(4 * self.n_bits + 1)}):
            reading_cost = ENTRY_COST * self._n_read(n_probes)
            most = min((best_cost - reading_cost) // candidate_cost, k + MOST_SPARE_CANDIDATES)
            affordable = Effort(n_probes, most)
            if most <= k:
                break
            if true is None:
                distances, true = self._trial.true_neighbors(k)
                self._trial_radii[k] = namespace(Q).sort(distances[:, -1])
            lists = [self._candidates(Q[rows], affordable) for rows in self._batches(Q, affordable)]
            needed = candidates_needed(namespace(Q).concatenate(lists), true, target_recall)
            if needed is not None:
                best = Effort(n_probes, max(needed, k + 1))
                best_cost = reading_cost + best.n_candidates * candidate_cost
        return best


def _nearest_of(X: Array, Q: Array, candidates: Array, k: int) -> Neighbors:
    """Measure each query's candidates, and keep k. An empty place is infinitely far away."""
    xp = namespace(Q)
    # In order of index, so that the stable sort gives a tie to the earlier row.
    candidates = xp.sort(candidates, axis=1)
    owners, real = xp.arange(len(Q)), xp.minimum(candidates, len(X) - 1)
    squared = pair_squared_distances(X, Q, real.ravel(), owners.repeat(real.shape[1]))
    squared = xp.where(candidates == real, squared.reshape(real.shape), np.inf)
    nearest = owners[:, None], xp.argsort(squared, axis=1, kind="stable")[:, :k]
    return Neighbors(xp.sqrt(squared[nearest]), candidates[nearest])
