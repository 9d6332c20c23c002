"""SimCLR's training loop: two views of each example, NT-Xent between them, a step of Adam."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from course_lib.contrastive.layers import Dense, batch_norm
from course_lib.contrastive.losses import nt_xent_by_row, other_views
from course_lib.contrastive.networks import Network
from course_lib.core.adam import Adam
from course_lib.core.backend import Array, namespace, to_backend, to_host
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.progress import progress
from course_lib.core.threads import own_threads
from course_lib.core.validation import (
    Seed,
    as_generator,
    as_points,
    check_count,
    check_number,
    require_memory,
    require_same_device,
)

MakeViews = Callable[[Array, np.random.Generator], Array]

WARM_UP_SHARE = 0.05


@own_threads()
def train_simclr(
    encoder: Network,
    head: Network,
    X: Any,
    make_views: MakeViews,
    n_steps: int,
    *,
    batch_size: int = 256,
    tau: float = 0.2,
    learning_rate: float = 0.008,
    random_state: Seed = None,
) -> np.ndarray:
    """Train `encoder` and `head` in place, so that two views of a row pick each other.

    Parameters
    ----------
    encoder, head : Network
        On the device of `X`.
    X : array of shape (n, d)
    make_views : callable
        Maps some rows of `X` and a host generator to one random view of each, as rows.
    n_steps : int
    batch_size : int
        The rows in a step, or all n if there are fewer. Each pass over `X` is shuffled afresh.
    tau : float
        The temperature of `nt_xent`.
    learning_rate : float
        Adam's largest step. It climbs to this over 5% of the steps, then falls to zero.
    random_state : int or generator, optional

    Returns
    -------
    host array of shape (n_steps,)
        The loss of each batch, before its step. Guessing scores ``ln(2 * batch_size - 1)``.
    """
    X = as_points(X, min_rows=2)
    require_same_device(X, encoder.parameters[0], "X")
    n_steps, tau = check_count(n_steps, "n_steps", 0), check_number(tau, "tau")
    batch_size = min(check_count(batch_size, "batch_size", 2), len(X))
    learning_rate = check_number(learning_rate, "learning_rate", 0, 1)
    recorded = (2 * batch_size, max(X.shape[1], 3 * encoder.numbers_per_row))
    require_memory(recorded, encoder.parameters[0], "A batch", "Lower batch_size.")

    xp = namespace(X)
    adam = Adam([_pool_parameters(encoder.weighted_layers + head.weighted_layers)])
    positives = to_backend(other_views(2 * batch_size), X)
    batches = _batches_of_views(X, make_views, n_steps, batch_size, as_generator(random_state))
    losses = xp.empty(n_steps)
    for step in progress(range(n_steps), "Training SimCLR"):
        losses[step], gradients = simclr_gradients(encoder, head, next(batches), positives, tau)
        share = min((step + 1) / (WARM_UP_SHARE * n_steps), 1 - step / n_steps)
        adam.step([xp.concatenate([g.ravel() for g in gradients])], share * learning_rate)
    if not bool(xp.isfinite(adam.parameters[0]).all()):
        raise FloatingPointError("Training diverged. Raise tau, or lower learning_rate.")
    return to_host(losses)


def simclr_gradients(
    encoder: Network, head: Network, views: Array, positives: Array, tau: float
) -> tuple[Array, list[Array]]:
    """NT-Xent of ``head(encoder(views))``, and its gradient in each parameter, the encoder's first.

    Up to batch normalisation, the layers treat each row by itself, so they run on blocks, one to
    a core, and the blocks' gradients add up. The layers from there on need the whole batch.
    """
    layers = encoder.layers + head.layers
    cut = layers.index(batch_norm) if batch_norm in layers else len(layers)
    lower, upper = replace(encoder, layers=layers[:cut]), replace(head, layers=layers[cut:])
    blocks = encoder.blocks(views)
    passes = list(map_blocks(lambda rows: lower.forward(views[rows], False), blocks, views))
    outputs, ways_back = zip(*passes, strict=True)
    Z, back_through_upper = upper.forward(namespace(views).concatenate(outputs))
    losses, d_Z = nt_xent_by_row(Z, positives, tau)
    d_outputs, upper_gradients = back_through_upper(d_Z)
    parts = map_blocks(lambda b: ways_back[b](d_outputs[blocks[b]])[1], range(len(blocks)), views)
    lower_gradients = [reduce(add, gradients) for gradients in zip(*parts, strict=True)]
    return losses.mean(), lower_gradients + upper_gradients


def _batches_of_views(
    X: Array, make_views: MakeViews, n_steps: int, batch_size: int, rng: np.random.Generator
) -> Iterator[Array]:
    """For each step, the first views of a batch stacked on its second views.

    A GPU makes the views of many steps at once. The shuffles and the views have a generator
    each, so that this grouping changes no draw.
    """
    order_rng, view_rng = rng.spawn(2)
    batches = _shuffled_batches(len(X), batch_size, order_rng)
    for steps in row_blocks(n_steps, 16 * batch_size * X.shape[1], X):
        rows = np.tile(list(islice(batches, steps.stop - steps.start)), 2)
        views = make_views(X[to_backend(rows.ravel(), X)], view_rng)
        yield from views.astype(np.float32, copy=False).reshape(*rows.shape, -1)


def _shuffled_batches(n: int, batch_size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """No batch holds a row twice: its second copy would be a negative that is really a positive."""
    while True:
        yield from rng.permutation(n)[: n - n % batch_size].reshape(-1, batch_size)


def _pool_parameters(layers: list[Dense]) -> Array:
    """Move all parameters into one vector, and leave each layer views of its part.

    Adam then makes a dozen calls a step, and not a dozen for each array.
    """
    parameters = [p.ravel() for layer in layers for p in (layer.weights, layer.bias)]
    rest = pool = namespace(parameters[0]).concatenate(parameters)
    for layer in layers:
        middle, end = layer.weights.size, layer.weights.size + layer.bias.size
        layer.weights, layer.bias = rest[:middle].reshape(layer.weights.shape), rest[middle:end]
        rest = rest[end:]
    return pool
