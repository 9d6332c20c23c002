import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from course_lib.datasets import load_iris
from course_lib.reduction import covariance, pca, principal_components, reconstruction_error
from course_lib.reduction.centering import Centered
from course_lib.reduction.krylov import krylov_eigenpairs


def fitted(backend, X, k):
    return [backend.host(part) for part in principal_components(backend.array(X), k)]


def decaying(n, d, seed=0):
    rng = np.random.default_rng(seed)
    r = min(n, d)
    return (rng.normal(size=(n, r)) * 0.7 ** np.arange(r)) @ rng.normal(size=(r, d)) + 3


def test_iris_has_its_known_variances_and_residual(backend):
    X = load_iris().data
    components, variances, _ = fitted(backend, X, 4)
    assert_allclose(variances, [4.200053, 0.241053, 0.077688, 0.023676], atol=1e-6)
    error = reconstruction_error(backend.array(X), backend.array(components[:2]))
    assert error == pytest.approx(0.101364, abs=1e-6)


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30))
def test_variance_kept_and_error_add_up_to_the_trace(backend, seed, n, d):
    rng = np.random.default_rng(seed)
    X, k = rng.normal(size=(n, d)) + 5, int(rng.integers(1, min(n, d) + 1))
    components, variances, _ = fitted(backend, X, k)
    C = backend.host(covariance(backend.array(X)))
    assert_allclose(C, np.cov(X.T, bias=True).reshape(d, d), atol=1e-12)
    assert_allclose(components @ components.T, np.eye(k), atol=1e-10)
    assert_allclose(variances, np.linalg.eigvalsh(C)[::-1][:k], atol=1e-10)
    assert variances.sum() + reconstruction_error(X, components) == pytest.approx(C.trace())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(9000, 20), (20, 500), (400, 300), (300, 400), (120, 110)])
@pytest.mark.parametrize("formed", [10, 100])
def test_every_route_agrees_with_the_svd(backend, small_blocks, monkeypatch, shape, dtype, formed):
    monkeypatch.setattr(pca, "WORTH_FORMING", formed)
    monkeypatch.setattr(pca, "SMALL_MATRIX", 100)
    X = decaying(*shape)
    _, singular, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    components, variances, mean = fitted(backend, X.astype(dtype), 3)
    tolerance = 2e-5 if dtype == np.float32 else 1e-9
    assert components.dtype == variances.dtype == mean.dtype == dtype
    assert_allclose(variances, singular[:3] ** 2 / len(X), rtol=tolerance)
    assert_allclose(abs(components @ Vt[:3].T), np.eye(3), atol=tolerance)


def test_krylov_answers_on_a_falling_spectrum_and_gives_up_on_a_flat_one(backend):
    def solve(A):
        return krylov_eigenpairs(lambda B: B @ A.T @ A, 300, 3, A)

    assert solve(backend.array(decaying(400, 300))) is not None
    assert solve(backend.array(np.random.default_rng(0).normal(size=(400, 300)))) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("shape", [(1000, 10), (10, 1000), (410, 400)])
def test_low_rank_gives_orthonormal_components(backend, monkeypatch, shape, rank, dtype):
    monkeypatch.setattr(pca, "SMALL_MATRIX", 100)
    rng = np.random.default_rng(0)
    X = 1 + rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    components, variances, _ = fitted(backend, X.astype(dtype), 10)
    assert_allclose(components @ components.T, np.eye(10), atol=1e-5)
    assert (variances >= 0).all()
    assert variances[:rank].sum() == pytest.approx(X.var(axis=0).sum(), rel=1e-5)
    assert variances[rank:].max() <= 1e-5 * variances[0]


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_units_and_offsets_leave_the_components_alone(backend, unit, offset):
    X = np.round(100 * load_iris().data)
    moved = fitted(backend, (X * unit + offset).astype(np.float32), 4)
    assert_allclose(moved[0], principal_components(X, 4).components, atol=1e-4)


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="from 1 to 3"):
        principal_components(np.ones((3, 5)), 4)


@pytest.mark.parametrize("shape", [(500, 5), (20, 50)])
def test_a_far_outlier_does_not_drown_the_other_components_in_float32(backend, shape):
    X = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    X[0] = 1e5
    _, singular, directions = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    components, variances, _ = map(backend.host, principal_components(backend.array(X), 3))
    assert components.dtype == variances.dtype == np.float32
    assert_allclose(variances, singular[:3] ** 2 / len(X), rtol=1e-4)
    assert_allclose(abs(components @ directions[:3].T), np.eye(3), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(300, 900), (900, 300), (30, 900)])
