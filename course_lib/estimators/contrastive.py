"""SimCLR as a scikit-learn transformer."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from course_lib.contrastive.augmentations import (
    IMAGE_AUGMENTATIONS,
    ROW_AUGMENTATIONS,
    as_augmentations,
    image_views,
    row_views,
)
from course_lib.contrastive.losses import unit_rows
from course_lib.contrastive.networks import (
    as_image_shape,
    conv_encoder,
    freeze_batch_norm,
    mlp_encoder,
    projection_head,
)
from course_lib.contrastive.training import train_simclr
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.distances import column_means
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, as_generator, check_choice, check_count
from course_lib.estimators.base import Transformer

DEFAULT_STEPS = 1000
DEFAULT_EPOCHS = 30
DEFAULT_LEARNING_RATES = {"conv": 0.008, "mlp": 0.002}
# Tables of 4, 9 or 16 columns are common, and images that small are not.
SMALLEST_INFERRED_SIDE = 8
ROWS_FOR_STATISTICS = 1024


class SimCLR(Transformer):
    """Features learnt with no labels, by making two random views of an example agree.

    Rows that are flattened images are cropped, flipped and jittered (see `augment_images`), after
    the range of the training pixels is mapped to [0, 1]. Any other rows are a table: its columns
    are standardised, and a view masks some entries and adds noise (see `augment_rows`). That says
    little about what is similar, so on a table expect features about as good as the columns.

    Training is in float32. Features come in the precision of the rows that they describe.

    Parameters
    ----------
    n_steps : int, optional
        Steps of Adam. By default 1,000, or 30 passes over the data if that is fewer. With 0, the
        encoder keeps the random weights from which the same seed would start.
    image_shape : "auto", None, (height, width) or (height, width, channels)
        ``"auto"`` takes rows of 64, 81, 100, ... numbers for square grey images, and other rows
        for a table. None says that they are a table, whatever their width.
    encoder : {"auto", "conv", "mlp"}
        By default `conv_encoder` for images and `mlp_encoder` for a table.
    augmentations : sequence of str, optional
        Some of ``"crop"``, ``"flip"`` and ``"jitter"`` for images, or of ``"mask"`` and
        ``"noise"`` for a table. All of them by default, and none with ``()``.
    batch_size : int
        Examples in a step. Each gives two views.
    tau : float
        The temperature of `nt_xent`.
    learning_rate : float, optional
        Adam's largest step. By default 0.008 for convolutions, and 0.002 for the MLP.
    random_state : int or generator, optional

    Attributes
    ----------
    encoder_, head_ : Network
        They take rows scaled to ``(X - offset_) / scale_``.
    offset_, scale_ : arrays of shape () for images, or (n_features,) for a table
    image_shape_ : (height, width, channels), or None for a table
    augmentations_ : tuple of str
    loss_curve_ : host array with the loss of each step
    """

    def __init__(
        self,
        n_steps: int | None = None,
        *,
        image_shape: str | Sequence[int] | None = "auto",
        encoder: str = "auto",
        augmentations: Sequence[str] | None = None,
        batch_size: int = 256,
        tau: float = 0.2,
        learning_rate: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_steps = n_steps
        self.image_shape = image_shape
        self.encoder = encoder
        self.augmentations = augmentations
        self.batch_size = batch_size
        self.tau = tau
        self.learning_rate = learning_rate
        self.random_state = random_state

    @own_threads()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the rows of `X`. `y` is ignored."""
        X = self._training_points(X, min_rows=2)
        rng, shape = as_generator(self.random_state), self._image_shape(X.shape[1])
        choices = IMAGE_AUGMENTATIONS if shape else ROW_AUGMENTATIONS
        names = as_augmentations(
            choices if self.augmentations is None else self.augmentations, choices
        )
        offset, scale = _pixel_range(X) if shape else _column_spread(X)

        def make_views(rows: Array, rng: np.random.Generator) -> Array:
            rows = ((rows - offset) / scale).astype(np.float32, copy=False)
            if shape is None:
                return row_views(rows, names, rng)
            return image_views(rows.reshape(-1, *shape), names, rng).reshape(rows.shape)

        kind = self._encoder_kind(shape)
        if shape and kind == "conv":
            encoder = conv_encoder(shape, rng, like=X)
        else:
            encoder = mlp_encoder(X.shape[1], rng, like=X)
        rate = DEFAULT_LEARNING_RATES[kind] if self.learning_rate is None else self.learning_rate
        head = projection_head(encoder.n_outputs, rng, like=X)
        self.loss_curve_ = train_simclr(
            encoder,
            head,
            X,
            make_views,
            self._n_steps(len(X)),
            batch_size=self.batch_size,
            tau=self.tau,
            learning_rate=rate,
            random_state=rng,
        )
        sample = X[to_backend(rng.permutation(len(X))[:ROWS_FOR_STATISTICS], X)]
        self.encoder_ = encoder
        self.head_ = freeze_batch_norm(head, encoder(make_views(sample, rng)))
        self.offset_, self.scale_ = offset, scale
        self.image_shape_, self.augmentations_ = shape, names
        return self

    def transform(self, X: Any) -> Array:
        """The encoder's features: 1,024 for a 28 x 28 image, or 256 from the MLP."""
        return self._encode(X)

    def project(self, X: Any) -> Array:
        """The unit vectors that the loss compares, of shape (n, 64). `transform` keeps more."""
        features = self._encode(X)
        return unit_rows(self.head_(features))[0]

    def _encode(self, X: Any) -> Array:
        X = self._new_points(X, "offset_")
        scaled = X - self.offset_
        scaled /= self.scale_
        return self.encoder_(scaled.astype(X.dtype, copy=False))

    @property
    def _n_features_out(self) -> int:
        return self.encoder_.n_outputs

    def _image_shape(self, n_features: int) -> tuple[int, int, int] | None:
        if self.image_shape is None:
            return None
        if isinstance(self.image_shape, str) and self.image_shape == "auto":
            side = math.isqrt(n_features)
            is_image = side**2 == n_features and side >= SMALLEST_INFERRED_SIDE
            return (side, side, 1) if is_image else None
        shape = as_image_shape(self.image_shape)
        if math.prod(shape) != n_features:
            raise ValueError(
                f"image_shape={self.image_shape} has {math.prod(shape)} values, "
                f"but each row of X has {n_features}."
            )
        return shape

    def _encoder_kind(self, shape: tuple[int, ...] | None) -> str:
        kind = check_choice(self.encoder, "encoder", ("auto", "conv", "mlp"))
        if kind == "conv" and shape is None:
            raise ValueError("encoder='conv' needs images: say how rows unfold, with image_shape.")
        return "conv" if shape and kind != "mlp" else "mlp"

    def _n_steps(self, n: int) -> int:
        if self.n_steps is not None:
            return self.n_steps
        steps_per_epoch = max(n // check_count(self.batch_size, "batch_size", 2), 1)
        return min(DEFAULT_STEPS, DEFAULT_EPOCHS * steps_per_epoch)


def _pixel_range(X: Array) -> tuple[Array, Array]:
    low = X.min()
    span = X.max() - low
    return low, span + (span == 0)


def _column_spread(X: Array) -> tuple[Array, Array]:
    # Measured from the first row, a constant column is exactly zero, with no rounding to magnify.
    shifted = X - X[0]
    means = column_means(shifted)
    shifted -= means
    shifted *= shifted
    deviations = namespace(X).sqrt(column_means(shifted))
    return X[0] + means, deviations + (deviations == 0)
