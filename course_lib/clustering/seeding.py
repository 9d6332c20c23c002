"""k-means++: first centres that are spread out, but not drawn to every outlier."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from course_lib.clustering.scores import Points, measured, product_in_strips
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import pair_squared_distances
from course_lib.core.progress import progress
from course_lib.core.validation import Seed, as_generator, as_points, check_count

# A distance within this many roundings of zero is measured again, by subtraction.
SUSPECT_ROUNDINGS = 1000


class Seeds(NamedTuple):
    """The first centres, and the rows of X that they are."""

    centers: Array
    indices: Array


def kmeans_plus_plus(X: Any, k: int, *, greedy: bool = False, random_state: Seed = None) -> Seeds:
    r"""Draw k of the points: the first uniformly, and each later one with chance ∝ D(x)².

    D(x) is the distance from x to the nearest centre so far. The expected cost of the plain
    method is at most :math:`8(\ln k + 2)` times the best (Arthur and Vassilvitskii, 2007). It
    takes O(n k d) time.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
    greedy : bool
        Draw :math:`2 + \lfloor\ln k\rfloor` candidates for each centre, and keep the one that
        lowers the cost most. That does better in practice, and `kmeans` uses it.
    random_state : int, Generator or None

    Returns
    -------
    centers : array of shape (k, d)
        Distinct, as long as `X` has k distinct rows.
    indices : integer array of shape (k,)
    """
    X = as_points(X, scan=False)
    k = check_count(k, "k", high=len(X), why="the number of points")
    indices = draw_seeds(measured(X), k, 1, greedy, as_generator(random_state))[0]
    return Seeds(X[indices], indices)


def draw_seeds(points: Points, k: int, starts: int, greedy: bool, rng: Generator) -> Array:
    """The indices of `kmeans_plus_plus` for several starts, which share each pass over the data."""
    X, trials = points.exact, 2 + int(math.log(k)) if greedy else 1
    draws = [(rng.integers(len(X), size=1), rng.random((k - 1, trials))) for _ in range(starts)]
    firsts, fractions = (to_backend(np.array(part), X) for part in zip(*draws, strict=True))
    groups = row_blocks(starts, 2 * len(X), X)
    return namespace(X).concatenate([_spread(points, firsts[g], fractions[g]) for g in groups])


def _spread(points: Points, firsts: Array, fractions: Array) -> Array:
    """Each start's seeds. A candidate is where the running sum of D² passes a random fraction."""
    xp, chosen = namespace(firsts), [firsts[:, 0]]
    unseeded = xp.full((len(firsts), len(points.exact)), np.inf, dtype=points.precision)
    closest, starts = _outcomes(points, firsts, unseeded)[0][:, 0], xp.arange(len(firsts))
    for draws in progress(fractions.swapaxes(0, 1), "Seeding"):
        running = xp.cumsum(closest, axis=1, dtype=np.float64)
        pairs = zip(running, draws * running[:, -1:], strict=True)
        # Without its last entry, the search cannot run off the end when every point is a centre.
        candidates = xp.stack([xp.searchsorted(sums[:-1], at, side="right") for sums, at in pairs])
        outcomes, costs = _outcomes(points, candidates, closest)
        best = costs.argmin(axis=1)
        chosen.append(candidates[starts, best])
        closest = outcomes[starts, best]
    return xp.stack(chosen, axis=1)


def _outcomes(points: Points, candidates: Array, closest: Array) -> tuple[Array, Array]:
    """What `closest`, each start's D², would be with each of its `candidates`, and the sums."""
    X, norms, xp, flat = points.exact, points.norms, namespace(closest), candidates.ravel()
    weights, own_norms = -2 * X[flat], norms[flat][:, None]
    suspect_below = SUSPECT_ROUNDINGS * np.finfo(X.dtype).eps * own_norms
    outcomes = xp.empty((*candidates.shape, len(X)), dtype=X.dtype)

    def fill(rows: slice) -> Array:
        distances = product_in_strips(weights, X[rows])
        distances += norms[rows]
        distances += own_norms
        suspect, width = xp.flatnonzero(distances < suspect_below), distances.shape[1]
        i, j = suspect // width, suspect % width
        distances[i, j] = pair_squared_distances(X, X[rows], flat[i], j)
        distances = distances.reshape(*candidates.shape, -1)
        return xp.minimum(distances, closest[:, None, rows], out=outcomes[..., rows]).sum(axis=2)

    blocks = row_blocks(len(X), X.shape[1] // 2 + 4 * len(flat), X)
    return outcomes, sum(map_blocks(fill, blocks, X))
