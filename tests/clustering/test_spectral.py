import subprocess
import sys
import tracemalloc
from functools import reduce

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_moons

from course_lib import datasets
from course_lib.clustering import (
    eigensolver,
    gaussian_graph,
    image_graph,
    knn_graph,
    laplacian,
    normalized_cut,
    ratio_cut,
    spectral,
    spectral_clustering,
    spectral_embedding,
)
from course_lib.clustering.chebyshev import chebyshev_filter
from course_lib.clustering.descent import run_starts
from tests.clustering.examples import (
    KINDS,
    TWO_TRIANGLES,
    blobs,
    from_pairs,
    path,
    path_spectrum,
    ring,
    same_partition,
    small_graphs,
)

# The eigensolver warns when it gives up, and must never do so here unasked.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_eigenpairs(backend, A, expected, kind="unnormalized"):
    k = len(expected)
    V, values = map(backend.host, spectral_embedding(backend.array(A), k, kind))
    assert_allclose(values, expected, rtol=1e-6, atol=1e-12)
    assert_allclose(laplacian(A, kind) @ V, V * values, atol=1e-5 * values[-1] + 1e-10)
    if kind != "random_walk":
        assert_allclose(V.T @ V, np.eye(k), atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("unnormalized", 0.438447), ("symmetric", 0.204666), ("random_walk", 0.204666)],
)
def test_two_triangles(backend, kind, value):
    A = backend.array(TWO_TRIANGLES, np.float32)
    V, values = map(backend.host, spectral_embedding(A, 2, kind))
    assert V.dtype == values.dtype == np.float32
    assert_allclose(values, [0, value], atol=1e-6)
    masses = TWO_TRIANGLES.sum(axis=0) if kind == "random_walk" else 1
    assert_allclose((V.T * masses) @ V, np.eye(2), atol=1e-6)
    labels = spectral_clustering(A, 2, kind, n_init=2, random_state=0)
    assert same_partition(backend.host(labels), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("k", [3, 4, 10])
def test_the_fiedler_cut_of_the_cockroach_is_poor(backend, k):
    sides = [(i, i + 1) for i in range(4 * k - 1) if i != 2 * k - 1]
    A = from_pairs(4 * k, sides + [(i, i + 2 * k) for i in range(k, 2 * k)])
    fiedler = backend.host(spectral_embedding(backend.array(A), 2, "unnormalized").vectors)[:, 1]
    assert ratio_cut(A, fiedler > 0) == pytest.approx(1)
    assert ratio_cut(A, np.arange(4 * k) < k) == pytest.approx(4 / (3 * k))


@pytest.mark.parametrize("kind", KINDS)
@given(A=small_graphs())
def test_small_graphs_match_a_full_decomposition(backend, kind, A):
    spectrum = np.sort(np.linalg.eigvals(laplacian(A, kind)).real)
    assert_eigenpairs(backend, A, spectrum[: max(1, len(A) - 2)], kind)


def test_a_ring_has_every_eigenvalue_twice(backend):
    assert_eigenpairs(backend, ring(600), path_spectrum(600)[[0, 2, 2, 4, 4]])


@pytest.mark.slow
def test_a_long_path_needs_few_steps_despite_its_tiny_gaps(backend, monkeypatch):
    monkeypatch.setattr(eigensolver, "MAX_STEPS", 150)
    assert_eigenpairs(backend, path(10_000), path_spectrum(10_000)[:3])


def test_a_grid(backend):
    spectrum = np.sort(np.add.outer(path_spectrum(30), path_spectrum(30)), axis=None)
    assert_eigenpairs(backend, scipy.sparse.kronsum(path(30), path(30)), spectrum[:6])


def test_a_hypercube_has_one_eigenvalue_nine_times(backend):
    cube = reduce(scipy.sparse.kronsum, [path(2)] * 9)
    assert_eigenpairs(backend, cube, [0] + 9 * [2] + [4])


def test_a_star_and_a_clique_have_hardly_any_distinct_eigenvalues(backend):
    star = scipy.sparse.csr_matrix(from_pairs(450, [(0, i) for i in range(1, 450)]))
    assert_eigenpairs(backend, star, [0, 1, 1, 1], "symmetric")
    assert_eigenpairs(backend, 1 - np.eye(450), [0, 450, 450])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_equal_components_and_an_isolated_vertex(backend, scale):
    A = scale * scipy.sparse.block_diag([path(200)] * 3 + [[[0.0]]])
    assert_eigenpairs(backend, A, scale * path_spectrum(200)[[0, 0, 0, 0, 1, 1, 1]])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_uneven_weights_match_a_full_decomposition(backend, kind):
    image = datasets.load_fashion_mnist().data[0].reshape(28, 28).astype(float)
    for A in (image_graph(image), gaussian_graph(make_moons(450, noise=0.1, random_state=0)[0])):
        L = laplacian(scipy.sparse.csr_matrix(A), kind.replace("random_walk", "symmetric"))
        assert_eigenpairs(backend, A, np.linalg.eigvalsh(L.toarray())[:5], kind)


def test_the_filter_scales_each_eigenvector_by_the_chebyshev_polynomial(backend):
    L = laplacian(path(20), "symmetric")
    values, vectors = np.linalg.eigh(L.toarray())
    gains = np.polynomial.Chebyshev.basis(7, domain=[0.3, 2])(values)
    for matrix in (L, L.toarray()):
        filtered = chebyshev_filter(backend.array(matrix), backend.array(vectors.T), 0.3, 7)
        assert_allclose(backend.host(filtered), gains[:, None] * vectors.T, atol=1e-10)


@pytest.mark.parametrize("kind", ["unnormalized", "symmetric"])
def test_a_graph_in_many_dimensions_needs_no_multigrid(backend, monkeypatch, kind):
    monkeypatch.delattr(eigensolver, "rough_inverse")
    half = knn_graph(np.random.default_rng(0).normal(size=(220, 6)), 10, "mean")
    twins = scipy.sparse.block_diag([half, half])
    spectrum = np.linalg.eigvalsh(laplacian(half, kind).toarray())
    assert_eigenpairs(backend, twins, np.repeat(spectrum[:4], 2), kind)


def test_trial_vectors_that_a_polynomial_wipes_out_are_replaced(backend, monkeypatch):
    def wiping(L, V, cut, degree):
        return 0 * V + V[0]

    monkeypatch.setattr(eigensolver, "chebyshev_filter", wiping)
    assert_eigenpairs(backend, path(450), path_spectrum(450)[:4])


@pytest.mark.parametrize(
    ("kind", "cut"), [("random_walk", normalized_cut), ("unnormalized", ratio_cut)]
)
def test_the_start_with_the_lowest_cut_is_kept(monkeypatch, kind, cut):
    starts = []

    def recording(*arguments, **options):
        starts.extend(run_starts(*arguments, **options))
        return starts

    monkeypatch.setattr(spectral, "run_starts", recording)
    A = knn_graph(np.random.default_rng(0).random((300, 2)), 10)
    labels = spectral_clustering(A, 12, kind, n_init=6, random_state=0)
    cuts = [cut(A, start.labels) for start in starts]
    assert len(cuts) == 6 and cut(A, labels) == min(cuts) < max(cuts)


@pytest.mark.parametrize(
    "bits", [lambda: np.random.PCG64(0).jumped(), lambda: np.random.Philox(key=1)]
)
def test_the_state_of_any_generator_fixes_the_clusters(bits):
    A = knn_graph(np.random.default_rng(0).random((100, 2)), 10)
    runs = [spectral_clustering(A, 8, random_state=np.random.Generator(bits())) for _ in range(2)]
    assert_array_equal(*runs)


def test_edges_too_light_to_have_a_reciprocal_still_count(backend):
    A = backend.array(np.eye(6) + 1e-310 * TWO_TRIANGLES)
    labels = spectral_clustering(A, 2, n_init=2, random_state=0)
    assert same_partition(backend.host(labels), [0, 0, 0, 1, 1, 1])


def test_a_dense_cut_holds_no_second_copy_of_the_graph(small_blocks):
    A, labels = np.ones((300, 300)), np.arange(300) % 3
    tracemalloc.start()
    cut = spectral.cut_measure(A, 3, by_volume=True)(labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cut == pytest.approx(2) and peak < A.nbytes / 4


def test_giving_up_is_announced(monkeypatch):
    monkeypatch.setattr(eigensolver, "MAX_STEPS", 2)
    with pytest.warns(RuntimeWarning, match="did not reach"):
        spectral_embedding(path(500), 3)


@pytest.mark.parametrize("kind", KINDS)
def test_components_become_clusters(backend, kind):
    X, truth = blobs()
    A = backend.array(scipy.sparse.block_diag([[[0.0]], knn_graph(X, 8)]))
    assert same_partition(backend.host(spectral_clustering(A, 4, kind)), [3, *truth])
    with pytest.warns(UserWarning, match="4 components"):
        assert same_partition(backend.host(spectral_clustering(A, 3, kind))[1:], truth)
    finer = backend.host(spectral_clustering(A, 5, kind, n_init=2, random_state=0))
    assert len(set(zip(finer, [3, *truth], strict=True))) == len(set(finer)) == 5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [4, 7])
def test_a_tiny_component_is_not_merged_into_a_large_one(kind, k):
    large = knn_graph(np.random.default_rng(0).normal(size=(200, 3)), 8)
    labels = spectral_clustering(
        scipy.sparse.block_diag([[[0.0]], path(2), large]), k, kind, random_state=0
    )
    assert len(set(zip(labels, [0, 1, 1] + 200 * [2], strict=True))) == k


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "tie"), [("random_walk", 1e-4), ("unnormalized", 1e-4), ("symmetric", 0)]
)
def test_seeds_drawn_from_a_sample_still_find_tiny_clusters(kind, tie):
    n = 12_000
    large = knn_graph(np.random.default_rng(0).normal(size=(n, 5)), 8)
    A = scipy.sparse.block_diag([large] + 4 * [path(2)]).tolil()
    for i in range(4):
        A[i, n + 2 * i] = A[n + 2 * i, i] = tie
    labels = spectral_clustering(A, 6, kind, n_init=1, random_state=0)
    assert_array_equal(np.bincount(labels)[labels[n:]], 2)


