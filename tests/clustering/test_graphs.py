import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csgraph

from course_lib.clustering import (
    connected_components,
    degrees,
    epsilon_graph,
    gaussian_graph,
    image_graph,
    knn_graph,
    laplacian,
    normalized_cut,
    ratio_cut,
)
from course_lib.core import validation
from tests.clustering.examples import (
    KINDS,
    TWO_TRIANGLES,
    dense,
    distances_by_subtraction,
    from_pairs,
    path,
    small_graphs,
)

FORMATS = [np.asarray, scipy.sparse.csr_matrix]


@pytest.mark.parametrize(("rule", "one_way"), [("either", 1), ("both", 0), ("mean", 0.5)])
def test_knn_graph_by_hand(backend, rule, one_way):
    A = backend.host(knn_graph(backend.array([[0], [1], [3]], np.float32), 1, rule))
    assert_array_equal(A.toarray(), [[0, 1, 0], [1, 0, one_way], [0, one_way, 0]])
    assert A.dtype == np.float32 and A.data.all()


def test_a_twin_is_a_neighbour_but_a_point_is_not_its_own(backend):
    A = backend.host(knn_graph(backend.array([[0], [0], [5], [6]]), 1))
    assert_array_equal(A.toarray(), from_pairs(4, [(0, 1), (2, 3)]))


@pytest.mark.parametrize("epsilon", [0.5, 1, 5])
def test_epsilon_graph_includes_its_boundary_despite_an_offset(backend, small_blocks, epsilon):
    X = np.indices((17, 17)).reshape(2, -1).T
    A = backend.host(epsilon_graph(backend.array(X + 1e6, np.float32), epsilon))
    squared = distances_by_subtraction(X, X)
    assert_array_equal(A.toarray(), (squared > 0) & (squared <= epsilon**2))


def test_gaussian_graph_by_hand(backend):
    A = backend.host(gaussian_graph(backend.array([[0], [2], [2]], np.uint8), sigma=2))
    near = np.exp(-0.5)
    assert_allclose(A, [[0, near, near], [near, 0, 1], [near, 1, 0]])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_default_width_follows_the_units_and_ignores_copies(backend, scale):
    X = np.repeat([[0.0], [3]], 10, axis=0)
    A = backend.host(gaussian_graph(backend.array(scale * X, np.float32)))
    assert A.dtype == np.float32
    assert_allclose(A[0, [0, 1, 10]], [0, 1, np.exp(-3)], rtol=1e-4)


def test_the_default_widths_follow_the_density(backend, small_blocks):
    line = np.arange(50.0)[:, None]
    A = backend.host(gaussian_graph(backend.array(np.vstack([line, 10 * line + 1e4]))))
    assert_array_equal(A, A.T)
    assert_allclose(A[:50, :50], A[50:, 50:], rtol=1e-6)
    assert A[25, 26] > 0.1


def test_constant_data_gives_complete_graphs(backend):
    assert_array_equal(backend.host(gaussian_graph(backend.array(np.ones((3, 2))))), 1 - np.eye(3))
    A = backend.host(image_graph(backend.array(np.ones((1, 2, 3))), floor=0))
    assert_array_equal(A.toarray(), 1 - np.eye(2))


def test_image_graph_by_hand(backend):
    A = image_graph(backend.array([[0, 0], [16, 0]], np.uint8), sigma=16, floor=0.1)
    flat, step = from_pairs(4, [(0, 1), (1, 3)]), from_pairs(4, [(0, 2), (2, 3)])
    assert_allclose(backend.host(A).toarray(), 1.1 * flat + (np.exp(-0.5) + 0.1) * step)


def test_graphs_too_large_to_hold_are_refused(monkeypatch):
    monkeypatch.setattr(validation, "total_memory", lambda like: 2**26)
    X = np.arange(10_000.0)[:, None]
    with pytest.raises(MemoryError, match="knn_graph"):
        gaussian_graph(X)
    with pytest.raises(MemoryError, match="Lower epsilon"):
        epsilon_graph(X, 1e9)


