import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from course_lib.core.replay import Recording, matmul

pytestmark = pytest.mark.device_only


def test_replays_read_new_inputs_and_carry_their_state_on(backend):
    rng = np.random.default_rng(0)
    W, inputs = rng.normal(size=(3, 3)), rng.normal(size=(4, 5, 3))
    state = backend.array(W)

    def step(x):
        state[...] += matmul(x.T, matmul(x + 1, state)) / 10
        return (state * state).sum()

    step(backend.array(0 * inputs[0]))
    replay = Recording(step, backend.array(inputs[0]))
    assert (backend.host(state) == W).all()
    # These would be given the step's temporary memory, if the recording had let it go.
    bystanders = [backend.array(np.full((5, 3), 7.0)) for _ in range(8)]
    for x in inputs:
        W = W + x.T @ (x + 1) @ W / 10
        assert_allclose(float(replay(backend.array(x))), (W * W).sum())
    assert_allclose(backend.host(state), W)
    assert all((backend.host(array) == 7).all() for array in bystanders)


def test_a_recording_keeps_the_arrays_of_its_step_alive(backend):
    def make_step(total):
        return lambda x: total.__iadd__(x).sum()

    step, ones = make_step(backend.array(np.zeros(3))), backend.array(np.ones(3))
    step(ones)
    replay, kept = Recording(step, ones), weakref.ref(step)
    del step
    bystander = backend.array(np.full(3, 7.0))
    assert kept() is not None
    assert float(replay(ones)) == 6
    assert (backend.host(bystander) == 7).all()


def test_a_step_that_cannot_be_recorded_is_refused_and_does_no_harm(backend):
    x = backend.array(2 * np.eye(3))
    with pytest.raises(RuntimeError, match="capture"):
        Recording(lambda x: x @ x, x)
    assert (backend.host(matmul(x, x)) == 4 * np.eye(3)).all()
