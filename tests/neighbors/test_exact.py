import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from course_lib.datasets import load_digits, load_fashion_mnist, load_word_counts
from course_lib.neighbors import (
    ExactIndex,
    cells,
    estimates,
    exact,
    nearest_neighbors,
    screens,
    search,
    shortlist,
    sieve,
    single,
    tree,
    visits,
)


def brute_force(X, k, queries=None):
    D = cdist(X if queries is None else queries, X)
    if queries is None:
        np.fill_diagonal(D, np.inf)
    indices = np.argsort(D, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(D, indices, axis=1), indices


def assert_exact(found, X, k, queries=None):
    """The true k distances, to distinct rows that really are that far away."""
    distances, indices = found
    assert_allclose(distances, brute_force(X, k, queries)[0], rtol=2e-6)
    Q = (X if queries is None else queries).astype(float)
    assert_allclose(distances, np.linalg.norm(X[indices] - Q[:, None], axis=2), rtol=2e-6)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    if queries is None:
        assert (indices != np.arange(len(X))[:, None]).all()


def assert_as_defined(found, X, k, queries=None, every=1):
    """To the last bit, the result of subtracting in the input's own precision and sorting."""
    Q = X if queries is None else queries
    for i in range(0, len(Q), every):
        squared = np.einsum("ij,ij->i", X - Q[i], X - Q[i])
        if queries is None:
            squared[i] = np.inf
        indices = np.argsort(squared, kind="stable")[:k]
        assert found.indices[i].tolist() == indices.tolist()
        assert found.distances[i].tolist() == np.sqrt(squared[indices]).tolist()


def shrink_pruning(monkeypatch, by_cells=True, wide_from=12):
    for module, name, value in [
        (exact, "SKETCH_FROM_POINTS", 1),
        (exact, "MANY_QUERIES", 1),
        (exact, "SKETCH_FROM_QUERIES", 1),
        (exact, "FEW_QUERIES", 2),
        (exact, "SKETCH_FROM_PAIRS", 1),
        (screens, "WIDE_FROM", wide_from if by_cells else np.inf),
        (exact, "POINTS_PER_NEIGHBOR", 1),
        (screens, "MOST_NOT_RULED_OUT", 1),
        (search, "CELLS_FROM_POINTS", 1 if by_cells else np.inf),
        (search, "FEWEST_CELLS", 1),
        (search, "QUERIES_PER_CELL", 1),
        (search, "MOST_IN_REACH", 1),
        (search, "QUERIES_IN_A_SIEVE", 24),
        (search, "QUERIES_IN_CELLS", 64),
        (cells, "POINTS_PER_NEIGHBOR", 2),
        (visits, "CANDIDATES_PER_NEIGHBOR", 2),
        (visits, "MOST_CLOSE_CALLS", 8),
        (sieve, "POINTS_AT_ONCE", 32),
        (sieve, "FEWEST_PILES", 8),
        (shortlist, "SUBTRACTION_COST", 4),
        (single, "STAGES", (2, 5, 9)),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def early_pruning(monkeypatch, small_blocks):
    """Make small inputs take the cells, sketches and tiles that large ones take."""
    shrink_pruning(monkeypatch)


@pytest.fixture
def early_tree(monkeypatch, small_blocks):
    """Make small inputs take the k-d tree. Lists how many queries it gets in each call."""
    for name in ("TREE_FROM_POINTS", "TREE_FROM_PAIRS", "MANY_QUERIES", "TREE_COST"):
        monkeypatch.setattr(exact, name, 0)
    asked, nearest = [], tree.Tree.nearest

    def counted(self, Q, k, count):
        asked.append(len(Q))
        return nearest(self, Q, k, count)

    monkeypatch.setattr(tree.Tree, "nearest", counted)
    return asked


@pytest.fixture
def work(monkeypatch):
    """Lists the multiplications in each tile of estimates, and the pairs in each measurement."""
    counts = {"products": [], "measured": []}
    deal, measure = sieve.Sieve._deal, shortlist.pair_squared_distances

    def counted_deal(self, points):
        counts["products"].append(len(self.Q) * points.size)
        return deal(self, points)

    def counted_products(factors, points):
        counts["products"].append(len(factors) * points.size)
        return estimates.products(factors, points)

    def counted_measure(Q, X, owners, points):
        counts["measured"].append(len(owners))
        return measure(Q, X, owners, points)

    monkeypatch.setattr(sieve.Sieve, "_deal", counted_deal)
    monkeypatch.setattr(visits, "products", counted_products)
    monkeypatch.setattr(shortlist, "pair_squared_distances", counted_measure)
    return counts


def awkward_points(kind, d, n=240):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((n, d))
    flat = noise[:, :2] @ rng.standard_normal((2, d))
    return {
        "isotropic": noise,
        "low rank": flat,
        "nearly low rank": flat + 0.02 * noise,
        "offset": noise + 1e5,
        "small units": noise * 1e-6,
        "large units": noise * 1e6,
        "mixed units": noise * np.logspace(4, -2, d),
        "tight distant clusters": 1e-2 * noise + 1e3 * noise[rng.integers(3, size=n)],
        "flat distant clusters": 1e-2 * flat + 1e3 * flat[rng.integers(3, size=n)],
        "a wild point": np.vstack([noise[1:], 1e12 * noise[0]]),
        "repeated rows": noise[rng.integers(9, size=n)],
        "constant": np.ones((n, d)),
    }[kind].astype(np.float32)


KINDS = ["isotropic", "low rank", "nearly low rank", "offset", "small units", "large units"]
KINDS += ["mixed units", "tight distant clusters", "flat distant clusters", "a wild point"]
KINDS += ["repeated rows", "constant"]


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_float32_points_get_their_true_neighbours(backend, kind):
    X = awkward_points(kind, 20)
    distances, indices = map(backend.host, nearest_neighbors(backend.array(X), 5))
    assert distances.dtype == np.float32
    assert_exact((distances, indices), X, 5)


@pytest.mark.parametrize(
    ("d", "by_cells"), [(3, False), (20, False), (3, True), (20, True)], ids=str
)
@pytest.mark.parametrize("kind", KINDS)
def test_pruning_loses_no_neighbour(monkeypatch, small_blocks, kind, d, by_cells):
    shrink_pruning(monkeypatch, by_cells)
    X = awkward_points(kind, d)
    assert_exact(nearest_neighbors(X, 3), X, 3)
    assert_exact(nearest_neighbors(X[:200], 3, X[200:]), X[:200], 3, X[200:])


@pytest.mark.parametrize("d", [3, 20], ids=["whole points", "sketches"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_query_gets_the_answer_that_it_gets_among_others(backend, early_pruning, kind, d):
    X = awkward_points(kind, d)
    index, Q = ExactIndex(backend.array(X[4:])), backend.array(X[:4])
    together = tuple(map(backend.host, index.search(3, Q)))
    assert_exact(together, X[4:], 3, X[:4])
    for i in range(4):
        distances, indices = map(backend.host, index.search(3, Q[i : i + 1]))
        assert distances.dtype == np.float32
        assert_array_equal(distances, together[0][i : i + 1])
        assert_array_equal(indices, together[1][i : i + 1])


@pytest.mark.parametrize(("kind", "n_whole"), [("nearly low rank", 31), ("isotropic", 40)])
def test_single_queries_come_to_read_sketches_if_they_are_useful(monkeypatch, kind, n_whole):
    monkeypatch.setattr(exact, "SKETCH_FROM_POINTS", 1)
    monkeypatch.setattr(exact, "SKETCH_FROM_PAIRS", 1)
    whole = Mock(wraps=exact.candidates_by_points)
    monkeypatch.setattr(exact, "candidates_by_points", whole)
    X = awkward_points(kind, 192, n=2000)
    index = ExactIndex(X)
    answers = [index.search(3, X[:1]) for _ in range(40)]
    assert whole.call_count == n_whole
    assert_array_equal(answers[0], answers[-1])


@pytest.mark.parametrize("scale", [1e-100, 1e-22, 1e-9, 1, 1e11, 1e19, 1e100])
def test_float64_keeps_the_digits_and_the_range_that_float32_lacks(backend, scale):
    rng = np.random.default_rng(0)
    X = scale * (rng.standard_normal((2, 5))[np.arange(200) % 2] + 1e-9 * rng.random((200, 5)))
    for Q in (None, X[:1], X[:3]):
        found = nearest_neighbors(backend.array(X), 4, None if Q is None else backend.array(Q))
        assert_array_equal(backend.host(found.indices), brute_force(X, 4, Q)[1])


@pytest.mark.parametrize("m", [1, 3])
def test_queries_beyond_the_range_of_float32_are_answered(backend, m):
    X, Q = awkward_points("isotropic", 3), 1e60 * np.eye(3)[:m]
    found = nearest_neighbors(backend.array(X), 2, backend.array(Q))
    assert_exact(tuple(map(backend.host, found)), X, 2, Q)


def test_close_calls_are_estimated_again_and_not_all_measured(backend, work):
    X = awkward_points("tight distant clusters", 4, n=900)
    assert_exact(tuple(map(backend.host, nearest_neighbors(backend.array(X), 3))), X, 3)
    assert sum(work["measured"]) < 10 * len(X)


def test_points_far_from_the_origin_need_only_one_product(backend, work):
    X = awkward_points("offset", 20)
    X[0] = 0
    assert_exact(tuple(map(backend.host, nearest_neighbors(backend.array(X), 3))), X, 3)
    assert len(work["products"]) == 1 and sum(work["measured"]) < 6 * len(X)


def test_points_that_come_ever_nearer_are_not_all_kept(monkeypatch, small_blocks, work):
    shrink_pruning(monkeypatch, by_cells=False)
    X, Q = np.linspace(1, 0, 300)[:, None], np.zeros((20, 1))
    assert_exact(nearest_neighbors(X, 2, Q), X, 2, Q)
    assert sum(work["measured"]) <= 3 * len(Q)


def test_candidates_measured_early_to_save_memory_are_not_lost(backend, early_pruning, work):
    # Every row ties with every other, except for the few that are shrunk.
    X = np.diag(np.where(np.arange(150) % 70 == 9, 0.5, 1))
    found = nearest_neighbors(backend.array(X), 5, backend.array(-X[:8]))
    assert_array_equal(backend.host(found.indices), brute_force(X, 5, -X[:8])[1])
    assert len(work["measured"]) > 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_cascade_keeps_every_neighbour(monkeypatch, kind):
    monkeypatch.setattr(single, "STAGES", (2, 5, 9))
    points = awkward_points(kind, 20)
    X, Q = points[20:], points[:20]
    cascade = single.Cascade(X, estimates.median_point(X))
    for k in (1, 4, len(X)):
        for q, true in zip(Q, brute_force(X, k, Q)[1], strict=True):
            assert set(true) <= set(cascade.candidates(q, k))


def test_each_stage_of_the_cascade_rules_more_out(monkeypatch):
    X = np.random.default_rng(0).standard_normal((600, 40)) * 0.8 ** np.arange(40)
    counts = []
    for stages in [(3,), (3, 8), (3, 8, 20)]:
        monkeypatch.setattr(single, "STAGES", stages)
        cascade = single.Cascade(X[20:], X[0])
        counts.append(sum(len(cascade.candidates(q, 3)) for q in X[:20]))
    assert counts[2] < counts[1] < counts[0] < 20 * len(X) / 2


def test_cells_are_used_only_where_they_rule_out_much(work):
    all_pairs = 4096**2 * 31
    nearest_neighbors(awkward_points("low rank", 30, n=4096), 3)
    assert sum(work["products"]) < all_pairs / 4
    work["products"].clear()
    nearest_neighbors(awkward_points("isotropic", 30, n=4096), 3)
    assert all_pairs < sum(work["products"]) < 1.01 * all_pairs
    assert len(work["products"]) <= search.TRIALS + 32
    # After the trial, every pair is compared exactly once.
    assert all_pairs in np.cumsum(work["products"][::-1])


def test_sketches_spare_whole_points_where_no_cell_is_out_of_reach(early_pruning, work):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 20)) @ rng.standard_normal((20, 180))
    assert_exact(nearest_neighbors(X[30:], 1, X[:30]), X[30:], 1, X[:30])
    assert sum(work["products"]) < 0.6 * 30 * X.size


def test_an_index_in_use_reads_its_sketches_for_a_few_hundred_queries(work):
    X = awkward_points("nearly low rank", 192, n=4096)
    index = ExactIndex(X)
    index.search(1, X)
    work["products"].clear()
    assert_as_defined(index.search(1, -X[:400]), X, 1, -X[:400], every=20)
    assert sum(work["products"]) < 400 * X.size / 4


def test_clusters_too_tight_for_float32_are_soon_left_to_float64(work):
    rng = np.random.default_rng(0)
    X = 1e-3 * rng.standard_normal((4096, 9)) + 10 * rng.standard_normal((4, 9)).repeat(1024, 0)
    assert_as_defined(nearest_neighbors(X, 3), X, 3, every=200)
    assert sum(work["products"]) < 0.4 * len(X) * X.size and sum(work["measured"]) < 5 * len(X)


def test_a_few_queries_go_through_the_cascade_one_by_one(early_pruning, work):
    X = awkward_points("nearly low rank", 20)
    assert_as_defined(nearest_neighbors(X[2:], 3, X[:2]), X[2:], 3, X[:2])
    assert work["products"] == []


def test_a_few_queries_are_searched_together_if_one_has_too_many_ties(
    monkeypatch, early_pruning, work
):
    monkeypatch.setattr(shortlist, "MOST_SPARE_CANDIDATES", 0)
    X = awkward_points("nearly low rank", 20)
    X[100:] = X[0]
    assert_as_defined(nearest_neighbors(X[2:], 3, X[:2]), X[2:], 3, X[:2])
    assert work["products"] != []


def test_neighbours_that_all_fall_into_one_pile_are_found(backend):
    rows = np.arange(8 * sieve.FEWEST_PILES + 3)
    X = (rows % sieve.FEWEST_PILES + 1e-3 * rows[::-1])[:, None]
    found = nearest_neighbors(backend.array(X), 6, backend.array(X[:3]))
    assert_array_equal(backend.host(found.indices), brute_force(X, 6, X[:3])[1])


@pytest.mark.parametrize(("period", "k"), [(16, 10), (32, 10), (10, 40)])
def test_clusters_that_take_turns_are_spread_over_the_piles(work, period, k):
    rng, rows = np.random.default_rng(0), np.arange(2560)
    X = rng.standard_normal((len(rows), 8)) + 5 * rng.standard_normal((period, 8))[rows % period]
    assert_as_defined(nearest_neighbors(X, k, X[:20]), X, k, X[:20])
    assert len(work["products"]) == 1 and sum(work["measured"]) < 1.5 * k * 20


def test_ties_go_to_the_earlier_row_across_tiles(backend, early_pruning):
    X = np.random.default_rng(0).integers(3, size=(150, 4)).astype(np.float32)
    indices = backend.host(nearest_neighbors(backend.array(X), 3).indices)
    assert_array_equal(indices, brute_force(X, 3)[1])


@given(
    arrays(np.int8, st.tuples(st.integers(2, 60), st.integers(1, 9)), elements=st.integers(-2, 2)),
    st.integers(1, 60),
    st.booleans(),
)
def test_any_small_grid_matches_a_stable_sort(points, k, prune):
    X, k = points.astype(np.float32) + 4096, min(k, len(points) - 1)
    with pytest.MonkeyPatch.context() as monkeypatch:
        if prune:
            shrink_pruning(monkeypatch, wide_from=6)
        assert_array_equal(nearest_neighbors(X, k).indices, brute_force(X, k)[1])
        assert_array_equal(nearest_neighbors(X, k + 1, X + 1)[1], brute_force(X, k + 1, X + 1)[1])


def test_a_point_is_left_out_by_index_and_its_twin_is_a_neighbour(backend):
    found = nearest_neighbors(backend.array([[0.0], [0], [1], [3], [7]]), 2)
    assert backend.host(found.indices).tolist() == [[1, 2], [0, 2], [0, 1], [2, 0], [3, 2]]
    assert backend.host(found.distances).tolist() == [[0, 1], [0, 1], [1, 1], [2, 3], [4, 6]]


def test_close_float32_points_do_not_cancel(backend):
    X = backend.array(np.array([[1.0] * 1000, [1.001] * 1000]), np.float32)
    assert_allclose(backend.host(nearest_neighbors(X, 1).distances), 0.0316, rtol=1e-3)


def test_integers_do_not_wrap(backend):
    found = nearest_neighbors(backend.array([[0], [16]], np.uint8), 1)
    assert backend.host(found.distances).tolist() == [[16], [16]]


def test_float64_queries_keep_their_digits_against_float32_points(backend):
    index = ExactIndex(backend.array([[0], [1]], np.float32))
    distances, indices = map(backend.host, index.search(1, backend.array([[0.5 + 1e-12]])))
    assert (indices[0, 0], distances.dtype) == (1, np.float64)


@pytest.mark.parametrize("kind", KINDS)
def test_wide_points_are_estimated_in_parts(backend, early_pruning, monkeypatch, kind):
    monkeypatch.setattr(estimates, "LONGEST_SUM", 4)
    X = awkward_points(kind, 20, n=80)
    for Q in (X[:1], X[:9]):
        found = nearest_neighbors(backend.array(X), 3, backend.array(Q))
        assert_exact(tuple(map(backend.host, found)), X, 3, Q)


@pytest.mark.slow
def test_noise_in_many_columns_leaves_few_close_calls_in_float32(work):
    X = awkward_points("isotropic", 10_000, n=300)
    assert_as_defined(nearest_neighbors(X, 3, -X[:8]), X, 3, -X[:8], every=4)
    assert len(work["products"]) == 1 and sum(work["measured"]) < 3 * 3 * 8


@pytest.mark.parametrize("scale", [1e-13, 1, 1e13])
def test_rounding_in_the_subtraction_loses_no_neighbour(early_pruning, scale):
    # The sketches of flat points are almost exact, and tenths tie only after rounding.
    steps = np.random.default_rng(0).integers(30, size=(300, 2))
    X = (scale * 0.1 * np.repeat(steps, 10, axis=1)).astype(np.float32)
    assert_as_defined(nearest_neighbors(X, 3), X, 3)
    index = ExactIndex(X[20:])
    for q in X[:20, None]:
        assert_as_defined(index.search(3, q), X[20:], 3, q)


def test_distances_that_underflow_tie(backend):
    X = np.r_[np.arange(60, 0, -1) * 1e-26, 1].astype(np.float32)[:, None]
    found = nearest_neighbors(backend.array(X), 2)
    assert_as_defined(exact.Neighbors(*map(backend.host, found)), X, 2)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_loses_no_neighbour(early_tree, kind, d):
    X = awkward_points(kind, 3, n=120)[:, :d]
    assert_as_defined(nearest_neighbors(X, 3), X, 3)
    Q = X[100:].astype(float) / 3
    assert_as_defined(nearest_neighbors(X[:100], 3, Q), X[:100], 3, Q)
    assert sum(early_tree) >= 140


@pytest.mark.parametrize("k", [1, 5, 124])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tree_breaks_the_ties_of_a_grid_by_index(early_tree, work, k, dtype):
    grid = 0.1 * np.indices((5, 5, 5)).reshape(3, -1).T
    X = np.random.default_rng(0).permutation(grid).astype(dtype)
    assert_as_defined(nearest_neighbors(X, k), X, k)
    assert work["products"] == []


def test_queries_that_the_tree_cannot_settle_are_passed_on(early_tree, work):
    # From the centre of a circle, and from afar, all its points tie: in each of the three rounds.
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 200)
    X = np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)
    Q = np.float32([[1, 0], [0, 0], [0, 1], [1e10, 0]])
    assert_as_defined(nearest_neighbors(X, 2, Q), X, 2, Q)
    assert sum(early_tree) == 4 + 2 + 2 and work["products"] != []


