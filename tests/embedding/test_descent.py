import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from course_lib.datasets import load_digits
from course_lib.embedding import (
    conditional_affinities,
    descent,
    embed,
    forces,
    initial_map,
    joint_affinities,
    kl_and_gradient,
    kl_divergence,
    neighbors_kept,
    repulsion,
)


def cube(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d))


@pytest.fixture
def always_grid(monkeypatch):
    monkeypatch.setattr(forces, "MAX_POINTS_FOR_DENSE", 0)
    for cost in ("PAIRS_PER_NODE", "PAIRS_PER_POINT", "FREE_PAIRS_ON_GPU"):
        monkeypatch.setattr(repulsion, cost, 0)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["sne", "symmetric_sne", "tsne"])
@pytest.mark.parametrize("d", [2, 10])
def test_every_variant_comes_to_rest_at_a_minimum(backend, variant, d):
    X = cube(80, d)
    P = (conditional_affinities if variant == "sne" else joint_affinities)(X, 15)
    Z, kl, _ = embed(backend.array(P), backend.array(initial_map(X, random_state=0)), variant)

    def loss(flat):
        value, gradient = kl_and_gradient(P, flat.reshape(-1, 2), variant)
        return value, gradient.ravel()

    polished = minimize(loss, backend.host(Z).ravel(), jac=True, method="L-BFGS-B")
    assert kl == pytest.approx(polished.fun, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("d", "gaussian", "student"), [(2, 0.94, 0.88), (5, 0.33, 0.60), (10, 0.19, 0.46)]
)
def test_heavy_tails_win_only_where_there_is_crowding(d, gaussian, student):
    X = cube(300, d).astype(np.float32)
    P, start = joint_affinities(X, 30), initial_map(X, random_state=0)
    kept = [neighbors_kept(X, embed(P, start, v).points) for v in ("symmetric_sne", "tsne")]
    assert_allclose(kept, [gaussian, student], atol=0.025)


@pytest.mark.slow
def test_grid_forces_draw_as_good_a_map_as_exact_ones(backend, request):
    X = cube(300, 2)
    P, start = joint_affinities(X, sparse=True), initial_map(X, random_state=0)
    exact = embed(P, start, max_iter=150)
    request.getfixturevalue("always_grid")
    Z, kl, _ = embed(backend.array(P), backend.array(start), max_iter=150)
    assert kl == pytest.approx(kl_divergence(P, backend.host(Z)), abs=1e-3)
    assert kl < 1.01 * exact.kl


@pytest.mark.slow
@pytest.mark.parametrize("d", [3, 50])
def test_rough_steps_draw_as_good_a_map_as_exact_ones(monkeypatch, d):
    X = cube(1200, d)
    P, start = joint_affinities(X, sparse=True), initial_map(X, random_state=0)
    Z, kl, _ = embed(P, start)
    monkeypatch.setattr(forces, "MIN_POINTS_FOR_ROUGH", np.inf)
    monkeypatch.setattr(repulsion, "PAIRS_PER_POINT", np.inf)
    assert kl == pytest.approx(kl_divergence(P, Z), abs=1e-3)
    assert kl < 1.01 * embed(P, start).kl


def test_small_maps_take_the_same_steps_through_all_pairs_as_along_edges(backend, monkeypatch):
    X = backend.array(cube(60, 4))
    P, start = joint_affinities(X, 5, sparse=True), initial_map(X, random_state=0)
    dense = embed(P, start, max_iter=6)
    monkeypatch.setattr(forces, "MAX_POINTS_FOR_DENSE", 0)
    sparse = embed(P, start, max_iter=6)
    assert dense.points.dtype == np.float64
    assert_allclose(backend.host(dense.points), backend.host(sparse.points), atol=1e-5)
    assert dense.kl == pytest.approx(sparse.kl)


def test_the_push_returns_in_equal_increments():
    push = 1 / np.array(descent._exaggerations(4, 300))
    assert_allclose(push[[0, 60, 80, 100]], [0.25, 0.25, 0.5, 0.75])
    assert (push[120:] == 1).all()
    assert descent._exaggerations(4, 8) == pytest.approx([4, 4, 4, 1.6, 1, 1, 1, 1])
    assert set(descent._exaggerations(1, 300)) == {1}


@pytest.mark.parametrize("scale", [0.5, 30])
def test_the_stretch_follows_the_slope_of_the_loss_in_the_scale(scale):
    P, Z = joint_affinities(cube(40, 2), 5), scale * (cube(40, 2) - 0.5)
    slope = (kl_divergence(P, 1.0001 * Z) - kl_divergence(P, 0.9999 * Z)) / 0.0002
    stretch = descent._stretch(Z, kl_and_gradient(P, Z)[1], rate=0.01)
    assert stretch == pytest.approx(-0.01 * descent.STRETCH_RATE * slope, rel=1e-4)


def test_the_stretch_is_bounded_and_stops_at_the_edge_of_the_grid():
    Z = np.array([[-1.0, 0], [1, 0]])
    assert 0 < descent._stretch(Z, -1e6 * Z, 1) <= descent.MAX_STRETCH
    assert descent._stretch(268 * Z, -Z, 1) == 0
    assert descent._stretch(268 * Z, Z, 1) == -descent.MAX_STRETCH


