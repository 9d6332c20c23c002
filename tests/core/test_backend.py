import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from course_lib.core.backend import on_gpu, to_device
from course_lib.core.progress import progress
from course_lib.core.sums import listed_product, sum_by_index


@pytest.mark.parametrize("shape", [(50,), (50, 3), (0, 3)])
def test_sum_by_index_accumulates_repeats(backend, shape):
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 5, shape[0]), rng.normal(size=shape).astype(np.float32)
    totals = backend.host(sum_by_index(backend.array(index), backend.array(values), 6))
    assert totals.dtype == np.float32
    assert_allclose(totals, [values[index == i].sum(axis=0) for i in range(6)], atol=1e-5)


@pytest.mark.parametrize("n_entries", [0, 40])
def test_a_listed_matrix_multiplies_like_the_dense_one(backend, small_blocks, n_entries):
    rng = np.random.default_rng(0)
    (i, j), weights = rng.integers(0, 6, (2, n_entries)), rng.normal(size=n_entries)
    W, V = np.zeros((6, 6)), rng.normal(size=(6, 30))
    np.add.at(W, (i, j), weights)
    product = listed_product(*map(backend.array, (i, j, weights, V)))
    assert_allclose(backend.host(product), W @ V, atol=1e-12)


def test_a_tiny_sum_keeps_its_digits_beside_a_huge_one(backend):
    index, values = backend.array([0, 1, 0, 1]), backend.array([1e30, 1e-40, -3e30, 2e-40])
    assert_allclose(backend.host(sum_by_index(index, values, 2)), [-2e30, 3e-40], rtol=1e-14)


def test_one_setting_moves_data_to_the_gpu(strict_backend, monkeypatch):
    monkeypatch.delenv("COURSE_DEVICE", raising=False)
    assert not on_gpu(to_device([1.0]))
    monkeypatch.setenv("COURSE_DEVICE", "GPU")
    assert on_gpu(to_device([1.0]))
    monkeypatch.setenv("COURSE_DEVICE", "tpu")
    with pytest.raises(ValueError, match="'cpu' or 'gpu'"):
        to_device([1.0])


def test_asking_for_a_gpu_without_cupy_names_the_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"not installed.*cuda12"):
        to_device([1.0], "gpu")


def test_asking_for_a_gpu_that_is_not_there_says_so(strict_backend):
    def no_device():
        raise RuntimeError("cudaErrorNoDevice")

    sys.modules["cupy"].cuda.runtime.getDeviceCount = no_device
    with pytest.raises(RuntimeError, match=r"finds none.*cudaErrorNoDevice"):
        to_device([1.0], "gpu")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) * a,
        lambda a: np.asarray(a),
        lambda a: np.ones(3)[a > 0],
        lambda a: range(a.argmax()),
        lambda a: sys.modules["cupy"].errstate,
        lambda a: sys.modules["cupy"].exp([1.0]),
        lambda a: sys.modules["cupy"].add.at(a.astype(complex), [0], 1),
    ],
)
def test_the_stand_in_refuses_what_cupy_refuses(strict_backend, misuse):
    with pytest.raises((TypeError, AttributeError)):
        misuse(strict_backend.array([1.0, 2.0, 3.0]))


def test_a_bar_is_shown_only_to_a_person(monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: False)
    assert progress(range(3), "Counting") == range(3)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bar = progress(range(3), "Counting")
    assert (type(bar).__name__, list(bar)) == ("tqdm", [0, 1, 2])