@pytest.mark.parametrize("d", [2, 20], ids=["tree", "sketches"])
@pytest.mark.parametrize("kind", ["nearly low rank", "repeated rows", "tight distant clusters"])
def test_an_index_serves_any_k_to_several_threads_and_after_pickling(
    early_pruning, early_tree, kind, d
):
    X = awkward_points(kind, d)
    index, asks = ExactIndex(X), [(k, X[:m]) for k in (2, 9, 1, 40) for m in (5, 1)]
    with ThreadPoolExecutor(2) as threads:
        answers = list(threads.map(lambda ask: index.search(*ask), asks))
    copy = pickle.loads(pickle.dumps(index))
    for (k, Q), found in zip(asks, answers, strict=True):
        assert_as_defined(found, X, k, Q)
        assert_as_defined(copy.search(k, Q), X, k, Q)


def test_layout_does_not_matter_and_nothing_is_written_to():
    X = awkward_points("isotropic", 4, n=30).astype(float)
    X.flags.writeable = False
    for same in (X, np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.tolist(), pd.DataFrame(X)):
        assert_exact(nearest_neighbors(same, 3), X, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0], [1]], 2), "from 1 to 1 .*left out"),
        (([[0], [1]], 3, [[0]]), "from 1 to 2"),
        (([[0], [1]], 1.5), "must be an integer"),
        (([[0], [np.nan]], 1), "X contains NaN"),
        (([[0], [1]], 1, [[np.inf]]), "queries contains infinity"),
        (([[0], [1]], 1, [[0, 1]]), "queries has 2 features"),
        (([0, 1], 1), "2D array"),
        ((np.empty((0, 2)), 1), "0 sample"),
        ((np.float32([[-1e19], [1e19]]), 1), "overflow"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(*arguments)


def test_an_answer_too_large_to_hold_is_refused():
    with pytest.raises(MemoryError, match="a few queries at a time"):
        nearest_neighbors(np.zeros((400_000, 1)), 399_999)


@pytest.mark.slow
@pytest.mark.parametrize("load", [load_digits, load_word_counts, load_fashion_mnist])
def test_real_data_agrees_with_scikit_learn(backend, load):
    data = load().data
    X, Q = data[:5000], data[-len(data) // 16 :]
    expected, _ = NearestNeighbors(n_neighbors=10).fit(X.astype(float)).kneighbors(Q.astype(float))
    distances, _ = nearest_neighbors(backend.array(X), 10, backend.array(Q))
    assert_allclose(backend.host(distances), expected, rtol=1e-5, atol=1e-4)


@pytest.mark.slow
def test_pruning_spares_most_of_the_work_on_images(work):
    X = load_fashion_mnist().data
    nearest_neighbors(X, 10)
    assert sum(work["products"]) < len(X) * X.size / 2
    assert sum(work["measured"]) < 50 * len(X)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "d"),
    [("isotropic", 2), ("isotropic", 7), ("flat distant clusters", 30), ("nearly low rank", 200)],
)
def test_large_inputs_get_one_answer_on_any_number_of_threads(kind, d):
    X = awkward_points(kind, d, n=8192)
    with threadpool_limits(1):
        found = nearest_neighbors(X, 4)
    with threadpool_limits(3):
        assert_array_equal(nearest_neighbors(X, 4), found)
    assert_allclose(found.distances[::100], brute_force(X, 5, X[::100])[0][:, 1:], rtol=2e-6)


