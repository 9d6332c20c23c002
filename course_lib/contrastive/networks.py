"""Chains of layers: SimCLR's two encoders, and its projection head.

Every network maps rows to rows. A new one has random weights, drawn on the host.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from course_lib.contrastive.convolution import Convolution, Unflatten, flatten
from course_lib.contrastive.layers import Dense, Pass, batch_norm, batch_statistics, relu
from course_lib.core.backend import Array, namespace, on_gpu, to_backend
from course_lib.core.blocks import even_blocks, for_each_block
from course_lib.core.validation import Seed, as_generator, check_count

PATCH_SIZE = 3
CHANNELS = (16, 32, 64)
# The convolutions halve an image until no side is longer than this.
FINAL_SIDE = 4
MLP_WIDTHS = (512, 256)
HEAD_WIDTHS = (128, 64)

Backward = Callable[[Array], tuple[Array, list[Array]]]


@dataclass(eq=False, repr=False)
class Network:
    """Layers applied in turn.

    Attributes
    ----------
    layers : list of callables
    n_outputs : int
    numbers_per_row : int
        About how many numbers a layer makes from one row. It sets the size of a block.
    """

    layers: list[Callable[[Array], Pass]]
    n_outputs: int
    numbers_per_row: int

    @property
    def weighted_layers(self) -> list[Dense]:
        """The layers that have something to learn."""
        return [layer for layer in self.layers if isinstance(layer, Dense)]

    @property
    def parameters(self) -> list[Array]:
        """The weights and the bias of each layer, first layer first."""
        return [p for layer in self.weighted_layers for p in (layer.weights, layer.bias)]

    def forward(self, x: Array, input_gradient: bool = True) -> tuple[Array, Backward]:
        """The output for the batch `x`, and the function that back-propagates through it.

        That function maps the gradient in the output to ``(d_x, gradients)``, the latter in the
        order of `parameters`. Without `input_gradient`, `d_x` is None and is not paid for.
        """
        tape = []
        for layer in self.layers:
            x, to_input, to_parameters = layer(x)
            tape.append((to_input, to_parameters))

        def backward(d_y: Array) -> tuple[Array, list[Array]]:
            gradients: list[Array] = []
            n_parameters = len(self.parameters)
            for to_input, to_parameters in reversed(tape):
                gradients = to_parameters(d_y) + gradients
                if len(gradients) == n_parameters and not input_gradient:
                    return None, gradients
                d_y = to_input(d_y)
            return d_y, gradients

        return x, backward

    def __call__(self, X: Array) -> Array:
        """The output for any number of rows, in their precision, a block at a time."""
        outputs = namespace(X).empty((len(X), self.n_outputs), dtype=X.dtype)

        def fill(rows: slice) -> None:
            outputs[rows] = self.forward(X[rows])[0]

        # Batch normalisation ties the rows together, so it must see them all at once.
        for_each_block(fill, [slice(None)] if batch_norm in self.layers else self.blocks(X), X)
        return outputs

    def blocks(self, X: Array) -> list[slice]:
        """Blocks of the rows of `X` that suit its device."""
        # A CPU copies few patches, and spends hundreds of calls on a block however small it is.
        return even_blocks(len(X), self.numbers_per_row // (1 if on_gpu(X) else 4), X)

    def __repr__(self) -> str:
        names = [getattr(layer, "__name__", type(layer).__name__) for layer in self.layers]
        n_parameters = sum(parameter.size for parameter in self.parameters)
        return f"<{', '.join(names)}: {n_parameters:,} parameters, {self.n_outputs:,} outputs>"


def conv_encoder(
    image_shape: Sequence[int], random_state: Seed = None, *, like: Array = None
) -> Network:
    """3 x 3 convolutions of 16, 32 and 64 channels, each followed by a ReLU.

    Each halves the image until no side exceeds 4, and images larger than 32 x 32 get as many more
    as that takes. The output is the flattened feature map: 4 * 4 * 64 numbers for a 28 x 28
    image, at 0.55 million multiplications an image.

    Parameters
    ----------
    image_shape : (height, width) or (height, width, channels)
        The network takes rows of that many pixels.
    random_state : int or generator, optional
    like : array, optional
        The weights are float32, and live on the device of this array.
    """
    height, width, channels = as_image_shape(image_shape)
    rng = as_generator(random_state)
    layers: list[Callable[[Array], Pass]] = [Unflatten((height, width, channels))]
    depth = largest = 0
    while depth < len(CHANNELS) or max(height, width) > FINAL_SIDE:
        stride = 2 if max(height, width) > FINAL_SIDE else 1
        patch, channels = PATCH_SIZE**2 * channels, CHANNELS[min(depth, len(CHANNELS) - 1)]
        layers += [Convolution(*_start(patch, channels, rng, like), PATCH_SIZE, stride), relu]
        height, width = math.ceil(height / stride), math.ceil(width / stride)
        depth, largest = depth + 1, max(largest, height * width * max(patch, channels))
    return Network([*layers, flatten], height * width * channels, largest)


def mlp_encoder(n_features: int, random_state: Seed = None, *, like: Array = None) -> Network:
    """Dense layers of 512 and 256 units, each followed by a ReLU. See `conv_encoder`."""
    widths, rng = (check_count(n_features, "n_features"), *MLP_WIDTHS), as_generator(random_state)
    layers: list[Callable[[Array], Pass]] = []
    for n_inputs, n_outputs in pairwise(widths):
        layers += [Dense(*_start(n_inputs, n_outputs, rng, like)), relu]
    return Network(layers, widths[-1], 4 * max(MLP_WIDTHS))


def projection_head(n_features: int, random_state: Seed = None, *, like: Array = None) -> Network:
    """Dense (128 units), batch normalisation, ReLU, dense (64 units). See `conv_encoder`.

    The loss sees the head's output, and asks it to forget whatever the augmentations change.
    That leaves the encoder below free to keep some of it.
    """
    rng, (n_hidden, n_outputs) = as_generator(random_state), HEAD_WIDTHS
    first = Dense(*_start(check_count(n_features, "n_features"), n_hidden, rng, like))
    last = Dense(*_start(n_hidden, n_outputs, rng, like))
    return Network([first, batch_norm, relu, last], n_outputs, n_features)


def freeze_batch_norm(network: Network, batch: Array) -> Network:
    """`network`, normalising always as it would `batch`, so that no row affects another."""
    layers = []
    for layer in network.layers:
        if layer is batch_norm:
            mean, scale = batch_statistics(batch)
            layer = Dense(namespace(batch).diag(scale), -mean * scale)
        layers.append(layer)
        batch = layer(batch).output
    return replace(network, layers=layers)


def as_image_shape(shape: object) -> tuple[int, int, int]:
    """`shape` as (height, width, channels)."""
    if not isinstance(shape, tuple | list) or len(shape) not in (2, 3):
        raise ValueError(
            f"image_shape must be (height, width) or (height, width, channels), not {shape!r}."
        )
    height, width, channels = (check_count(n, "Each entry of image_shape") for n in (*shape, 1)[:3])
    return height, width, channels


def _start(
    n_inputs: int, n_outputs: int, rng: np.random.Generator, like: Array
) -> tuple[Array, Array]:
    """He's start: a ReLU halves the mean square, and a variance of 2 / inputs doubles it."""
    weights = rng.normal(scale=math.sqrt(2 / n_inputs), size=(n_inputs, n_outputs))
    return to_backend(weights, like, np.float32), to_backend(np.zeros(n_outputs), like, np.float32)