@pytest.mark.slow
def test_a_start_that_is_far_too_wide_shrinks_to_a_good_map():
    X = load_digits().data[:300]
    P, start = joint_affinities(X, sparse=True), initial_map(X, random_state=0)
    assert embed(P, 1e6 * start).kl < 1.15 * embed(P, start).kl


@pytest.mark.slow
def test_groups_of_twins_settle_as_well_as_under_exact_forces():
    X = np.tile(np.random.default_rng(0).normal(size=(60, 10)), (20, 1)).astype(np.float32)
    P, start = joint_affinities(X, sparse=True), initial_map(X, random_state=0)
    assert embed(P, start).kl < 1.03 * embed(P.toarray(), start).kl


@pytest.mark.slow
def test_fading_and_stretching_each_lower_the_loss(monkeypatch):
    X = load_digits().data

    def mean_loss(n, n_maps):
        parts = [X[first::n_maps][:n] for first in range(n_maps)]
        problems = [
            (joint_affinities(x, sparse=True), initial_map(x, random_state=0)) for x in parts
        ]
        return np.mean([embed(*problem).kl for problem in problems])

    small, large = mean_loss(200, 8), mean_loss(len(X), 1)
    with monkeypatch.context() as patch:
        patch.setattr(descent, "_exaggerations", lambda first, n: [first] * 60 + [1] * (n - 60))
        assert small < 0.99 * mean_loss(200, 8)
    monkeypatch.setattr(descent, "MAX_STRETCH", 0)
    assert large < 0.99 * mean_loss(len(X), 1)


def test_a_run_on_the_grid_repeats_exactly(backend, always_grid):
    X = backend.array(cube(80, 4), np.float32)
    first, second = (
        embed(joint_affinities(X, 9, sparse=True), initial_map(X, random_state=3), max_iter=8)
        for _ in range(2)
    )
    assert first.points.dtype == np.float32
    assert_array_equal(backend.host(first.points), backend.host(second.points))


@pytest.mark.parametrize("variant", ["symmetric_sne", "tsne"])
def test_snapshots_are_the_maps_asked_for_and_disturb_nothing(backend, variant):
    X = cube(30, 3)
    start = initial_map(X, random_state=0)
    problem = backend.array(joint_affinities(X, 5, sparse=True)), backend.array(start), variant
    filmed = embed(*problem, max_iter=12, snapshot_steps=np.array([12, 0, 5]))
    last, first, middle = backend.host(filmed.snapshots)
    assert_allclose(first, start - start.mean(axis=0), atol=1e-8)
    assert_array_equal(last, backend.host(embed(*problem, max_iter=12).points))
    assert not np.allclose(middle, first) and not np.allclose(middle, last)
    assert_array_equal(backend.host(problem[1]), start)


def test_a_huge_start_is_brought_within_the_grid(backend):
    X = cube(30, 2)
    P, start = backend.array(joint_affinities(X, 5, sparse=True)), backend.array(1e9 * X)
    first = backend.host(embed(P, start, max_iter=1, snapshot_steps=[0]).snapshots)[0]
    assert np.ptp(first, axis=0).max() == pytest.approx(535.5)


def test_the_start_follows_the_principal_components(backend):
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1, 100, 10] + 1e6
    Z = backend.host(initial_map(backend.array(X, np.float32), random_state=0))
    assert_allclose(Z.std(axis=0), [0.01, 0.001], rtol=0.15)
    assert abs(np.corrcoef(Z.T, X.T)[[0, 1], [3, 4]]).min() > 0.98


def test_nothing_is_copied_to_the_host_in_the_loop(strict_backend, always_grid):
    X = strict_backend.array(cube(100, 3))
    P, start = joint_affinities(X, 5, sparse=True), initial_map(X, random_state=0)
    strict_backend.host_copies.clear()
    embed(P, start, max_iter=5, snapshot_steps=[2])
    assert strict_backend.host_copies == []


@pytest.mark.slow
def test_a_large_map_never_holds_all_pairs():
    X = cube(6000, 3).astype(np.float32)
    tracemalloc.start()
    P = joint_affinities(X, 10, sparse=True)
    kl_divergence(P, embed(P, initial_map(X), max_iter=4).points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 4 / 2


def test_neighbors_kept_counts_shared_neighbors(backend):
    X, Z = (backend.array(np.c_[line]) for line in ([0, 1, 3, 7], [0, 1, 7, 3]))
    # The nearest neighbours are 1, 0, 1, 2 in X, and 1, 0, 3, 1 in Z.
    assert neighbors_kept(X, Z, 1) == 0.5
    assert neighbors_kept(X, Z, 3) == neighbors_kept(X, -5 * X, 2) == 1
    with pytest.raises(ValueError, match="each of the 4 points"):
        neighbors_kept(X, Z[:3])


@pytest.mark.slow
def test_the_dense_functions_need_only_numpy():
    script = """
import sys
sys.modules.update(scipy=None, sklearn=None, threadpoolctl=None)
import numpy as np
from course_lib.embedding import *
X = np.random.default_rng(0).random((30, 4))
P, Z = joint_affinities(X, 5), initial_map(X)
for variant in ("symmetric_sne", "tsne"):
    assert embed(P, Z, variant, max_iter=40).kl < kl_and_gradient(P, Z, variant)[0]
assert neighbors_kept(X, X) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