def test_counts_that_are_mostly_zero_agree_with_the_svd(backend, monkeypatch, shape, dtype):
    monkeypatch.setattr(pca, "SMALL_MATRIX", 100)
    rng = np.random.default_rng(0)
    topics = rng.gamma(0.1, size=(shape[0], 4)) @ rng.gamma(
        0.1, [[9], [5], [3], [2]], (4, shape[1])
    )
    X = (topics * (rng.random(shape) < 0.04)).astype(dtype) + np.eye(1, shape[1], dtype=dtype)
    assert Centered(X).is_sparse
    _, singular, Vt = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    components, variances, _ = fitted(backend, X, 2)
    assert_allclose(variances, singular[:2] ** 2 / len(X), rtol=2e-5)
    assert_allclose(abs(components @ Vt[:2].T), np.eye(2), atol=1e-3)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("shape", [(300, 400), (400, 300)])
def test_thin_products_keep_their_digits_far_from_the_origin(backend, monkeypatch, shape, offset):
    monkeypatch.setattr(pca, "SMALL_MATRIX", 100)
    monkeypatch.setattr(pca, "WORTH_FORMING", 10)
    X = np.round(10 * decaying(*shape))
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    solution, total = pca.solve_pca(backend.array((X + offset).astype(np.float32)), 3)
    assert_allclose(backend.host(solution.variances), singular[:3] ** 2 / len(X), rtol=2e-5)
    assert total == pytest.approx(X.var(axis=0).sum(), rel=2e-5)


@pytest.mark.parametrize("spread", [1, 1e4])
def test_a_few_of_many_eigenpairs_are_accurate_in_float32_however_unequal(backend, spread):
    X = np.random.default_rng(0).standard_normal((600, 250), dtype=np.float32)
    X[:, 7] *= spread
    truth = np.linalg.eigvalsh(np.cov(X.T, bias=True))[::-1][:5]
    components, variances, _ = fitted(backend, X, 5)
    assert_allclose(variances, truth, rtol=1e-5)
    assert_allclose(components @ components.T, np.eye(5), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("d", "k"), [(200, 1), (200, 10), (256, 2), (256, 10)])
def test_one_hot_data_has_one_variance_many_times(d, k, dtype):
    X = np.tile(np.eye(d, dtype=dtype), (2, 1))
    components, variances, _ = principal_components(X, k)
    assert_allclose(variances, np.full(k, 1 / d), rtol=1e-4)
    assert_allclose(components @ components.T, np.eye(k), atol=1e-4)
    assert_allclose((X @ components.T).var(axis=0), variances, rtol=1e-4)


def test_an_outlier_in_the_sample_does_not_hide_an_offset(backend):
    X = np.random.default_rng(0).normal(size=(100_000, 3)) * [1, 1, 0.1] + 100
    X[0] = -999
    X = X.astype(np.float32)
    assert_allclose(backend.host(covariance(backend.array(X))), np.cov(X.T, bias=True), rtol=2e-5)
    assert_allclose(fitted(backend, X, 3)[1], np.linalg.eigvalsh(np.cov(X.T))[::-1], rtol=1e-2)


def test_a_modest_offset_does_not_drown_a_small_variance_in_float32(backend):
    rng = np.random.default_rng(0)
    X = (3.5 + rng.normal(size=(20_000, 1)) + 0.012 * rng.normal(size=(20_000, 8))).astype("f4")
    truth = np.linalg.eigvalsh(np.cov(X.T, bias=True))[::-1][:4]
    assert_allclose(fitted(backend, X, 4)[1], truth, rtol=1e-3)


def test_krylov_finds_the_eigenvalues_below_a_huge_one(backend):
    spectrum = np.r_[1e10, 0.9 ** np.arange(599)]
    M = backend.array(spectrum)
    values, _ = krylov_eigenpairs(lambda B: B * M, 600, 4, M)
    assert_allclose(backend.host(values), spectrum[:4], rtol=1e-5)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_coordinates_keep_their_digits_far_from_the_origin(backend, offset):
    X = (np.round(10 * decaying(50, 6)) - 30 + offset).astype(np.float32)
    components, variances, mean = fitted(backend, X, 2)
    Z = pca.coordinates(*map(backend.array, (X, components, variances, mean)))
    assert_allclose(backend.host(Z), (X - mean.astype(float)) @ components.T, atol=1e-4)


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_coordinates_refuse_a_bad_value_even_in_a_column_of_no_weight(backend, bad, cause):
    X = np.c_[decaying(50, 6), np.zeros(50)]
    components, variances, mean = fitted(backend, X, 1)
    assert components[0, -1] == 0
    X[3, -1] = bad
    with pytest.raises(ValueError, match=cause):
        pca.coordinates(*map(backend.array, (X, components, variances, mean)))
