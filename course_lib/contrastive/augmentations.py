"""Random changes that keep what an example shows. They tell SimCLR what "similar" means.

Each is a plain function of a batch and a few uniform numbers for each item. Those numbers are
drawn on the host, a row for each item, and the pixels never leave their device. A number is drawn
even for an augmentation that is switched off, so an ablation changes one thing only.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import even_blocks, for_each_block
from course_lib.core.validation import Seed, as_floats, as_generator, as_points, check_choice

IMAGE_AUGMENTATIONS = ("crop", "flip", "jitter")
ROW_AUGMENTATIONS = ("mask", "noise")

# As shares of the image's side.
SMALLEST_CROP = 0.8
CROP_OVERHANG = 0.04
# The crop's height is multiplied, and its width divided, by a factor between this and 1 / this.
MOST_STRETCH = 1.1
LARGEST_GAMMA = 2.0
MOST_GAIN = 0.5
MASKED_SHARE = 0.2
NOISE_DEVIATION = 0.2


def augment_images(
    images: Any, augmentations: Sequence[str] = IMAGE_AUGMENTATIONS, random_state: Seed = None
) -> Array:
    """One random view of each image.

    Parameters
    ----------
    images : array of shape (n, height, width) or (n, height, width, channels)
        With values from 0 to 1.
    augmentations : sequence of str
        Any of these, always applied in this order:

        - ``"crop"``: enlarge a window with 80% to 100% of the side, stretched by up to 10%.
        - ``"flip"``: mirror half of the images, left to right.
        - ``"jitter"``: raise each channel to a power from 1/2 to 2, multiply it by 0.5 to 1.5,
          and cap it at 1.
    random_state : int or generator, optional

    Returns
    -------
    array shaped like `images`, with values from 0 to 1
    """
    images = as_floats(images, "images")
    if images.ndim not in (3, 4) or images.size == 0:
        raise ValueError(
            "images must have shape (n, height, width) or (n, height, width, channels), "
            f"none of them 0, but has shape {images.shape}."
        )
    if (low := float(images.min())) < 0 or float(images.max()) > 1:
        raise ValueError(
            f"images must have values from 0 to 1, not from {low:g} to {float(images.max()):g}. "
            "Rescale them first."
        )
    names = as_augmentations(augmentations, IMAGE_AUGMENTATIONS)
    with_channels = images.reshape(*images.shape[:3], -1)
    return image_views(with_channels, names, as_generator(random_state)).reshape(images.shape)


def augment_rows(
    X: Any, augmentations: Sequence[str] = ROW_AUGMENTATIONS, random_state: Seed = None
) -> Array:
    """One random view of each row of a table, whose columns have mean 0 and variance 1.

    Parameters
    ----------
    X : array of shape (n, d)
    augmentations : sequence of str
        Any of these, always applied in this order:

        - ``"mask"``: set each entry to 0, its column's mean, with probability 0.2.
        - ``"noise"``: add uniform noise with a standard deviation of 0.2.
    random_state : int or generator, optional
    """
    names = as_augmentations(augmentations, ROW_AUGMENTATIONS)
    return row_views(as_points(X), names, as_generator(random_state))


def as_augmentations(names: Any, choices: tuple[str, ...]) -> tuple[str, ...]:
    """`names`, which may be a single name, as a tuple of some of `choices`."""
    names = names if isinstance(names, tuple | list | set) else [names]
    chosen = {check_choice(name, "Each of augmentations", choices) for name in names}
    return tuple(name for name in choices if name in chosen)


def image_views(images: Array, names: Sequence[str], rng: np.random.Generator) -> Array:
    """`augment_images` for the training loop: always with channels, and not validated."""
    n, height, width, channels = images.shape
    draws = to_backend(rng.uniform(-1, 1, (n, 5 + 2 * channels)), images, images.dtype)
    views = namespace(images).empty_like(images)

    def fill(rows: slice) -> None:
        # With the channels first, each channel is a matrix.
        planes, u = images[rows].transpose(0, 3, 1, 2), draws[rows]
        if "crop" in names or "flip" in names:
            planes = _crop_and_flip(planes, names, *u[:, :5].T)
        if "jitter" in names:
            gamma, gain = u[:, 5 : 5 + channels, None, None], u[:, 5 + channels :, None, None]
            planes = planes ** (LARGEST_GAMMA**gamma) * (1 + MOST_GAIN * gain)
        # Rounding in the crop can pass 1 too.
        planes.clip(0, 1, out=views[rows].transpose(0, 3, 1, 2))

    for_each_block(fill, even_blocks(n, 2 * max(height, width) ** 2 * channels, images), images)
    return views


def row_views(X: Array, names: Sequence[str], rng: np.random.Generator) -> Array:
    """`augment_rows` for the training loop, not validated."""
    draws = to_backend(rng.random((len(X), 2, X.shape[1]), dtype=np.float32), X, X.dtype)
    views = X * (draws[:, 0] >= MASKED_SHARE) if "mask" in names else X.copy()
    if "noise" in names:
        views += NOISE_DEVIATION * math.sqrt(12) * (draws[:, 1] - 0.5)
    return views


def _crop_and_flip(
    planes: Array,
    names: Sequence[str],
    zoom: Array,
    stretch: Array,
    down: Array,
    across: Array,
    coin: Array,
) -> Array:
    """Bilinear resampling acts on rows and on columns separately: it is two matrix products."""
    xp = namespace(planes)
    if "crop" in names:
        side = SMALLEST_CROP + (1 - SMALLEST_CROP) * (zoom + 1) / 2
        ratio = xp.exp(math.log(MOST_STRETCH) * stretch)
        height, width = side * ratio, side / ratio
    else:
        height = width = xp.ones_like(zoom)
        down = across = xp.zeros_like(zoom)
    if "flip" in names:
        width = xp.copysign(width, coin)
    rows = _resampler(planes.shape[2], height, down)
    return rows.swapaxes(2, 3) @ planes @ _resampler(planes.shape[3], width, across)


def _resampler(length: int, share: Array, place: Array) -> Array:
    """For each image, the matrix that stretches `share` of a line of pixels to its full length.

    The shape is (n, 1, old pixels, new pixels). A negative `share` reads the line backwards.
    `place` slides the window from one end (-1) to the other (1). Past the end, the last pixel
    is repeated, which suits a background of any colour.
    """
    xp = namespace(share)
    pixels, middle = xp.arange(length, dtype=share.dtype), (length - 1) / 2
    centers = middle + place * length * (abs(1 - abs(share)) / 2 + CROP_OVERHANG)
    sources = (centers[:, None] + share[:, None] * (pixels - middle)).clip(0, length - 1)
    # A new pixel mixes the two old ones beside its source, the nearer counting for more. The old
    # pixels come first in memory, so that NumPy's inner loop is long.
    weights = sources - pixels[:, None, None]
    xp.subtract(1, xp.abs(weights, out=weights), out=weights)
    return weights.clip(0, 1, out=weights).swapaxes(0, 1)[:, None]
