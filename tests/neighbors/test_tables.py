import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from course_lib.neighbors import (
    BitSampling,
    Hyperplanes,
    NearNeighborTables,
    PStable,
    amplified_probability,
    lsh_parameters,
)
from course_lib.neighbors.buckets import run_numbers

P1, P2 = PStable(1, 4).sensitivity(radius=1, c=2)


def test_parameters_worked_by_hand():
    assert lsh_parameters(1000, P1, P2) == (14, 23)
    assert lsh_parameters(10_000, P1, P2) == (19, 69)
    assert lsh_parameters(1, 0.5, 0.25) == (1, 2)
    # In floating point, ln(125) / ln(5) is just above 3.
    assert lsh_parameters(125, 0.5, 0.2) == (3, 8)


def test_rounding_n_to_the_rho_would_break_the_theorem():
    k, L = lsh_parameters(101, 0.1, 0.01)
    assert (k, L) == (2, 100)
    assert amplified_probability(0.1, k, math.ceil(101**0.5)) == pytest.approx(0.104662, abs=1e-6)
    assert amplified_probability(0.1, k, L) > 1 - 1 / math.e


@given(st.integers(2, 10**9), st.floats(0.01, 0.9), st.floats(0.01, 0.99))
def test_parameters_meet_both_halves_of_the_proof(n, p2, share):
    p1 = p2 + share * (1 - p2)
    k, L = lsh_parameters(n, p1, p2)
    assert n * p2**k <= 1 + 1e-9 < n * p2 ** (k - 1) + 1e-9
    assert amplified_probability(p1, k, L) >= 1 - 1 / math.e - 1e-9


def test_the_s_curve(backend):
    curve = amplified_probability(backend.array([0, 0.01, P1, 1]), 14, 23)
    assert_allclose(backend.host(curve), [0, 23e-28, 0.648088, 1], rtol=1e-6)


@given(st.lists(st.integers(0, 3), min_size=1))
def test_run_numbers_repeat_as_numpy_does(sizes):
    assert_array_equal(run_numbers(np.array(sizes)), np.repeat(range(len(sizes)), sizes))


def query_by_loop(tables, X, hashes, query, query_hashes):
    same = (hashes == query_hashes).reshape(len(X), tables.L, tables.k).all(axis=2)
    candidates = np.nonzero(same.T)[1][: 2 * tables.L + 1]
    distances = tables.family.distance(X, query[None])
    for checked, point in enumerate(candidates, start=1):
        if distances[point] <= tables.c * tables.radius:
            return True, point, distances[point], checked, *same.sum(axis=0)
    return False, len(X), np.inf, len(candidates), *same.sum(axis=0)


@pytest.mark.parametrize(
    ("family", "radius"), [(BitSampling(12), 1), (Hyperplanes(12), 0.45), (PStable(12, 4), 1.4)]
)
def test_a_query_does_what_the_textbook_loop_does(backend, small_blocks, family, radius):
    points = np.random.default_rng(0).standard_normal((140, 12))
    X, Q = np.split(points > 0 if isinstance(family, BitSampling) else points, [100])
    tables = NearNeighborTables(backend.array(X), family, radius, 2, k=4, L=5, random_state=0)
    hashes, query_hashes = (backend.host(tables.hash_functions(backend.array(Z))) for Z in (X, Q))
    expected = [query_by_loop(tables, X, hashes, *q) for q in zip(Q, query_hashes, strict=True)]
    answer = [backend.host(part) for part in tables.query(backend.array(Q))]
    sizes = backend.host(tables.bucket_sizes(backend.array(Q)))
    assert_allclose(np.column_stack([*answer, sizes]), np.array(expected, dtype=float))
    found, n_checked = answer[0], answer[3]
    assert found.any() and (n_checked[~found] == 11).any()


def test_empty_buckets_give_an_index_that_is_no_row(backend):
    tables = NearNeighborTables(backend.array([[0.0], [1]]), PStable(1, 4), 1, 2, random_state=0)
    answer = tables.query(backend.array([[1e9]]))
    assert [backend.host(part)[0] for part in answer] == [False, 2, np.inf, 0]


@pytest.mark.slow
def test_a_planted_neighbour_is_found_as_often_as_it_collides():
    X = np.random.default_rng(0).standard_normal((1000, 8))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[:-1] *= 2.5
    trials, origin = 250, np.zeros((1, 8))
    answers = [
        NearNeighborTables(X, PStable(8, 4), 1, 2, random_state=seed).query(origin)
        for seed in range(trials)
    ]
    assert abs(np.mean([a.found for a in answers]) - 0.648088) < 3 * 0.48 / math.sqrt(trials)
    assert max(a.n_checked[0] for a in answers) <= 2 * 23 + 1


def test_bad_input_is_named():
    X = np.zeros((50, 2))
    with pytest.raises(TypeError, match="HashFamily"):
        NearNeighborTables(X, "p-stable", 1, 2)
    with pytest.raises(ValueError, match="2 features"):
        NearNeighborTables(X, PStable(3, 4), 1, 2)
    with pytest.raises(MemoryError, match="lower k and L"):
        NearNeighborTables(X, PStable(2, 4), 1, 2, k=200)
    with pytest.raises(ValueError, match="probabilities"):
        amplified_probability(1.5, 2, 2)
