import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from course_lib.embedding import (
    exact_repulsion,
    grid,
    grid_repulsion,
    joint_affinities,
    kl_and_gradient,
)
from course_lib.embedding.attraction import bundled_edges, edge_masses
from course_lib.embedding.forces import SparseForces
from course_lib.embedding.plane import add_at
from course_lib.embedding.repulsion import CheapestRepulsion, SplitGrid


def clumps(n, d=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + rng.uniform(-8, 8, size=(5, d))[np.arange(n) % 5]


def literal_repulsion(Z):
    offsets = Z[:, None].astype(float) - Z
    u = 1 / (1 + (offsets**2).sum(axis=2)) - np.eye(len(Z))
    return (u[:, :, None] ** 2 * offsets).sum(axis=1), u.sum()


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_exact_repulsion_is_the_double_sum(backend, small_blocks, d):
    Z = clumps(50, d) + 1e4
    forces, normalizer = exact_repulsion(backend.array(Z))
    truth, total = literal_repulsion(Z)
    assert_allclose(backend.host(forces), truth, atol=1e-9)
    assert float(normalizer) == pytest.approx(total)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("scale", [1e-8, 0.1, 1, 3])
def test_the_grid_is_close_at_every_scale(backend, d, scale):
    Z = (scale * clumps(300, d)).astype(np.float32)
    forces, normalizer = grid_repulsion(backend.array(Z))
    truth, total = literal_repulsion(Z)
    assert forces.dtype == np.float32
    assert relative_error(backend.host(forces), truth) < 0.02
    assert float(normalizer) == pytest.approx(total, rel=1e-3)


def test_a_finer_grid_is_closer(backend):
    Z = clumps(200)
    truth = literal_repulsion(Z)[0]
    coarse, medium, fine = (
        relative_error(backend.host(grid_repulsion(backend.array(Z), spacing).forces), truth)
        for spacing in (0.8, 0.4, 0.2)
    )
    assert coarse > 4 * medium > 16 * fine


@pytest.mark.parametrize("d", [1, 2])
def test_the_near_and_far_grids_add_up_to_the_whole(d):
    Z = (5 * clumps(300, d)).astype(np.float32)
    layout = grid.layout_for(np.ptp(Z, axis=0).max())
    whole, split = grid.Grid(layout, Z), SplitGrid(layout, Z)
    (forces, total), (found, found_total) = whole.repulsion(Z), split.repulsion(Z)
    assert relative_error(found, forces) < 1e-3
    assert found_total == pytest.approx(total, rel=1e-4)
    assert split.near.period**2 + split.far.period**2 < whole.period**2 / 2


def test_opposite_edges_of_a_split_grid_do_not_meet():
    Z = np.array([[0.0, 0.0], [99.0, 0.0], [0.0, 99.0]])
    forces, normalizer = SplitGrid(grid.layout_for(99), Z).repulsion(Z)
    truth, total = literal_repulsion(Z)
    assert relative_error(forces, truth) < 0.02
    assert normalizer == pytest.approx(total, rel=0.02)


def test_a_point_neither_pushes_nor_counts_itself(backend):
    Z = np.array([[0.0, 0.0], [20.1, 13.3]])
    forces, normalizer = grid_repulsion(backend.array(Z))
    truth, total = literal_repulsion(Z)
    assert_allclose(backend.host(forces), truth, rtol=0.02)
    assert float(normalizer) == pytest.approx(total, rel=0.02)


@given(st.floats(0, 1e15) | st.floats(0, 600))
def test_the_grid_covers_any_map_and_is_bounded(width):
    nodes, spacing = grid.layout_for(width)
    assert width / spacing + 3 <= nodes <= grid.MAX_NODES
    assert spacing <= grid.SPACING or width > grid.WIDEST_FINE_MAP


def test_a_map_far_wider_than_the_grid_stays_finite(backend, monkeypatch):
    monkeypatch.setattr(grid, "MAX_NODES", 64)
    forces, normalizer = grid_repulsion(backend.array(1e6 * clumps(30), np.float32))
    assert np.isfinite(backend.host(forces)).all()
    assert float(normalizer) > 0


def test_the_grid_refuses_three_dimensions():
    with pytest.raises(ValueError, match="exact_repulsion"):
        grid_repulsion(clumps(9, 3))


@pytest.mark.parametrize(
    ("n", "d", "scale", "on_grid"),
    [(100, 2, 1, False), (1500, 2, 1, True), (1500, 2, 10, False), (1500, 3, 1, False)],
)
def test_the_grid_is_chosen_only_where_it_saves_work(n, d, scale, on_grid):
    repulsion = CheapestRepulsion()
    repulsion(scale * clumps(n, d))
    assert (repulsion.grid is not None) == on_grid


@pytest.mark.parametrize("d", [1, 2, 3])
def test_sparse_forces_are_the_gradient(backend, small_blocks, d):
    P, Z = joint_affinities(clumps(60, 5), 4, sparse=True), clumps(60, d).astype(np.float32)
    forces = SparseForces(backend.array(P), backend.array(Z))
    loss, gradient = kl_and_gradient(P, Z)
    push, total = literal_repulsion(Z)
    for exaggeration in (1, 12):
        truth = exaggeration * gradient + (exaggeration - 1) * 4 * push / total
        found = backend.host(forces.gradient(backend.array(Z), exaggeration))
        assert found.dtype == np.float32
        assert relative_error(found, truth) < 1e-4
    assert forces.loss(backend.array(Z)) == pytest.approx(loss)
    assert_allclose(backend.host(forces.masses), P.toarray().sum(axis=1), rtol=1e-5)


def test_the_bundles_hold_each_edge_once(backend, small_blocks):
    P = joint_affinities(clumps(200, 5), 10, sparse=True)
    blocks = bundled_edges(backend.array(P))
    assert len(blocks) > 1
    masses = sum(backend.host(edge_masses(edges, 200)) for edges in blocks)
    assert_allclose(masses, P.toarray().sum(axis=1), rtol=1e-5)


def test_a_rough_gradient_errs_only_by_its_coarser_grid(backend):
    P = joint_affinities(clumps(1500, 5), 5, sparse=True)
    Z = (3 * clumps(1500)).astype(np.float32)
    found = SparseForces(backend.array(P), backend.array(Z)).gradient(backend.array(Z), 1, True)
    assert relative_error(backend.host(found), kl_and_gradient(P, Z)[1]) < 0.02


@pytest.mark.parametrize("size", [0, 1e-20, 1e20])
def test_scattered_sums_on_a_device_ignore_the_order(backend, size):
    rng = np.random.default_rng(0)
    index, values = rng.integers(3, size=999), size * (rng.normal(size=(999, 2)) @ [1, 1j])
    results = []
    for order in (np.arange(999), rng.permutation(999)):
        totals = backend.array(np.zeros(3), np.complex64)
        add_at(totals, backend.array(index[order]), backend.array(values[order], np.complex64))
        results.append(backend.host(totals))
    assert_allclose(results[0], [values[index == i].sum() for i in range(3)], rtol=1e-4)
    if backend.is_device:
        assert_array_equal(*results)
