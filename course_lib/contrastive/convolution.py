r"""The convolutional layer, and the two layers that turn rows into its images and back.

With a kernel of matrices :math:`K_{ij}`, a stride s and zeros beyond the border, the channels
of the output pixel (r, c) are

.. math:: y_{rc} = b + \sum_{ij} K_{ij}^\top\, x_{sr+i,\,sc+j},

where i and j count from the middle of the kernel. Each (i, j) is called a *tap*.

Images here have the shape (height, width, channels, n). With the batch last, one pixel of all n
images is a contiguous matrix, which can be multiplied where it lies.
"""

import math
from dataclasses import dataclass
from itertools import product

from course_lib.contrastive.layers import Dense, Pass
from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.distances import row_dots
from course_lib.core.replay import matmul

# With fewer input channels, the product of one tap is too thin to run at speed.
CHANNELS_FOR_TAPS = 8


@dataclass(eq=False, repr=False)
class Convolution(Dense):
    """One dense layer, applied to each square patch of some images.

    A patch is `size` pixels wide, an odd number, and is centred on every `stride`-th pixel.
    `weights` stacks the taps' matrices, and has shape (size * size * channels, output channels).
    """

    size: int
    stride: int

    def __call__(self, x: Array) -> Pass:
        # A CPU's time goes on copying patches, and a GPU's on the number of calls.
        at_once = on_gpu(x) or x.shape[2] < CHANNELS_FOR_TAPS
        y, to_input, to_weights = self._all_taps_at_once(x) if at_once else self._tap_by_tap(x)
        y += self.bias[:, None]

        def to_parameters(d_y: Array) -> list[Array]:
            over_images = row_dots(d_y, namespace(d_y).ones(d_y.shape[3], dtype=d_y.dtype))
            return [*to_weights(d_y), over_images.sum(axis=(0, 1))]

        return Pass(y, to_input, to_parameters)

    def _all_taps_at_once(self, x: Array) -> Pass:
        """Stack each patch into one tall pixel, and the sum over the taps is a single product."""
        patches, from_patches, _ = cut_patches(x, self.size, self.stride)
        return Pass(
            times_each(self.weights.T, patches),
            lambda d_y: from_patches(times_each(self.weights, d_y)),
            lambda d_y: [_weight_gradient(patches, d_y.swapaxes(2, 3))],
        )

    def _tap_by_tap(self, x: Array) -> Pass:
        """The formula as it stands. It copies no pixel, and never multiplies the border's zeros."""
        xp, kernel = namespace(x), self.weights.reshape(self.size**2, x.shape[2], -1)
        rows, columns = (_overlaps(length, self.size, self.stride) for length in x.shape[:2])
        taps = [
            (K, (y_rows, y_columns), (x_rows, x_columns))
            for K, ((y_rows, x_rows), (y_columns, x_columns)) in zip(
                kernel, product(rows, columns), strict=True
            )
        ]
        # The middle tap never leaves the image, so it reaches all of y and can start the sum.
        middle = len(taps) // 2
        y = kernel[middle].T @ x[:: self.stride, :: self.stride]
        for K, writes, reads in taps[:middle] + taps[middle + 1 :]:
            y[writes] += K.T @ x[reads]

        def to_input(d_y: Array) -> Array:
            d_x = xp.zeros(x.shape, dtype=d_y.dtype)
            for K, writes, reads in taps:
                d_x[reads] += K @ d_y[writes]
            return d_x

        def to_weights(d_y: Array) -> list[Array]:
            # Transposed once here, or else each product would do it again.
            d_y = d_y.swapaxes(2, 3).copy()
            parts = [_weight_gradient(x[reads], d_y[writes]) for _, writes, reads in taps]
            return [xp.concatenate(parts)]

        return Pass(y, to_input, to_weights)


