"""Lists of the strangers that are within, or nearly within, the reach of a point's targets."""

from functools import partial
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks
from course_lib.core.distances import pair_squared_distances, row_dots
from course_lib.core.softmax import laplacian_product
from course_lib.core.sums import listed_product, sum_by_index
from course_lib.core.validation import require_memory
from course_lib.metric.classes import Block, SortedPoints
from course_lib.metric.lmnn import Invasions, LMNNProblem
from course_lib.metric.targets import as_targets, partner_distances


def impostors(Z: Any, y: Any, targets: Any, *, margin: float = 1.0) -> tuple[Array, Array]:
    r"""The pairs (i, l) of strangers with :math:`D_{il} < r + \max_j D_{ij}`, in O(n^2 k) time.

    These are the pairs that the push term of `lmnn_loss` acts on.

    Parameters
    ----------
    Z : array of shape (n, k)
        The mapped points ``X @ A.T``.
    y, targets, margin
        As for `lmnn_loss`.

    Returns
    -------
    invaded, invaders : integer arrays of one length
        The i and the l of each pair, sorted by i and then by l.
    """
    points = SortedPoints(Z, y)
    problem = LMNNProblem(points, as_targets(targets, points), 0.5, margin)
    n = len(points.X)
    way_out = "lmnn_loss and fit_lmnn need no such list."
    require_memory((n, n), points.order, "At worst, the list of impostors", way_out)
    invaded, invaders = unpack(find_suspects(problem, points.X, 1.0, limit=n * n), n)
    return unpack(namespace(invaded).sort(points.order[invaded] * n + points.order[invaders]), n)


def find_suspects(problem: LMNNProblem, Z: Array, widen: float, limit: int) -> Array:
    """The sorted numbers i n + l of the pairs within a widened reach, or None past `limit`."""
    xp, n_found = namespace(Z), 0
    radii = problem.reaches(partner_distances(Z, problem.targets)).max(axis=1, keepdims=True)
    radii = xp.where(radii > 0, xp.maximum(radii, 0) * widen, -np.inf)

    def search(block: Block) -> Array:
        # Threads run ahead of the loop below, and must not fill the memory once it has given up.
        if n_found > limit:
            return None
        D = problem.points.distances_to_strangers(Z, block)
        return xp.flatnonzero(radii[block.rows] > D) + block.rows.start * len(Z)

    found = []
    for pairs in map_blocks(search, problem.points.blocks, Z):
        if n_found <= limit:
            found.append(pairs)
            n_found += len(pairs)
    return xp.concatenate(found) if n_found <= limit else None


def unpack(pairs: Array, n: int) -> tuple[Array, Array]:
    """The i and the l of each number i n + l."""
    return pairs // n, pairs % n


def listed_invasions(i: Array, l: Array, Z: Array, reaches: Array, ends: Array) -> Invasions:
    """`LMNNProblem.all_invasions`, for the listed pairs alone."""
    xp, n = namespace(Z), len(Z)
    D = pair_squared_distances(Z, Z, i, l)
    active = xp.flatnonzero(reaches.max(axis=1).take(i) > D)
    i, l, D = i.take(active), l.take(active), D.take(active)
    inside = (reaches.take(i, axis=0) > D[:, None]).astype(np.int32)
    stiffness = row_dots(inside, inside).astype(Z.dtype)
    distance = (stiffness * D).sum(dtype=np.float64)
    return Invasions(sum_by_index(i, inside, n), distance, _listed_springs(i, l, stiffness, ends))


def _listed_springs(i: Array, l: Array, stiffness: Array, ends: Array) -> Array:
    """`spring_gradient` for a list of springs."""
    join = namespace(ends).concatenate
    # Each spring pulls at both of its ends.
    both_ways = partial(listed_product, join([i, l]), join([l, i]), join([stiffness, stiffness]))
    return 2 * laplacian_product(both_ways, ends)
