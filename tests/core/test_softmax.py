import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from course_lib.core import neighbor_softmax, row_softmax, spring_gradient
from tests.support.gradients import finite_difference

Z = np.random.default_rng(0).normal(size=(7, 3))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_row_softmax_survives_huge_logits(backend, dtype):
    logits = np.array([[1000, 1001, -1e30], [-1000, -1000, -1000]], dtype)
    q, log_normalizers = map(backend.host, row_softmax(backend.array(logits.copy())))
    assert q.dtype == log_normalizers.dtype == dtype
    assert_allclose(q, scipy.special.softmax(logits, axis=1), rtol=1e-6, atol=1e-18)
    assert_allclose(log_normalizers, scipy.special.logsumexp(logits, axis=1), rtol=1e-6)


@pytest.mark.parametrize("rows", [slice(None), slice(2, 5)])
def test_neighbor_softmax_is_its_definition(backend, rows):
    kernel = np.exp(-0.7 * cdist(Z, Z, "sqeuclidean")) * (1 - np.eye(7))
    q, log_normalizers = map(backend.host, neighbor_softmax(backend.array(Z), 0.7, rows))
    assert_allclose(q, (kernel / kernel.sum(axis=1, keepdims=True))[rows])
    assert_allclose(log_normalizers, np.log(kernel.sum(axis=1))[rows])


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
def test_spring_gradients_of_blocks_add_up_to_finite_differences(backend, container):
    W = np.random.default_rng(1).normal(size=(7, 7))
    total = sum(
        backend.host(spring_gradient(backend.array(container(W[rows])), backend.array(Z), rows))
        for rows in (slice(0, 3), slice(3, 7))
    )
    truth = finite_difference(lambda Z: (W * cdist(Z, Z, "sqeuclidean")).sum(), Z)
    assert_allclose(total, truth, atol=1e-6)


def test_scales_multiply_the_rows_of_the_stiffness(backend):
    W, scales = np.split(np.random.default_rng(1).normal(size=(3, 8)), [7], axis=1)
    found = spring_gradient(backend.array(W), backend.array(Z), slice(2, 5), backend.array(scales))
    truth = finite_difference(lambda Z: (scales * W * cdist(Z[2:5], Z, "sqeuclidean")).sum(), Z)
    assert_allclose(backend.host(found), truth, atol=1e-6)
