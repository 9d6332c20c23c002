import tracemalloc
from collections import Counter

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from course_lib import datasets
from course_lib.clustering import (
    descent,
    kmeans,
    kmeans_cost,
    kmeans_plus_plus,
    lloyd_step,
    margins,
    nearest,
    nearest_center,
    scores,
    seeding,
)
from tests.clustering.examples import blobs, distances_by_subtraction, same_partition

RECTANGLE = np.array([[-2.0, -1], [-2, 1], [2, -1], [2, 1]])


@pytest.fixture(autouse=True, params=["all-at-once", "margins"])
def route(request, monkeypatch):
    """Inputs this small would never be given margins. Every test runs with and without them."""
    if request.param == "margins":
        monkeypatch.setattr(margins, "WORK_OF_THE_CALLS", 0)


def in_float32(X, centers):
    return scores.with_working_copy(scores.screened_in_float32(scores.measured(X), centers), "C")


def assert_margins_are_safe(points, centers, distances):
    """Whatever the guesses are, no margin exceeds the true one."""
    rows = np.arange(len(distances))
    for guesses in (distances.argmin(axis=1), rows % len(centers)):
        found = margins.margins_of_guesses(points, centers, guesses, rows)
        others = np.where(np.arange(len(centers)) == guesses[:, None], np.inf, distances)
        assert (found <= np.maximum(others.min(axis=1) - distances[rows, guesses], 0)).all()


@pytest.mark.parametrize(("centers", "cost"), [([[-2, 0], [2, 0]], 4), ([[0, -1], [0, 1]], 16)])
def test_the_rectangle_has_a_good_and_a_bad_fixed_point(backend, centers, cost):
    X, start = backend.array(RECTANGLE), backend.array(centers)
    assert_allclose(backend.host(lloyd_step(X, start).centers), centers)
    assert kmeans_cost(X, start) == kmeans(X, 2, init=start).cost == cost


def test_a_step_breaks_ties_downwards_and_leaves_an_empty_centre(backend):
    step = lloyd_step(backend.array([[0], [1], [2]]), backend.array([[0], [2], [50]]))
    assert_array_equal(backend.host(step.labels), [0, 0, 1])
    assert_allclose(backend.host(step.centers), [[0.5], [2], [50]])


def test_plain_seeding_draws_in_proportion_to_squared_distance():
    rng, n = np.random.default_rng(0), 1500
    draws = [kmeans_plus_plus(RECTANGLE, 2, random_state=rng).indices for _ in range(n)]
    # The bits of an index are its point's signs, so xor tells which corner came second.
    corners, firsts = Counter(i ^ j for i, j in draws), Counter(i for i, _ in draws)
    assert corners[0] == 0
    assert_allclose([corners[c] / n for c in (1, 2, 3)], [0.1, 0.4, 0.5], atol=0.04)
    assert_allclose([firsts[i] / n for i in range(4)], 0.25, atol=0.04)


def test_greedy_seeding_takes_the_bad_pair_only_if_both_candidates_are_bad():
    rng = np.random.default_rng(0)
    draws = (kmeans_plus_plus(RECTANGLE, 2, greedy=True, random_state=rng) for _ in range(600))
    assert np.mean([seeds.indices[0] ^ seeds.indices[1] == 1 for seeds in draws]) < 0.03


@pytest.mark.parametrize("greedy", [False, True])
def test_seeds_are_distinct_rows_even_far_from_the_origin(backend, greedy):
    X = (np.repeat([[0], [5], [139]], 20, axis=0) + 1e6).astype(np.float32)
    centers, indices = kmeans_plus_plus(backend.array(X), 3, greedy=greedy, random_state=0)
    assert_array_equal(backend.host(centers), X[backend.host(indices)])
    assert sorted(backend.host(centers)[:, 0] - 1e6) == [0, 5, 139]


@given(seed=st.integers(0, 10**6), k=st.integers(1, 5), d=st.integers(1, 4))
def test_bounds_and_running_sums_change_no_step(backend, seed, k, d):
    X = np.random.default_rng(seed).normal(size=(60, d))
    result = kmeans(backend.array(X), k, init=backend.array(X[:k]))
    centers = X[:k]
    for step, cost in enumerate(result.costs):
        if step:
            labels = distances_by_subtraction(X, centers).argmin(axis=1)
            if len(set(labels)) < k:
                return
            centers = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        assert cost == pytest.approx(distances_by_subtraction(X, centers).min(axis=1).sum())
    assert_allclose(backend.host(result.centers), centers, atol=1e-12)
    assert_array_equal(backend.host(result.labels), labels)


