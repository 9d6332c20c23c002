"""k-means++: first centres that are spread out, but not drawn to every outlier."""

import math
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.nearest import product_in_strips
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.blocks import for_each_block, row_blocks
from course_lib.core.distances import pair_squared_distances, squared_norms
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
    X = as_points(X)
    k = check_count(k, "k", high=len(X), why="the number of points")
    indices = draw_seeds(X, squared_norms(X), k, greedy, as_generator(random_state))
    return Seeds(X[indices], indices)


def draw_seeds(X: Array, norms: Array, k: int, greedy: bool, rng: np.random.Generator) -> Array:
    """The indices of `kmeans_plus_plus`, for valid points whose squared lengths are `norms`."""
    xp, n = namespace(X), len(X)
    chosen = [to_backend(rng.integers(n, size=1), X)]
    draws = to_backend(rng.random((k - 1, 2 + int(math.log(k)) if greedy else 1)), X)
    closest = _distances_from(X, norms, chosen[0])[0]
    for fractions in draws:
        running = xp.cumsum(closest, dtype=np.float64)
        candidates = xp.searchsorted(running, fractions * running[-1], side="right")
        # The search runs off the end only when every point already is a centre.
        candidates = xp.minimum(candidates, n - 1)
        outcomes = xp.minimum(_distances_from(X, norms, candidates), closest)
        best = outcomes.sum(axis=1, dtype=np.float64).argmin(keepdims=True)
        chosen.append(candidates[best])
        closest = outcomes[best][0]
    return xp.concatenate(chosen)


def _distances_from(X: Array, norms: Array, indices: Array) -> Array:
    """Squared distances from a few of the points to all. Knowing `norms`, it reads `X` once."""
    xp, weights = namespace(X), -2 * X[indices]
    distances = xp.empty((len(indices), len(X)), dtype=X.dtype)

    def fill(rows: slice) -> None:
        xp.add(product_in_strips(weights, X[rows]), norms[rows], out=distances[:, rows])

    for_each_block(fill, row_blocks(len(X), X.shape[1] // 2, X), X)
    own_norms = norms[indices][:, None]
    distances += own_norms
    suspect = xp.flatnonzero(distances < SUSPECT_ROUNDINGS * np.finfo(X.dtype).eps * own_norms)
    i, j = suspect // len(X), suspect % len(X)
    distances[i, j] = pair_squared_distances(X, X, indices[i], j)
    return distances
