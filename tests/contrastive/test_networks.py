from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from course_lib.contrastive import Network, conv_encoder, nt_xent, projection_head
from course_lib.contrastive.convolution import Convolution, Unflatten, cut_patches, flatten
from course_lib.contrastive.layers import Dense, batch_norm, relu
from course_lib.contrastive.networks import freeze_batch_norm
from course_lib.contrastive.training import simclr_gradients
from tests.support.gradients import finite_difference


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (Dense, [(4, 3), (3, 2), 2]),
        (lambda w, b: Convolution(w, b, 3, 1), [(3, 4, 2, 3), (18, 2), 2]),
        (lambda w, b: Convolution(w, b, 3, 2), [(5, 4, 2, 3), (18, 2), 2]),
        # With this many channels, a CPU goes tap by tap.
        (lambda w, b: Convolution(w, b, 3, 1), [(2, 3, 8, 2), (72, 2), 2]),
        (lambda w, b: Convolution(w, b, 3, 2), [(3, 4, 8, 2), (72, 2), 2]),
        (lambda: partial(cut_patches, size=5, stride=2), [(5, 4, 2, 2)]),
        (lambda: relu, [(4, 3)]),
        (lambda: batch_norm, [(5, 3)]),
        (lambda: Unflatten((3, 2, 4)), [(2, 24)]),
        (lambda: flatten, [(4, 3, 2, 2)]),
    ],
)
def test_each_derivative_matches_finite_differences(backend, make, shapes):
    arrays = normal(*shapes)
    x, *parameters = map(backend.array, arrays)
    result = make(*parameters)(x)
    d_y = np.random.default_rng(1).normal(size=result.output.shape)
    gradients = [result.to_input(backend.array(d_y)), *result.to_parameters(backend.array(d_y))]
    assert len(gradients) == len(arrays)
    for i, gradient in enumerate(gradients):

        def loss(nudged, i=i):
            x, *parameters = [*arrays[:i], nudged, *arrays[i + 1 :]]
            return np.sum(make(*parameters)(x).output * d_y)

        assert_allclose(backend.host(gradient), finite_difference(loss, arrays[i]), atol=1e-7)


def test_the_whole_gradient_in_several_blocks(backend, small_blocks):
    views, *parameters = normal((8, 12), (9, 2), 2, (18, 2), 2, (8, 3), 3, (3, 2), 2)

    def networks(p):
        convolutions = [Convolution(*p[0:2], 3, 2), relu, Convolution(*p[2:4], 3, 1)]
        encoder = Network([Unflatten((4, 3, 1)), *convolutions, flatten], 8, 600)
        return encoder, Network([Dense(*p[4:6]), batch_norm, relu, Dense(*p[6:8])], 2, 150)

    encoder, head = networks([backend.array(p) for p in parameters])
    assert len(encoder.blocks(backend.array(views))) >= 3
    positives = backend.array(np.roll(np.arange(8), 4))
    value, gradients = simclr_gradients(encoder, head, backend.array(views), positives, 0.5)
    assert len(gradients) == len(parameters)
    for i, gradient in enumerate(gradients):

        def loss(nudged, i=i):
            encoder, head = networks([*parameters[:i], nudged, *parameters[i + 1 :]])
            return nt_xent(head(encoder(views)))[0]

        assert float(value) == pytest.approx(loss(parameters[i]))
        assert_allclose(backend.host(gradient), finite_difference(loss, parameters[i]), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "n_outputs"),
    [((28, 28), 1024), ((8, 8), 1024), ((32, 20, 3), 768), ((70, 70), 576), ((1, 1), 64)],
)
def test_the_convolutional_encoder_fits_any_image(backend, shape, n_outputs):
    X = backend.array(np.ones((2, np.prod(shape))), np.float32)
    features = backend.host(conv_encoder(shape, 0, like=X)(X))
    assert features.shape == (2, n_outputs)
    assert features.dtype == np.float32


def test_a_frozen_head_treats_each_row_alone(backend):
    batch = backend.array(normal((20, 5))[0])
    head = projection_head(5, 0, like=batch)
    frozen = freeze_batch_norm(head, batch)
    assert_allclose(backend.host(frozen(batch[:1])), backend.host(head(batch))[:1], atol=1e-10)
