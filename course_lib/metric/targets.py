"""Target neighbours: the classmates that a point should end up near, chosen before the fit."""

from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import squared_norms
from course_lib.core.validation import as_points, check_count, require_same_device
from course_lib.metric.classes import MIN_BLOCK_ROWS, NOBODY, SortedPoints
from course_lib.neighbors import nearest_neighbors


def target_neighbors(X: Any, y: Any, n_neighbors: int = 3) -> Array:
    """Each point's nearest classmates by Euclidean distance, in O(n^2 d) time at most.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of shape (n,)
    n_neighbors : int
        Every class must have more points than this.

    Returns
    -------
    targets : integer array of shape (n, n_neighbors)
        Row numbers of `X`, nearest first, ties by index. No point is its own target.
    """
    X = as_points(X, min_rows=2)
    points = SortedPoints(X, y)
    n_neighbors, smallest = check_count(n_neighbors, "n_neighbors"), points.sizes.argmin()
    if points.sizes[smallest] <= n_neighbors:
        raise ValueError(
            f"Class {points.classes.tolist()[smallest]!r} has {points.sizes[smallest]} point(s), "
            f"and needs {n_neighbors + 1} for n_neighbors={n_neighbors}."
        )
    # Not the centred points, whose rounding could break an exact tie.
    return points.to_original(nearest_classmates(X[points.order], points, n_neighbors))


def nearest_classmates(X: Array, points: SortedPoints, n_neighbors: int) -> Array:
    """`target_neighbors` for sorted rows `X`. A small class fills its rows up with NOBODY."""
    width = min(check_count(n_neighbors, "n_neighbors"), int(points.sizes.max()) - 1)
    targets = namespace(X).full((len(X), width), NOBODY, dtype=np.int64)
    for start, size in zip(points.starts.tolist(), points.sizes.tolist(), strict=True):
        if count := min(width, size - 1):
            members = slice(start, start + size)
            targets[members, :count] = start + nearest_neighbors(X[members], count)[1]
    return targets


def as_targets(targets: Any, points: SortedPoints) -> Array:
    """The caller's table of target neighbours, validated and renumbered for `points`."""
    require_same_device(targets, points.X, "targets")
    xp, n = namespace(points.X), len(points.X)
    targets = xp.asarray(targets)
    if targets.dtype.kind not in "iu" or targets.ndim != 2 or len(targets) != n or not targets.size:
        raise ValueError(
            f"targets must be integers of shape ({n}, n_neighbors), as target_neighbors gives, "
            f"not {targets.dtype} of shape {targets.shape}."
        )
    targets = targets.astype(np.int64)
    if bool(((targets < NOBODY) | (targets >= n)).any()):
        raise ValueError(f"targets must hold row numbers from 0 to {n - 1}, or -1 for none.")
    targets = points.to_sorted(targets)
    wrong = (points.codes[targets] != points.codes[:, None]) | (targets == xp.arange(n)[:, None])
    if bool((wrong & (targets != NOBODY)).any()):
        raise ValueError("targets must name, for each point, other points of its own class.")
    return targets


def partner_distances(Z: Array, partners: Array) -> Array:
    """``|Z[i] - Z[partners[i, j]]|^2`` for each i and j, or zero where the partner is NOBODY."""
    blocks = row_blocks(len(Z), 4 * partners.shape[1] * Z.shape[1], Z)
    parts = [squared_norms(_offsets(Z, partners, rows)) for rows in blocks]
    return namespace(Z).concatenate(parts).reshape(partners.shape) * (partners != NOBODY)


def partner_gradient(Z: Array, X: Array, partners: Array, weights: Array) -> Array:
    """The gradient in A of ``sum(weights * partner_distances(Z, partners))``, for Z = X A'."""
    weights = 2 * weights * (partners != NOBODY)
    return sum(
        (weights[rows].reshape(-1, 1) * _offsets(Z, partners, rows)).T @ _offsets(X, partners, rows)
        for rows in row_blocks(len(X), 4 * partners.shape[1] * X.shape[1], X, MIN_BLOCK_ROWS)
    )


def _offsets(Z: Array, partners: Array, rows: slice) -> Array:
    """A row ``Z[partners[i, j]] - Z[i]`` for each i among `rows`, and each j."""
    offsets = Z.take(partners[rows], axis=0)
    offsets -= Z[rows, None]
    return offsets.reshape(-1, Z.shape[1])


def scaled_to_targets(A: Array, X: Array, targets: Array, mean_square: float) -> Array:
    """The multiple of `A` that puts target neighbours at this mean squared distance."""
    current = float(partner_distances(X @ A.T, targets).sum() / (targets != NOBODY).sum())
    return A * (mean_square / current) ** 0.5 if current > 0 else A
