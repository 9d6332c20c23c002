"""The one optimiser of SNE, symmetric SNE and t-SNE, and the map that it starts from."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import column_means
from course_lib.core.progress import progress
from course_lib.core.validation import (
    Seed,
    as_generator,
    as_points,
    check_choice,
    check_count,
    check_number,
)
from course_lib.embedding.forces import Forces, forces_for
from course_lib.embedding.grid import WIDEST_FINE_MAP
from course_lib.embedding.losses import as_problem
from course_lib.embedding.repulsion import map_width
from course_lib.reduction import principal_components

START_SPREAD = 1e-2
START_JITTER = 1e-3

# By default, a map takes as many steps within this range as that many moves of a point pay for.
DEFAULT_STEPS, DEFAULT_MOVES = (250, 500), 150_000
EXAGGERATION = 12.0
# The exaggeration is held for this many steps, and then fades over as many more.
EXAGGERATED_STEPS = 60
MOMENTUM = 0.9
GAIN_RISE, GAIN_FALL, MIN_GAIN = 0.2, 0.8, 0.01
# A rough gradient often changes sign by chance, so there one change says little.
ROUGH_GAIN_FALL = 0.98
MAX_MOVE = 2.0
# The whole map grows or shrinks by at most 1.5% a step.
STRETCH_RATE, MAX_STRETCH = 0.1, 0.015
COOLING_SHARE = 0.1
STEPS_PER_CENTERING = 10


class Embedding(NamedTuple):
    """A finished map (n, d), its loss, and the maps (s, n, d) at the steps that were asked for."""

    points: Array
    kl: float
    snapshots: Array


def initial_map(
    X: Any, n_components: int = 2, init: str = "pca", random_state: Seed = None
) -> Array:
    """A small map to start from: so small that at first all pairs look alike to the kernel.

    Parameters
    ----------
    X : array of shape (n, d)
    n_components : int
    init : {"pca", "random"}
        The top principal components, which lay out the large scale, or Gaussian noise.
    random_state : int, optional
        The principal components get a trace of noise too. Without it, points that start on one
        line or at one place could never leave it.

    Returns
    -------
    array of shape (n, n_components), whose first column has a standard deviation near 0.01
    """
    X = as_points(X, min_rows=2)
    shape = (len(X), check_count(n_components, "n_components"))
    noise = to_backend(as_generator(random_state).standard_normal(shape), X, X.dtype)
    if check_choice(init, "init", ("pca", "random")) == "random":
        return START_SPREAD * noise
    k = min(n_components, *X.shape)
    components, variances, mean = principal_components(X, k)
    spread = float(variances[0]) ** 0.5 or 1.0
    Z = START_JITTER * noise
    for rows in row_blocks(len(X), X.shape[1], X):
        Z[rows, :k] += (X[rows] - mean) @ components.T / spread
    return START_SPREAD * Z


def embed(
    P: Any,
    start: Any,
    variant: str = "tsne",
    *,
    max_iter: int | None = None,
    early_exaggeration: float = EXAGGERATION,
    snapshot_steps: Iterable[int] = (),
) -> Embedding:
    """Move the points of `start` down the gradient of KL(P || Q). Nothing in it is random.

    The method is gradient descent with momentum, a gain for each coordinate and a step on the scale
    of the whole map, the same for every variant. Above 500 points, t-SNE with a sparse P takes O(n)
    memory, and chooses between exact and grid forces at each step. From 1,000 points it takes its
    middle steps by a rougher, cheaper gradient. The rest take O(n^2) time and memory a step.

    Parameters
    ----------
    P : dense or sparse array of shape (n, n)
        Conditional affinities for ``"sne"``, and joint ones otherwise.
    start : array of shape (n, d)
        See `initial_map`. A start over 535 units wide is shrunk to that width.
    variant : {"tsne", "symmetric_sne", "sne"}
    max_iter : int, optional
        The number of steps: by default 250, rising to 500 for small maps, where they are cheap.
        The last tenth of them grow shorter, to let the map come to rest.
    early_exaggeration : float
        Multiplies P at first, so that clusters form while they can still pass through each other.
        It is held for 60 steps and fades to 1 over 60 more, or sooner in a short run. 1 turns it
        off.
    snapshot_steps : iterable of int
        Keep the map as it is after each of these numbers of steps. Step 0 is the start.

    Returns
    -------
    points : array of shape (n, d), centred, with the dtype of `start`
    kl : float
        Its loss. Where the grid was used it is good to about 0.001, and `kl_divergence` is exact.
    snapshots : array of shape (len(snapshot_steps), n, d)
    """
    P, start = as_problem(P, start, variant, "start")
    schedule = check_schedule(len(start), max_iter, early_exaggeration, snapshot_steps)
    max_iter, exaggeration, wanted = schedule
    forces = forces_for(P, start, variant)
    shrink = WIDEST_FINE_MAP / max(map_width(start), WIDEST_FINE_MAP)
    Z = (shrink * (start - column_means(start))).astype(forces.dtype)

    snapshots = namespace(Z).empty((len(wanted), *Z.shape), dtype=start.dtype)
    path = _descend(forces, Z, max_iter, exaggeration)
    for step, Z in enumerate(progress(path, "Embedding", total=max_iter + 1)):
        for slot in (slot for slot, when in enumerate(wanted) if when == step):
            snapshots[slot] = Z
    return Embedding(Z.astype(start.dtype), forces.loss(Z), snapshots)


def check_schedule(
    n: int, max_iter: Any, early_exaggeration: Any, snapshot_steps: Any
) -> tuple[int, float, list[int]]:
    """These three arguments of `embed`, checked, for a map of n points."""
    if max_iter is None:
        fewest, most = DEFAULT_STEPS
        max_iter = min(max(DEFAULT_MOVES // n, fewest), most)
    max_iter = check_count(max_iter, "max_iter")
    exaggeration = check_number(early_exaggeration, "early_exaggeration", low=1, closed=True)
    if not isinstance(snapshot_steps, Iterable):
        raise ValueError(f"snapshot_steps must list step numbers, not be {snapshot_steps!r}.")
    steps = [check_count(s, "Each snapshot step", 0, max_iter, "max_iter") for s in snapshot_steps]
    return max_iter, exaggeration, steps


def _exaggerations(first: float, n_steps: int) -> list[float]:
    """What multiplies P at each step: `first` for a while, then less and less, and then 1.

    Multiplying the pull is dividing the push, and we let the push return in equal increments.
    Released all at once, it would burst the clusters and strand points on the wrong side.
    """
    held = min(EXAGGERATED_STEPS, n_steps / 4)
    push = np.interp(range(n_steps), [held, 2 * held], [1 / first, 1])
    return (1 / push).tolist()


def _descend(forces: Forces, Z: Array, n_steps: int, early_exaggeration: float) -> Iterator[Array]:
    """Yield the start, and the map after each step."""
    xp = namespace(Z)
    # The springs that hold point i have a total stiffness of at most 4 sum_j p_ij, under either
    # kernel. A step of the gradient over that stiffness does not overshoot, whatever n is.
    stiffness = 4 * xp.maximum(forces.masses, forces.masses.mean() / 2)
    reach = (xp.ones_like(Z) / stiffness[:, None]).astype(Z.dtype)
    total_mass = float(forces.masses.sum())
    velocity, gains = xp.zeros_like(Z), xp.ones_like(Z)
    schedule = _exaggerations(early_exaggeration, n_steps)
    yield Z
    for step, exaggeration in enumerate(schedule):
        cooling = min(1.0, (n_steps - step) / (COOLING_SHARE * n_steps))
        # Most steps only let the map spread. The first and the last decide its shape.
        held = exaggeration == schedule[0] > 1
        rough = forces.offers_rough and not held and cooling == 1
        gradient = forces.gradient(Z, exaggeration, rough)
        # A coordinate that is still going downhill speeds up, and one that overshot slows down.
        fall = ROUGH_GAIN_FALL if rough and exaggeration == 1 else GAIN_FALL
        gains = xp.where(velocity * gradient < 0, gains + GAIN_RISE, gains * fall)
        gains = xp.maximum(gains, MIN_GAIN)
        rate = cooling / exaggeration
        velocity = MOMENTUM * velocity - rate * gains * reach * gradient
        velocity = xp.clip(velocity, -MAX_MOVE, MAX_MOVE)
        Z = Z * (1 + _stretch(Z, gradient, rate / total_mass)) + velocity
        # Exaggeration can shrink a map so far that, away from the origin, rounding would erase it.
        if step % STEPS_PER_CENTERING == 0 or step == n_steps - 1:
            Z -= column_means(Z)
        yield Z


def _stretch(Z: Array, gradient: Array, rate: float) -> Array:
    """A step of descent on the scale of the whole map: the share by which it should grow.

    A large map has far to grow, and that is slow if each point can move only as its neighbours
    make room. By the chain rule, the loss of s Z has slope sum_i z_i . g_i at s = 1.
    """
    xp = namespace(Z)
    # Growth stops short of a width that the grid could not resolve. A wide map may still shrink.
    limit = MAX_STRETCH * xp.maximum(1 - xp.abs(Z).max() / (WIDEST_FINE_MAP / 2), 0)
    share = -STRETCH_RATE * rate * (Z * gradient).sum()
    return xp.minimum(xp.maximum(share, -MAX_STRETCH), limit).astype(Z.dtype)
