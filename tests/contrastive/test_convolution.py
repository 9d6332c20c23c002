import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from course_lib.contrastive.convolution import (
    CHANNELS_FOR_TAPS,
    Convolution,
    Unflatten,
    flatten,
    times_each,
)


@pytest.mark.parametrize("channels", [3, CHANNELS_FOR_TAPS])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 2), (1, 1)])
def test_convolution_matches_scipy(backend, size, stride, channels):
    rng = np.random.default_rng(0)
    x, kernels, bias = (
        rng.normal(size=s) for s in [(7, 6, channels, 2), (size**2, channels, 4), 4]
    )
    layer = Convolution(backend.array(kernels.reshape(-1, 4)), backend.array(bias), size, stride)
    y = backend.host(layer(backend.array(x)).output)
    for out, n in np.ndindex(4, 2):
        full = sum(
            scipy.signal.correlate2d(x[..., c, n], kernels[:, c, out].reshape(size, size), "same")
            for c in range(channels)
        )
        assert_allclose(y[..., out, n], full[::stride, ::stride] + bias[out], atol=1e-12)


@given(st.tuples(*[st.integers(1, 7)] * 4), st.sampled_from([1, 3, 5, 7]), st.integers(1, 4))
def test_the_two_orders_of_summing_agree_even_if_the_kernel_overhangs_the_image(
    shape, size, stride
):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    layer = Convolution(rng.normal(size=(size**2 * shape[2], 2)), np.zeros(2), size, stride)
    in_turn, at_once = layer._tap_by_tap(x), layer._all_taps_at_once(x)
    d_y = rng.normal(size=at_once.output.shape)
    assert_allclose(in_turn.output, at_once.output, atol=1e-12)
    assert_allclose(in_turn.to_input(d_y), at_once.to_input(d_y), atol=1e-12)
    assert_allclose(in_turn.to_parameters(d_y), at_once.to_parameters(d_y), atol=1e-12)


def test_rows_list_an_image_pixel_by_pixel_with_its_channels_together(backend):
    rows = np.arange(48.0).reshape(2, 24)
    images = Unflatten((3, 4, 2))(backend.array(rows)).output
    # Channel 1 of the pixel in row 2 and column 3 is the last number of each image.
    assert backend.host(images)[2, 3, 1].tolist() == [23, 47]
    assert backend.host(images)[1, 0, 0].tolist() == [8, 32]
    assert (backend.host(flatten(images).output) == rows).all()


@pytest.mark.parametrize("stack_shape", [(1, 1), (5, 1), (2, 3)])
def test_each_matrix_is_multiplied(backend, stack_shape):
    rng = np.random.default_rng(0)
    A, stack = rng.normal(size=(2, 3)), rng.normal(size=(*stack_shape, 3, 4))
    products = backend.host(times_each(backend.array(A), backend.array(stack)))
    assert_allclose(products, np.einsum("mk,...kn->...mn", A, stack))
