import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from course_lib.datasets import (
    load_breast_cancer,
    load_digits,
    load_fashion_mnist,
    load_word_counts,
)
from course_lib.neighbors import Effort, MultiProbeIndex, nearest_neighbors, recall


@pytest.fixture(scope="module")
def digits():
    data = np.random.default_rng(0).permutation(load_digits().data.astype(np.float32))
    return data[:600], data[600:800]


@pytest.mark.slow
@pytest.mark.parametrize(
    "load", [load_digits, load_fashion_mnist, load_word_counts, load_breast_cancer]
)
def test_defaults_reach_the_recall_on_unseen_real_queries(backend, load):
    data = np.random.default_rng(0).permutation(load().data)
    Q, X = map(backend.array, np.split(data, [min(400, len(data) // 4)]))
    index = MultiProbeIndex(X, random_state=0)
    assert recall(index.search(10, Q).indices, nearest_neighbors(X, 10, Q).indices) >= 0.9
    assert backend.host(index.count_work(Q, index.tune(10)).n_measured).mean() < len(X) / 4


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1e6)])
def test_lists_hold_true_distances_in_any_units(backend, digits, scale, offset):
    X, Q = (Z * np.float32(scale) + np.float32(offset) for Z in digits)
    index = MultiProbeIndex(backend.array(X), random_state=0)
    distances, indices = map(backend.host, index.search(10, backend.array(Q)))
    assert index.tune(10).n_probes > 0 and distances.dtype == np.float32
    assert_allclose(distances, np.linalg.norm(X[indices] - Q[:, None], axis=2), rtol=1e-5)
    assert (np.diff(distances) >= 0).all() and (np.diff(np.sort(indices)) > 0).all()
    assert recall(indices, nearest_neighbors(X, 10, Q).indices) >= 0.9


def test_more_probes_read_more_and_find_more(digits):
    X, Q = digits
    index, true = MultiProbeIndex(X, n_tables=4, random_state=0), nearest_neighbors(X, 3, Q).indices
    efforts = [Effort(n_probes, len(X)) for n_probes in (2, 8, 32)]
    recalls = [recall(index.search(3, Q, effort).indices, true) for effort in efforts]
    reads = [index.count_work(Q, effort).n_collisions for effort in efforts]
    assert (np.diff(recalls) > 0).all() and (np.diff(reads, axis=0) >= 0).all()
    assert index.count_work(Q, Effort(32, 7)).n_measured.max() == 7


@given(st.integers(2, 40), st.integers(1, 6), st.integers(1, 3), st.data())
def test_probing_every_bucket_is_exact_search(n, d, n_tables, data):
    # So few values make many ties and twins.
    X = np.random.default_rng(n).integers(3, size=(n, d))
    k, n_bits = data.draw(st.integers(1, n - 1)), data.draw(st.integers(0, n.bit_length() - 1))
    found = MultiProbeIndex(X, n_tables, n_bits, 0).search(k, effort=Effort(2**n_bits, n))
    assert_array_equal(found, nearest_neighbors(X, k))


def test_blocks_and_batches_do_not_change_the_answer(backend, digits, request, monkeypatch):
    X, Q = (backend.array(Z[:100]) for Z in digits)
    index = MultiProbeIndex(X, n_tables=2, random_state=0)
    whole = backend.host(index.search(4, Q, Effort(3, 20)).indices)
    request.getfixturevalue("small_blocks")
    monkeypatch.setattr("course_lib.neighbors.multiprobe.SCORES_IN_A_BATCH", 10_000)
    assert_array_equal(backend.host(index.search(4, Q, Effort(3, 20)).indices), whole)


def test_float64_queries_are_measured_in_float64(digits):
    X, Q = digits[0], digits[0][:5].astype(float) + 1e-9
    found = MultiProbeIndex(X, random_state=0).search(1, Q, Effort(4, 5))
    assert_allclose(found.distances, 8e-9, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_float64_points_beyond_the_range_of_float32(digits, scale):
    X, Q = (Z.astype(float) * scale for Z in digits)
    index = MultiProbeIndex(X, random_state=0)
    assert index.tune(10).n_probes > 0
    assert recall(index.search(10, Q).indices, nearest_neighbors(X, 10, Q).indices) >= 0.9


def test_a_wild_query_gets_true_distances(digits):
    X, Q = digits[0].astype(float), np.full((1, 64), 1e60)
    distances, indices = MultiProbeIndex(X, random_state=0).search(3, Q, Effort(2, 9))
    assert_allclose(distances, np.linalg.norm(X[indices] - Q, axis=2))


@pytest.mark.parametrize("n_tables", [1, 20])
def test_too_few_candidates_fall_back_on_exact_search(backend, digits, n_tables):
    X, Q = digits[0][:64], digits[1][:20]
    index = MultiProbeIndex(backend.array(X), n_tables, n_bits=5, random_state=0)
    work = index.count_work(backend.array(Q), Effort(1, 50), k=40)
    candidates = backend.host(work.n_measured) - len(X)
    assert 0 < candidates.min() <= candidates.max() < 40
    found = index.search(40, backend.array(Q), Effort(1, 50))
    assert_array_equal(backend.host(found.indices), nearest_neighbors(X, 40, Q).indices)


def test_twins_do_not_fool_the_tuning(digits):
    X, Q = np.tile(digits[0], (4, 1)), digits[1]
    found = MultiProbeIndex(X, random_state=0).search(3, Q)
    assert (found.distances == nearest_neighbors(X, 3, Q).distances).mean() >= 0.9


def test_the_earliest_twins_are_found_in_whatever_bucket(backend, digits):
    X = np.random.default_rng(0).permutation(np.vstack([digits[0], np.zeros((300, 64))]))
    index = MultiProbeIndex(backend.array(X), random_state=0)
    found = index.search(10, backend.array(np.zeros((1, 64))), Effort(1, 10))
    assert found.indices.tolist() == [np.flatnonzero(~X.any(axis=1))[:10].tolist()]


def test_near_twins_do_not_fool_the_search(backend, digits):
    X, Q = np.repeat(digits[0][:100], 12, axis=0), digits[1]
    X += np.random.default_rng(0).normal(0, 0.01, X.shape)
    index = MultiProbeIndex(backend.array(X), random_state=0)
    true, Q = backend.array(nearest_neighbors(X, 10, Q).indices, int), backend.array(Q)
    assert recall(index.search(10, Q, index.tune(10)).indices, true) < 0.9
    assert recall(index.search(10, Q).indices, true) >= 0.9
    singly = [backend.host(index.search(10, Q[i : i + 1]).indices) for i in range(20)]
    assert recall(np.vstack(singly), backend.host(true[:20])) >= 0.9


def test_queries_like_the_data_are_not_searched_exactly(digits):
    index = MultiProbeIndex(digits[0], random_state=0)
    assert_array_equal(index.search(10, digits[1]), index.search(10, digits[1], index.tune(10)))


def test_a_few_distinct_rows_are_too_few_to_tune_on():
    X = np.tile(np.random.default_rng(0).standard_normal((9, 80)), (30, 1))
    assert MultiProbeIndex(X, random_state=0).tune(4).n_probes == 0


def test_constant_data_is_searched_exactly(backend):
    index = MultiProbeIndex(backend.array(np.ones((50, 40))), random_state=0)
    assert index.tune(2) == Effort(0, 50)
    assert backend.host(index.search(2).indices)[:3].tolist() == [[1, 2], [0, 2], [0, 1]]


def test_a_seed_fixes_the_answer_on_every_backend(backend):
    X = np.random.default_rng(0).standard_normal((300, 12))
    here, again, other = (
        MultiProbeIndex(Z, random_state=seed).search(5, effort=Effort(2, 12)).indices
        for Z, seed in [(backend.array(X), 0), (X, 0), (X, 1)]
    )
    assert_array_equal(backend.host(here), again)
    assert (again != other).any()


def test_a_higher_target_costs_more_and_is_met(digits):
    X, Q = digits
    index, true = MultiProbeIndex(X, random_state=0), nearest_neighbors(X, 10, Q).indices
    low, high = (recall(index.search(10, Q, index.tune(10, t)).indices, true) for t in (0.6, 0.98))
    assert 0.6 <= low < 0.98 <= high


def test_sketches_put_the_nearest_candidates_first(backend):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 5)) @ rng.standard_normal((5, 200))
    index = MultiProbeIndex(backend.array(X), n_tables=3, random_state=0)
    # These points lie in a subspace that the sketches span, so their order is the true one.
    few, many = (index.search(3, effort=Effort(2, c)) for c in (4, 60))
    assert_array_equal(backend.host(few.indices), backend.host(many.indices))


def test_a_search_stays_on_the_device(strict_backend, digits):
    index = MultiProbeIndex(strict_backend.array(digits[0]), random_state=0)
    index.tune(5)
    assert max(strict_backend.host_copies, default=0) <= 200 * 5
    strict_backend.host_copies.clear()
    index.search(5)
    assert strict_backend.host_copies == []


@pytest.mark.slow
def test_crowded_buckets_are_read_in_bounded_memory():
    X = np.random.default_rng(0).standard_normal((2000, 4))
    index = MultiProbeIndex(X, n_tables=4, n_bits=1, random_state=0)
    tracemalloc.start()
    index.search(5, effort=Effort(2, 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4 * len(X) ** 2 / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: MultiProbeIndex(X, n_tables=0), "n_tables"),
        (lambda X: MultiProbeIndex(X, n_bits=4), "n_bits .* to 3 .9 point"),
        (lambda X: MultiProbeIndex(X).tune(3, 90), "target_recall"),
        (lambda X: MultiProbeIndex(X, n_bits=2).search(3, X, Effort(5, 9)), "n_probes .* to 4"),
        (lambda X: MultiProbeIndex(X).search(3, X, Effort(1, 2)), "n_candidates .* at least 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.eye(9))
