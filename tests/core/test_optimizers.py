import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from course_lib.core import lbfgs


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