@pytest.mark.parametrize("n", [90, 450])
def test_components_joined_by_weights_below_rounding_are_found(backend, n):
    X, truth = blobs(n)
    A = gaussian_graph(backend.array(X), sigma=1.5)
    assert same_partition(backend.host(spectral_clustering(A, 3, n_init=2, random_state=0)), truth)


@pytest.mark.parametrize(("n", "seed"), [(200, 0), (450, 7)])
def test_faint_outliers_join_the_nearest_cluster(backend, n, seed):
    X, truth = make_moons(n, noise=0.04, random_state=seed)
    A = gaussian_graph(backend.array(np.vstack([[[0, 5.1], [0, 3]], X])), sigma=0.1)
    labels = backend.host(spectral_clustering(A, 2, n_init=2, random_state=0))
    assert same_partition(labels, [0, 0, *truth])


def test_clusters_are_found_under_a_kernel_so_wide_that_all_eigenvalues_crowd(backend):
    X, truth = blobs(450)
    A = gaussian_graph(backend.array(X), sigma=200)
    assert same_partition(backend.host(spectral_clustering(A, 3, n_init=2, random_state=0)), truth)


def test_concentric_circles_are_separated(backend):
    X, truth = make_circles(500, noise=0.04, factor=0.5, random_state=0)
    A = gaussian_graph(backend.array(X), sigma=0.08)
    assert same_partition(backend.host(spectral_clustering(A, 2, n_init=2, random_state=0)), truth)