def test_many_blocks_give_the_same_result(backend, small_blocks):
    X = np.random.default_rng(0).normal(size=(400, 5))
    peer = sklearn.cluster.KMeans(4, init=X[:4], tol=0).fit(X)
    assert_array_equal(backend.host(kmeans(backend.array(X), 4, init=X[:4]).labels), peer.labels_)


@pytest.mark.parametrize(("n", "d", "k"), [(300, 784, 10), (224, 784, 10), (400, 3, 300)])
def test_wide_points_and_many_centres_match_plain_steps(backend, n, d, k):
    X = np.random.default_rng(0).normal(size=(n, d))
    labels = distances_by_subtraction(X, X[:k]).argmin(axis=1)
    step = lloyd_step(backend.array(X), backend.array(X[:k]))
    assert_array_equal(backend.host(step.labels), labels)
    means = [X[labels == j].mean(axis=0) for j in range(k)]
    assert_allclose(backend.host(step.centers), means, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(seed=st.integers(0, 10**6), k=st.integers(1, 90), offset=st.sampled_from([0, 1e3, 1e6]))
def test_labels_are_exact_and_margins_never_too_large(backend, dtype, seed, k, offset):
    rng = np.random.default_rng(seed)
    # Halves on a small grid tie exactly, and often.
    X, centers = ((rng.integers(12, size=(n, 3)) / 2 + offset).astype(dtype) for n in (300, k))
    distances = np.sqrt(distances_by_subtraction(X, centers))
    labels = nearest_center(backend.array(X), backend.array(centers))
    assert_array_equal(backend.host(labels), distances.argmin(axis=1))
    points = in_float32(X, centers)
    assert_margins_are_safe(points, centers, distances)


@pytest.mark.parametrize("scale", [1e-100, 1e-21, 1, 1e19, 1e100])
@pytest.mark.filterwarnings("error")
def test_float64_keeps_the_range_and_the_digits_that_float32_lacks(small_blocks, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 4))[np.arange(400) % 5] + 1e-9 * rng.normal(size=(400, 4))
    for points, centers in [(X * scale, X[:50] * scale), (X, np.vstack([X[:50], X[:1] * scale]))]:
        expected = distances_by_subtraction(points, centers).argmin(axis=1)
        assert_array_equal(nearest_center(points, centers), expected)
    result = kmeans(X * scale, 50, init=X[:50] * scale)
    distances = distances_by_subtraction(X * scale, result.centers)
    assert_array_equal(result.labels, distances.argmin(axis=1))
    assert result.cost == pytest.approx(distances.min(axis=1).sum(), rel=1e-6, abs=0)


def test_points_far_from_the_origin_get_exact_labels_and_safe_margins(backend, small_blocks):
    rng = np.random.default_rng(0)
    X, centers = ((3 * rng.normal(size=(n, 4)) + 1e4).astype(np.float32) for n in (300, 6))
    distances = np.sqrt(distances_by_subtraction(X, centers))
    labels = nearest_center(backend.array(X), backend.array(centers))
    assert_array_equal(backend.host(labels), distances.argmin(axis=1))
    assert_margins_are_safe(scores.measured(X), centers, distances)


@pytest.mark.parametrize("k", [255, 256, 257, 513])
def test_a_tie_among_more_centres_than_a_byte_counts_goes_to_the_first(backend, k):
    X, centers = backend.array(RECTANGLE), backend.array(np.ones((k, 2)))
    assert_array_equal(backend.host(nearest_center(X, centers)), 0)


@pytest.mark.parametrize("k", [256, 257])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float32, 1e3), (float, 1e9)])
def test_many_centres_of_several_starts_give_exact_labels(backend, k, dtype, offset):
    rng = np.random.default_rng(0)
    X, centers = (rng.integers(16, size=(*n, 3)) / 2 + offset for n in ([100], [2, k]))
    points = scores.measured(backend.array(X, dtype))
    labels = nearest.assign(points, backend.array(centers, dtype))
    expected = [distances_by_subtraction(X, start).argmin(axis=1) for start in centers]
    assert_array_equal(backend.host(labels), expected)


@pytest.mark.parametrize(("max_iter", "tol"), [(300, 0), (6, 0), (300, 1e-2)])
def test_starts_that_run_together_end_as_they_would_alone(backend, max_iter, tol):
    X = np.random.default_rng(0).normal(size=(200, 3))
    starts = X[:24].reshape(6, 4, 3).copy()
    starts[2, 1] = 100
    runs = descent.run_starts(
        scores.measured(backend.array(X)), backend.array(starts), max_iter, tol
    )
    for start, run in zip(starts, runs, strict=True):
        alone = kmeans(X, 4, init=start, max_iter=max_iter, tol=tol)
        assert_array_equal(backend.host(run.labels), alone.labels)
        assert_allclose(run.costs, alone.costs)


