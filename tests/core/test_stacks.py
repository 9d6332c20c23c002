import numpy as np
import pytest
from numpy.testing import assert_allclose

from course_lib.core.stacks import times_each


@pytest.mark.parametrize("stack_shape", [(), (5,), (2, 3)])
def test_each_matrix_is_multiplied(backend, stack_shape):
    rng = np.random.default_rng(0)
    A, stack = rng.normal(size=(2, 3)), rng.normal(size=(*stack_shape, 3, 4))
    products = backend.host(times_each(backend.array(A), backend.array(stack)))
    assert_allclose(products, np.einsum("mk,...kn->...mn", A, stack))
