import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from course_lib.core import lbfgs
from course_lib.core.optimizers import REMEMBERED_STEPS, InverseHessian


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    def valley(x):
        return scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)

    found = lbfgs(valley, np.array([-1.2, 1.0]), tol=0)
    assert_allclose(found.point, [1, 1], atol=1e-6)
    assert (np.diff(found.losses) <= 0).all()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_lbfgs_solves_least_squares_in_any_units(backend, unit):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(20, 5)), unit * rng.normal(size=20)
    truth = np.linalg.lstsq(A, b)[0]
    A, b = backend.array(A), backend.array(b)

    def squares(x):
        return float(((A @ x - b) ** 2).sum()), 2 * A.T @ (A @ x - b)

    found = lbfgs(squares, backend.array(np.full(5, unit), float), tol=1e-14)
    assert_allclose(backend.host(found.point), truth, rtol=1e-4)


def test_lbfgs_stays_where_the_gradient_is_zero():
    assert lbfgs(lambda x: (3.0, 0 * x), np.ones(2)).losses == [3.0]


@pytest.mark.parametrize("n_steps", [1, 4, 2 * REMEMBERED_STEPS + 3])
@pytest.mark.parametrize("guess", [None, [[2.0, 1, 0], [1, 3, 0], [0, 0, 9]]])
def test_the_memory_is_bfgs_on_the_last_steps(backend, n_steps, guess):
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(n_steps, 3, 5))
    changes = steps * rng.uniform(1, 9, size=steps.shape)
    point = backend.array(np.zeros((3, 5)))
    memory = InverseHessian(point, guess and (lambda _: backend.array(guess)))
    for s, y in zip(steps, changes, strict=True):
        memory.learn(point, backend.array(s), backend.array(y))
        memory.learn(point, backend.array(s), backend.array(-y))  # curves down, so is ignored
    steps, changes = (part.reshape(n_steps, 15)[-REMEMBERED_STEPS:] for part in (steps, changes))
    H = np.kron(guess or np.eye(3), np.eye(5))
    H *= steps[-1] @ changes[-1] / (changes[-1] @ H @ changes[-1])
    for s, y in zip(steps, changes, strict=True):
        V = np.eye(15) - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    gradient = rng.normal(size=(3, 5))
    assert_allclose(backend.host(memory.times(backend.array(gradient))).flat, H @ gradient.ravel())


@pytest.mark.parametrize("size", [1e-40, 1e30])
def test_lbfgs_follows_a_float32_gradient_of_any_size(size):
    def bowl(x):
        return size * float(x**2 @ [1, 5]), (size * x.astype(float) * [2, 10]).astype(np.float32)

    found = lbfgs(bowl, np.ones(2, dtype=np.float32), max_iter=20).point
    assert found.dtype == np.float32
    assert_allclose(found, 0, atol=1e-3)


@pytest.mark.parametrize("old_curvature", [1e-20, 1e20])
def test_a_memory_of_another_function_does_not_end_the_descent(backend, old_curvature):
    start = backend.array([1.0, 2.0])
    memory = InverseHessian(start)
    memory.learn(start, start, old_curvature * start)
    found = lbfgs(lambda x: (float(x @ x), 2 * x), start, memory=memory)
    assert_allclose(backend.host(found.point), 0, atol=1e-6)
