"""SimCLR's training loop: two views of each example, NT-Xent between them, a step of Adam."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import accumulate, islice
from operator import add
from typing import Any

import numpy as np

from course_lib.contrastive.layers import batch_norm
from course_lib.contrastive.losses import nt_xent_by_row, other_views
from course_lib.contrastive.networks import Network
from course_lib.core.adam import Adam
from course_lib.core.backend import Array, namespace, on_gpu, to_backend, to_host
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.progress import progress
from course_lib.core.replay import Recording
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
# A GPU waits for Python only while a step's largest array has fewer entries than this.
REPLAY_BELOW = 2**25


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
    learn = _training_step(encoder, head, to_backend(other_views(2 * batch_size), X), tau)
    batches = _batches_of_views(X, make_views, n_steps, batch_size, as_generator(random_state))
    shares = [min((s + 1) / (WARM_UP_SHARE * n_steps), 1 - s / n_steps) for s in range(n_steps)]
    rates, losses = learning_rate * to_backend(shares, X, np.float32), xp.empty(n_steps)
    for step, views in enumerate(progress(batches, "Training SimCLR", total=n_steps)):
        if step == 1 and _is_worth_recording(encoder, head, views):
            learn = Recording(learn, views, rates[step])
        losses[step] = learn(views, rates[step])
    if not all(bool(xp.isfinite(p).all()) for p in encoder.parameters + head.parameters):
        raise FloatingPointError("Training diverged. Raise tau, or lower learning_rate.")
    return to_host(losses)


def _training_step(
    encoder: Network, head: Network, positives: Array, tau: float
) -> Callable[..., Array]:
    """The function that takes a step of Adam on some views, and returns their loss before it.

    The parameters move into one vector, so Adam makes a dozen calls, not a dozen for each array.
    """
    layers = encoder.weighted_layers + head.weighted_layers
    pool, parts = _pooled(encoder.parameters + head.parameters)
    for layer, weights, bias in zip(layers, parts[::2], parts[1::2], strict=True):
        layer.weights, layer.bias = weights, bias
    adam = Adam([pool])

    def learn(views: Array, rate: Array) -> Array:
        loss, gradients = simclr_gradients(encoder, head, views, positives, tau)
        adam.step([_pooled(gradients)[0]], rate)
        return loss

    return learn


def _is_worth_recording(encoder: Network, head: Network, views: Array) -> bool:
    """A layer of the caller's own might do something that a recording would miss."""
    homes = (getattr(layer, "__module__", "") for layer in encoder.layers + head.layers)
    is_ours = all(home.startswith("course_lib.") for home in homes)
    largest = len(views) * max(len(views), encoder.numbers_per_row)
    return on_gpu(views) and is_ours and largest < REPLAY_BELOW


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


def _pooled(arrays: list[Array]) -> tuple[Array, list[Array]]:
    """One vector with the entries of all `arrays`, and for each a view of its part.

    CuPy's `concatenate` sends a long list's addresses from the host, which cannot be recorded.
    """
    xp, ends = namespace(arrays[0]), list(accumulate(array.size for array in arrays))
    pool = xp.empty(ends[-1], dtype=np.result_type(*(array.dtype for array in arrays)))
    parts = [pool[end - a.size : end].reshape(a.shape) for a, end in zip(arrays, ends, strict=True)]
    for part, array in zip(parts, arrays, strict=True):
        part[...] = array
    return pool, parts