def test_starts_that_are_seeded_together_get_the_seeds_they_would_alone(backend, small_blocks):
    X, rng = np.random.default_rng(0).normal(size=(100, 3)), np.random.default_rng(1)
    alone = [kmeans_plus_plus(X, 6, greedy=True, random_state=rng).indices for _ in range(5)]
    points = scores.measured(backend.array(X))
    together = seeding.draw_seeds(points, 6, 5, True, np.random.default_rng(1))
    assert_array_equal(backend.host(together), alone)


@pytest.mark.parametrize("d", [300, 5000])
@pytest.mark.parametrize("k", [3, 50])
def test_margins_allow_for_long_products_whose_terms_all_round_alike(d, k):
    rng = np.random.default_rng(0)
    for level in (0.1, 1 / 3, 0.7):
        x, c = level + 1e-5 * rng.normal(size=(200, 1)), level + rng.uniform(-0.01, 0.01, (k, 1))
        X, centers, distances = x.repeat(d, axis=1), c.repeat(d, axis=1), np.sqrt(d) * abs(x - c.T)
        points = in_float32(X, centers)
        assert_array_equal(nearest.assign(points, centers[None])[0], distances.argmin(axis=1))
        assert_margins_are_safe(points, centers, distances)


def test_labels_follow_the_centres_as_float32_rounds_them_far_from_the_origin(backend):
    X = (np.random.default_rng(0).normal(size=(500, 2)) + 1e6).astype(np.float32)
    centers, labels, _ = kmeans(backend.array(X), 8, n_init=1, random_state=0)
    expected = distances_by_subtraction(X, backend.host(centers)).argmin(axis=1)
    assert_array_equal(backend.host(labels), expected)


def test_the_number_of_threads_changes_nothing():
    X = np.random.default_rng(0).normal(size=(6000, 8)).astype(np.float32)
    results = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            results.append(kmeans(X, 200, init=X[:200], max_iter=4))
    assert_array_equal(results[0].centers, results[1].centers)
    assert results[0].costs == results[1].costs


def test_the_costs_stay_right_for_tight_groups_far_apart_in_float32(backend):
    X = np.random.default_rng(0).normal(size=(400, 2)) + np.resize([1000, -1000], (400, 1))
    X = backend.array(X, np.float32)
    costs = kmeans(X, 6, init=X[:6]).costs
    measured = [kmeans(X, 6, init=X[:6], max_iter=steps).cost for steps in (1, 2, 3)]
    assert_allclose(costs[:4], [kmeans_cost(X, X[:6]), *measured], rtol=1e-3)


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_digits_agree_with_scikit_learn_from_the_same_start(backend, tol):
    X = datasets.load_digits().data.astype(float)
    start = X[:10] + np.random.default_rng(0).normal(size=(10, 64))
    peer = sklearn.cluster.KMeans(10, init=start, tol=tol).fit(X)
    result = kmeans(backend.array(X), 10, init=start, tol=tol)
    assert_array_equal(backend.host(result.labels), peer.labels_)
    assert result.cost == pytest.approx(peer.inertia_)


def test_iris_reaches_its_published_cost_above_the_pca_bound(backend):
    X = datasets.load_iris().data
    cost = kmeans(backend.array(X), 3, random_state=0).cost
    assert cost == pytest.approx(78.8514, abs=1e-4)
    bound = len(X) * np.linalg.eigvalsh(np.cov(X.T, bias=True))[:2].sum()
    assert bound == pytest.approx(15.2046, abs=1e-4)


