"""The two halves of Lloyd's step: each point finds its nearest centre, each centre its mean."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.nearest import FEW_CENTERS, assign, measured, screened_in_float32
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
    return Step(cluster_means(*cluster_totals(X, labels, len(centers)), centers), labels)


def _labeled(X: Any, centers: Any) -> tuple[Array, Array, Array]:
    """The points and the centres, validated, and each point's nearest centre."""
    X = as_points(X, scan=False)
    points = measured(X)
    centers = as_points(centers, "centers", like=X).astype(X.dtype, copy=False)
    if len(centers) > FEW_CENTERS:
        points = screened_in_float32(points, copy=False)
    return X, centers, assign(points, centers)[0]


def point_costs(X: Array, centers: Array, labels: Array) -> Array:
    """The squared distance from each point to its own centre, in float64."""
    rows = namespace(X).arange(len(X))
    return pair_squared_distances(X, centers, rows, labels).astype(np.float64, copy=False)


def cluster_totals(X: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Each cluster's sum of points, and its size.

    A product with the membership matrix adds in a fixed order, which a GPU's scattered additions
    do not, so a seed fixes the result there too.
    """
    return _add_up(lambda rows: (_members(labels[rows], k, X.dtype), X[rows]), len(X), k, X)


def changes_in_totals(
    X: Array, moved: Array, old: Array, new: Array, k: int
) -> tuple[Array, Array]:
    """What `cluster_totals` gain when the rows `moved` change label from `old` to `new`."""
    xp = namespace(X)

    def factors(part: slice) -> tuple[Array, Array]:
        members = _members(new[part], k, np.float64)
        members[old[part], xp.arange(members.shape[1])] = -1
        # In float64, hundreds of small changes leave no drift in the totals.
        return members, X.take(moved[part], axis=0).astype(np.float64, copy=False)

    return _add_up(factors, len(moved), k, X)


def _members(labels: Array, k: int, dtype: Any) -> Array:
    """The (k, m) matrix with a one in each column, in the row of that point's cluster."""
    xp = namespace(labels)
    members = xp.zeros((k, len(labels)), dtype=dtype)
    members[labels, xp.arange(len(labels))] = 1
    return members


def _add_up(
    factors: Callable[[slice], tuple[Array, Array]], m: int, k: int, X: Array
) -> tuple[Array, Array]:
    """Sums and sizes over m points. `factors` gives a block's membership matrix and points."""

    def multiply(part: slice) -> tuple[Array, Array]:
        members, points = factors(part)
        sums = (members @ points).astype(np.float64, copy=False)
        return sums, members.sum(axis=1, dtype=np.float64)

    with closing(map_blocks(multiply, row_blocks(m, 2 * (X.shape[1] + k), X), X)) as totals:
        sums, sizes = next(totals)
        for block_sums, block_sizes in totals:
            sums += block_sums
            sizes += block_sizes
    return sums, sizes


def cluster_means(sums: Array, sizes: Array, centers: Array) -> Array:
    """``sums / sizes``, except that an empty cluster keeps its row of `centers`."""
    xp, sizes = namespace(sums), sizes[:, None]
    return xp.where(sizes > 0, sums / xp.maximum(sizes, 1), centers).astype(centers.dtype)