def test_a_ring_is_cut_into_equal_arcs(backend):
    labels = backend.host(spectral_clustering(backend.array(ring(600)), 3, random_state=0))
    assert (labels != np.roll(labels, 1)).sum() == 3
    assert_allclose(np.bincount(labels), 200, atol=5)


def test_a_noisy_disc_is_cut_from_its_background(backend):
    disc = ((np.indices((32, 32)) - 13) ** 2).sum(axis=0) < 70
    image = disc + np.random.default_rng(0).normal(scale=0.05, size=disc.shape)
    labels = spectral_clustering(image_graph(backend.array(image)), 2, n_init=2, random_state=0)
    assert same_partition(backend.host(labels), disc.ravel())


@pytest.mark.slow
def test_digits_are_cut_as_well_as_by_scikit_learn(backend):
    A = knn_graph(datasets.load_digits().data, 10, "mean")
    peer = sklearn.cluster.spectral_clustering(A, n_clusters=10, random_state=0)
    labels = backend.host(spectral_clustering(backend.array(A), 10, random_state=0))
    assert normalized_cut(A, labels) <= 1.01 * normalized_cut(A, peer)
    assert_array_equal(
        backend.host(spectral_clustering(backend.array(A), 10, random_state=0)), labels
    )


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="k must be an integer from 1 to 6"):
        spectral_embedding(TWO_TRIANGLES, 7)
    with pytest.raises(ValueError, match="kind must be one of"):
        spectral_clustering(TWO_TRIANGLES, 2, "normalized")


def test_the_eigensolver_copies_nothing_to_the_host(strict_backend):
    spectral_embedding(strict_backend.array(ring(500)), 3, tol=1e-2)
    assert strict_backend.host_copies == []


@pytest.mark.slow
def test_no_dense_matrix_is_held():
    X = np.random.default_rng(0).normal(size=(8000, 3))
    tracemalloc.start()
    spectral_clustering(knn_graph(X, 10), 4, n_init=1, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 8 / 10


@pytest.mark.slow
def test_small_dense_work_runs_without_scipy():
    script = """
import sys
sys.modules["scipy"] = None
from course_lib.clustering import *
X = [[0.0], [1], [5], [6]]
A = gaussian_graph(X, 1)
labels = spectral_clustering(A, 2)
laplacian(A), connected_components(A), lloyd_step(X, kmeans_plus_plus(X, 2).centers)
print(ratio_cut(A, labels) < 0.01, normalized_cut(A, labels) < 0.01, kmeans(X, 2).cost)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "True True 1.0\n", run.stderr