def times_each(A: Array, images: Array) -> Array:
    """``A @ images``: each pixel's matrix is multiplied by `A`.

    NumPy is fastest with each matrix where it lies, and a GPU with one wide product.
    """
    if not on_gpu(images):
        return A @ images
    height, width, _, n = images.shape
    return matmul(A, _side_by_side(images)).reshape(-1, height, width, n).transpose(1, 2, 0, 3)


def _weight_gradient(x: Array, d_y_transposed: Array) -> Array:
    """Every pixel used the same weights, so their gradient is the sum of the pixels' gradients."""
    if on_gpu(x):
        return matmul(_side_by_side(x), _side_by_side(d_y_transposed.swapaxes(2, 3)).T)
    return (x @ d_y_transposed).sum(axis=(0, 1))


def _side_by_side(images: Array) -> Array:
    """The matrices of all the pixels as one, with a row for each channel."""
    return images.transpose(2, 0, 1, 3).reshape(images.shape[2], -1)


def _overlaps(length: int, size: int, stride: int) -> list[tuple[slice, slice]]:
    """For each tap along one side, the outputs that read inside the image, and what they read."""
    n_outputs, overlaps = math.ceil(length / stride), []
    for offset in range(-(size // 2), size // 2 + 1):
        # Output r reads input stride * r + offset, which must lie in range(length).
        start = max(math.ceil(-offset / stride), 0)
        stop = max(min(math.ceil((length - offset) / stride), n_outputs), start)
        inputs = slice(stride * start + offset, stride * stop + offset, stride)
        overlaps.append((slice(start, stop), inputs))
    return overlaps


def cut_patches(x: Array, size: int, stride: int) -> Pass:
    """Images with a pixel for each patch of `x`, whose size * size * c channels list that patch."""
    xp, margin = namespace(x), size // 2
    height, width, channels, n = x.shape
    padded_shape = (height + 2 * margin, width + 2 * margin, channels, n)
    inside = (slice(margin, margin + height), slice(margin, margin + width))
    padded = xp.zeros(padded_shape, dtype=x.dtype)
    padded[inside] = x
    windows = _windows(padded, size, stride)
    shape = windows.shape

    def to_input(d_y: Array) -> Array:
        d_padded = xp.zeros(padded_shape, dtype=d_y.dtype)
        d_windows, d_y = _windows(d_padded, size, stride), d_y.reshape(shape)
        # A pixel was copied into several patches, so its gradient is the sum of theirs. Within a
        # square of stride x stride taps no pixel appears twice, so those can be added at once.
        for i, j in product(range(0, size, stride), repeat=2):
            square = d_windows[:, :, i : i + stride, j : j + stride]
            square += d_y[:, :, i : i + stride, j : j + stride]
        return d_padded[inside]

    # With the new channels first in memory, `_side_by_side` need not copy them again.
    patches = windows.transpose(2, 3, 4, 0, 1, 5).reshape(-1, *shape[:2], n)
    return Pass(patches.transpose(1, 2, 0, 3), to_input)


def _windows(images: Array, size: int, stride: int) -> Array:
    """A view of shape (patch rows, patch columns, size, size, c, n), which copies nothing."""
    height, width, channels, n = images.shape
    row, column, channel, image = images.strides
    return namespace(images).lib.stride_tricks.as_strided(
        images,
        ((height - size) // stride + 1, (width - size) // stride + 1, size, size, channels, n),
        (stride * row, stride * column, row, column, channel, image),
    )


@dataclass
class Unflatten:
    """Turn rows that list images of this (height, width, c) into the input of a `Convolution`."""

    shape: tuple[int, ...]

    def __call__(self, x: Array) -> Pass:
        return Pass(_as_images(x, self.shape), _as_rows)


def flatten(x: Array) -> Pass:
    """Undo `Unflatten`."""
    return Pass(_as_rows(x), lambda d_y: _as_images(d_y, x.shape[:3]))


def _as_images(rows: Array, shape: tuple[int, ...]) -> Array:
    return namespace(rows).ascontiguousarray(rows.T).reshape(*shape, len(rows))


def _as_rows(images: Array) -> Array:
    return images.reshape(-1, images.shape[3]).T
