import numpy as np
from numpy.testing import assert_allclose

from course_lib.core import Adam


def test_adam_takes_the_hand_worked_steps(backend):
    x = backend.array([0.0, 0.0])
    adam = Adam([x])
    adam.step([backend.array([4.0, -0.5])], learning_rate=0.1)
    assert_allclose(backend.host(x), [-0.1, 0.1], rtol=1e-6)
    adam.step([backend.array([0.0, -0.5])], learning_rate=0.1)
    second = 0.1 * (0.36 / 0.19) / np.sqrt(0.015984 / 0.001999)
    assert_allclose(backend.host(x), [-0.1 - second, 0.2], rtol=1e-6)


def test_adam_moves_parameters_of_any_shape_and_precision(backend):
    parameters = [backend.array([0, 0], np.float32), backend.array(0, np.float64)]
    Adam(parameters).step([p + 3 for p in parameters], learning_rate=0.1)
    for parameter in parameters:
        assert_allclose(backend.host(parameter), -0.1, rtol=1e-6)