@pytest.mark.parametrize("as_format", FORMATS)
@given(A=small_graphs())
def test_laplacians_match_their_definitions(backend, as_format, A):
    d, graph = A.sum(axis=1), backend.array(as_format(A))
    assert_allclose(backend.host(degrees(graph)), d)
    L, d = np.diag(d) - A, np.where(d > 0, d, 1)
    for kind, expected in zip(KINDS, [L, L / np.sqrt(np.outer(d, d)), L / d[:, None]], strict=True):
        result = backend.host(laplacian(graph, kind))
        assert scipy.sparse.issparse(result) == (as_format is not np.asarray)
        assert_allclose(dense(result), expected, atol=1e-14)
    assert_array_equal(dense(backend.host(graph)), A)


@pytest.mark.parametrize("as_format", FORMATS)
def test_a_heavy_loop_does_not_drown_a_light_edge(backend, as_format):
    L = backend.host(laplacian(backend.array(as_format([[1, 1e-12], [1e-12, 1]]), np.float32)))
    assert L.dtype == np.float32
    assert_allclose(dense(L), [[1e-12, -1e-12], [-1e-12, 1e-12]], rtol=1e-6)


@pytest.mark.parametrize("as_format", FORMATS)
@given(A=small_graphs())
def test_components_match_scipy_and_the_zero_eigenvalues(backend, as_format, A):
    count, labels = connected_components(backend.array(as_format(A)))
    assert_array_equal(backend.host(labels), csgraph.connected_components(A)[1])
    assert count == (np.linalg.eigvalsh(laplacian(A)) < 1e-9).sum()


def test_a_long_shuffled_path_is_cut_by_a_stored_zero(backend):
    A = path(3000)
    A[1000, 1001] = A[1001, 1000] = 0
    order = np.random.default_rng(0).permutation(3000)
    count, labels = connected_components(backend.array(A[order][:, order]))
    assert count == 2
    assert_array_equal(backend.host(labels), (order > 1000) != (order[0] > 1000))


@pytest.mark.parametrize("as_format", FORMATS)
@pytest.mark.parametrize("names", [[0, 1], [40, -1], ["left", "right"], [True, False]])
def test_cuts_of_two_triangles(backend, as_format, names):
    A, labels = backend.array(as_format(TWO_TRIANGLES)), np.repeat(names, 3)
    assert ratio_cut(A, labels) == pytest.approx(2 / 3)
    assert normalized_cut(A, labels) == pytest.approx(2 / 7)


@given(A=small_graphs(), seed=st.integers(0, 1000))
def test_cuts_match_their_definitions_and_lie_above_the_spectrum(backend, A, seed):
    labels = np.random.default_rng(seed).integers(3, size=len(A))
    clusters = [labels == name for name in set(labels)]
    graph, marks = backend.array(A), backend.array(labels)
    ratio = sum(A[S][:, ~S].sum() / S.sum() for S in clusters)
    normalized = sum(A[S][:, ~S].sum() / (A[S].sum() or 1) for S in clusters)
    assert ratio_cut(graph, marks) == pytest.approx(ratio)
    assert normalized_cut(graph, marks) == pytest.approx(normalized)
    for cut, kind in [(ratio, "unnormalized"), (normalized, "symmetric")]:
        assert cut >= np.linalg.eigvalsh(laplacian(A, kind))[: len(clusters)].sum() - 1e-9


@pytest.mark.parametrize("as_format", FORMATS)
@pytest.mark.parametrize(
    ("A", "message"),
    [
        ([[0, -1], [-1, 0]], "negative"),
        ([[0, 1], [0, 0]], "not symmetric"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        ([[0, 1, 1], [1, 0, 1]], "square"),
    ],
)
def test_bad_affinities_are_named(backend, as_format, A, message):
    with pytest.raises(ValueError, match=message):
        laplacian(backend.array(as_format(A), float))


@pytest.mark.parametrize("name", ["coo_array", "csc_matrix", "lil_array", "dia_matrix"])
@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_any_sparse_format_and_dtype_is_taken(name, dtype):
    A = getattr(scipy.sparse, name)(TWO_TRIANGLES.astype(dtype))
    assert_array_equal(laplacian(A).toarray(), np.diag([2, 2, 3, 3, 2, 2]) - TWO_TRIANGLES)


def test_a_small_integer_type_for_k_does_not_overflow():
    X = np.random.default_rng(0).standard_normal((60, 2))
    assert_array_equal(knn_graph(X, np.uint8(5)).toarray(), knn_graph(X, 5).toarray())
