"""The two halves of Lloyd's step: each point finds its nearest centre, each centre its mean."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.nearest import assign
from course_lib.clustering.scores import FEW_CENTERS, measured, screened_in_float32
from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import pair_squared_distances
from course_lib.core.validation import as_points


class Step(NamedTuple):
    """The centres after a Lloyd step, and the clusters whose means they are."""

    centers: Array
    labels: Array


def nearest_center(X: Any, centers: Any) -> Array:
    """The index of the centre nearest to each point, in O(n k d) time. Ties go to the lower.

    Parameters
    ----------
    X : array of shape (n, d)
    centers : array of shape (k, d)

    Returns
    -------
    labels : integer array of shape (n,)
    """
    return _labeled(X, centers)[2]


def kmeans_cost(X: Any, centers: Any) -> float:
    r"""The cost :math:`\sum_i \min_j \|x_i - c_j\|^2`, with the arguments of `nearest_center`."""
    return float(point_costs(*_labeled(X, centers)).sum())


def lloyd_step(X: Any, centers: Any) -> Step:
    """Give each point to its nearest centre, then move each centre to the mean of its points.

    Neither half can raise `kmeans_cost`. It takes O(n k d) time.

    Parameters
    ----------
    X : array of shape (n, d)
    centers : array of shape (k, d)

    Returns
    -------
    centers : array of shape (k, d)
        The new centres. One that won no point stays where it was.
    labels : integer array of shape (n,)
        The nearest of the *old* centres.
    """
    X, centers, labels = _labeled(X, centers)
    sums, sizes = cluster_totals(X, labels[None], len(centers))
    return Step(cluster_means(sums[0], sizes[0], centers), labels)


def _labeled(X: Any, centers: Any) -> tuple[Array, Array, Array]:
    """The points and the centres, validated, and each point's nearest centre."""
    X = as_points(X, scan=False)
    points = measured(X)
    centers = as_points(centers, "centers", like=X).astype(X.dtype, copy=False)
    if len(centers) > FEW_CENTERS:
        points = screened_in_float32(points, centers)
    return X, centers, assign(points, centers[None])[0].astype(np.int64)


def point_costs(X: Array, centers: Array, labels: Array) -> Array:
    """The squared distance from each point to its own centre, in float64."""
    rows = namespace(X).arange(len(X))
    return pair_squared_distances(X, centers, rows, labels).astype(np.float64, copy=False)


def cluster_totals(X: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Each cluster's sum of points and its size, in float64, for `labels` of shape (starts, n)."""
    return _add_up(lambda part: (_members(labels[:, part], k), X[part]), len(X), X, len(labels), k)


def totals_gained(X: Array, old: Array, labels: Array, moved: Array, k: int) -> tuple[Array, Array]:
    """How much `cluster_totals` has grown since the `old` labels, from the rows that `moved`."""

    def factors(part: slice) -> tuple[Array, Array]:
        rows = moved[part]
        # A point counts +1 for the cluster that it joined, and -1 for the one that it left.
        signs = _members(labels.take(rows, axis=1), k) - _members(old.take(rows, axis=1), k)
        # In float64, hundreds of small changes leave no drift in the totals.
        return signs, X.take(rows, axis=0).astype(np.float64, copy=False)

    return _add_up(factors, len(moved), X, len(labels), k)


def _members(labels: Array, k: int) -> Array:
    """For each start, a row for each cluster with a 1 for each of its points."""
    numbers = namespace(labels).arange(k, dtype=labels.dtype)[:, None]
    return (labels[:, None] == numbers).view(np.int8)


def _add_up(
    factors: Callable[[slice], tuple[Array, Array]], m: int, X: Array, starts: int, k: int
) -> tuple[Array, Array]:
    """``members @ points`` and the row sums of `members`, as `factors` gives them for m rows.

    A product adds in a fixed order, which a GPU's scattered additions do not, so a seed fixes the
    result there too.
    """

    def multiply(part: slice) -> Array:
        members, block = factors(part)
        members = members.reshape(starts * k, len(block)).astype(block.dtype)
        totals = [members @ block, members.sum(axis=1, keepdims=True)]
        return namespace(X).concatenate(totals, axis=1).astype(np.float64, copy=False)

    # A block never has more rows than float32 can count.
    blocks = row_blocks(max(m, 1), max(8, 2 * (X.shape[1] + starts * k)), X)
    totals = reduce(iadd, map_blocks(multiply, blocks, X)).reshape(starts, k, -1)
    return totals[..., :-1], totals[..., -1]


def cluster_means(sums: Array, sizes: Array, centers: Array) -> Array:
    """``sums / sizes``, except that an empty cluster keeps its row of `centers`."""
    xp, sizes = namespace(sums), sizes[..., None]
    return xp.where(sizes > 0, sums / xp.maximum(sizes, 1), centers).astype(centers.dtype)