def test_copies_of_one_row_are_not_all_compared(backend, work):
    indices = backend.host(nearest_neighbors(backend.array(np.ones((3000, 7))), 3).indices)
    assert indices[[0, 2, -1]].tolist() == [[1, 2, 3], [0, 1, 3], [0, 1, 2]]
    assert sum(work["measured"]) <= 4 * 3000


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["isotropic", "tight distant clusters"])
def test_memory_is_far_below_that_of_all_pairs(kind):
    X = awkward_points(kind, 7, n=9000)
    tracemalloc.start()
    nearest_neighbors(X, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 5


def test_nothing_is_copied_to_the_host(strict_backend, early_pruning, early_tree):
    nearest_neighbors(strict_backend.array(awkward_points("isotropic", 4, n=100)), 3)
    assert strict_backend.host_copies == []


def test_only_the_queries_with_close_calls_are_passed_on(backend, small_blocks, monkeypatch):
    monkeypatch.setattr("course_lib.neighbors.search.QUERIES_IN_A_SIEVE", 20)
    X = np.vstack([np.random.default_rng(0).standard_normal((40, 3)), np.full((40, 3), 50.0)])
    squared = np.square(X[:, None] - X).sum(axis=2) + np.diag([np.inf] * len(X))
    found = nearest_neighbors(backend.array(X), 2)
    assert found.indices.tolist() == squared.argsort(axis=1, kind="stable")[:, :2].tolist()