def test_stopping_early_still_labels_by_the_final_centres(backend):
    X = np.random.default_rng(0).normal(size=(200, 2))
    centers, labels, costs = kmeans(backend.array(X), 6, init="random", max_iter=2, random_state=0)
    assert len(costs) == 3
    expected = distances_by_subtraction(X, backend.host(centers)).argmin(axis=1)
    assert_array_equal(backend.host(labels), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_units_and_offsets_change_nothing_in_float32(backend, scale, offset):
    X, truth = blobs()
    moved = backend.array(X * scale + offset, np.float32)
    result = kmeans(moved, 3, n_init=2, random_state=0)
    assert result.centers.dtype == np.float32
    assert same_partition(backend.host(result.labels), truth)
    assert same_partition(backend.host(nearest_center(moved, result.centers)), truth)
    spread = sum(30 * X[truth == j].var(axis=0).sum() for j in range(3))
    assert result.cost == pytest.approx(spread * scale**2, rel=0.01)


def test_close_clusters_far_from_the_mean_are_told_apart_in_float32(backend):
    X = np.repeat([[-1000], [-1000.01], [1000], [1000.01]], 5, axis=0).astype(np.float32)
    labels = kmeans(backend.array(X), 4, n_init=1, random_state=0).labels
    assert same_partition(backend.host(labels), np.arange(20) // 5)


def test_a_huge_outlier_leaves_no_trace_in_a_cluster_that_it_passed_through(backend):
    X = np.array([[0], [1], [10], [11], [1e12]], dtype=np.float32)
    result = kmeans(backend.array(X), 3, init=[[0], [10], [-1e13]])
    assert_allclose(np.sort(backend.host(result.centers)[:, 0]), [0.5, 10.5, 1e12])


def test_empty_clusters_are_refilled(backend):
    X, truth = blobs()
    result = kmeans(backend.array(X), 3, init=np.full((3, 3), 500))
    assert same_partition(backend.host(result.labels), truth)
    assert result.costs == sorted(result.costs, reverse=True)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("distinct", [1, 9])
def test_too_few_distinct_points_warn_and_do_not_cycle(backend, init, distinct):
    X = np.random.default_rng(0).normal(size=(distinct, 2))[np.arange(30) % distinct]
    with pytest.warns(UserWarning, match=f"Only {distinct} of the 10"):
        result = kmeans(backend.array(X), 10, init=init, n_init=2, random_state=0)
    assert result.cost < 1e-20 and len(result.costs) < 15
    assert np.isfinite(backend.host(result.centers)).all()


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_copies_of_a_point_are_not_passed_round_the_spare_centres(backend, init):
    X = np.random.default_rng(0).normal(size=(10, 2)).repeat(15, axis=0)
    with pytest.warns(UserWarning, match="Only 10 of the 100"):
        result = kmeans(backend.array(X), 100, init=init, n_init=1, random_state=0)
    assert result.cost == 0 and len(result.costs) <= 3


def test_integers_do_not_wrap(backend):
    assert kmeans_cost(backend.array([[0]], np.uint8), backend.array([[16]], np.uint8)) == 256


def test_layout_does_not_matter_and_a_seed_fixes_the_result(backend):
    X = np.random.default_rng(0).normal(size=(50, 3))
    X.flags.writeable = False
    expected = kmeans(X, 4, n_init=2, random_state=3).labels
    for variant in (X.tolist(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        assert_array_equal(kmeans(variant, 4, n_init=2, random_state=3).labels, expected)
    labels = kmeans(backend.array(X), 4, n_init=2, random_state=3).labels
    assert_array_equal(backend.host(labels), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 5}, "k must be an integer from 1 to 4"),
        ({"X": [[np.nan], [1]]}, "X contains NaN"),
        ({"X": [[np.inf], [1]]}, "X contains infinity"),
        ({"X": [[1e200], [1]]}, "overflow"),
        ({"X": [[1e-200], [0]]}, "underflow"),
        ({"init": "best"}, "init must be one of"),
        ({"init": [[0, 0]]}, "init has 1 centres"),
        ({"init": [[0], [1]]}, "init has 1 features"),
        ({"n_init": 0}, "n_init"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kmeans(**{"X": RECTANGLE, "k": 2, **arguments})


def test_margins_spare_most_of_the_distances(monkeypatch):
    measured, measure = [], scores.product_in_strips

    def counting(weights, points):
        measured.append(len(points))
        return measure(weights, points)

    monkeypatch.setattr(margins, "WORK_OF_THE_CALLS", 0)
    for module in (margins, nearest):
        monkeypatch.setattr(module, "product_in_strips", counting)
    X = np.random.default_rng(0).normal(size=(3000, 2))
    passes = len(kmeans(X, 8, n_init=1, random_state=0).costs)
    assert len(X) < sum(measured) < 0.4 * len(X) * passes


def test_only_the_costs_reach_the_host(strict_backend):
    result = kmeans(strict_backend.array(blobs(600)[0]), 5, n_init=1, random_state=0)
    assert strict_backend.host_copies == [len(result.costs)]


def test_no_table_of_all_distances_is_held():
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    tracemalloc.start()
    kmeans(X, 500, init=X[:500], max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500 * 8 / 2


def test_many_starts_on_few_points_hold_little_memory():
    X = np.random.default_rng(0).normal(size=(300, 2))
    tracemalloc.start()
    kmeans(X, 200, init="random", n_init=100, max_iter=1, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 2**20
