r"""The hardest-triplet loss: each point's worst classmate against its worst stranger.

With :math:`z = Ax`, :math:`z_i^+` the farthest classmate of :math:`z_i` and :math:`z_i^-` the
nearest point of another class,

.. math:: L(A) = \sum_i \big[\,\|z_i-z_i^+\| - \|z_i-z_i^-\| + r\,\big]_+ .

The distances are not squared. The map A = 0 scores r a point, and where classes overlap, as most
real ones do, nothing scores better: the farthest classmate is just too far. Looking for it among
a few target neighbours only, and not in the whole class, asks for much less.
"""

import warnings
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, check_number
from course_lib.metric.classes import NOBODY, Block, SortedPoints, block_distances, map_and_points
from course_lib.metric.fitting import Descent, MetricFit
from course_lib.metric.targets import (
    as_targets,
    nearest_classmates,
    partner_distances,
    partner_gradient,
    scaled_to_targets,
)

# A named start puts target neighbours this many margins apart.
START_DISTANCE = 3.0
# A fit has collapsed if it ends above this share of the loss of the zero map.
COLLAPSED = 0.999


def hardest_triplets(Z: Any, y: Any, targets: Any = None) -> tuple[Array, Array]:
    """Each point's farthest classmate and nearest stranger, in O(n^2 k) time.

    Parameters
    ----------
    Z : array of shape (n, k)
        The mapped points ``X @ A.T``.
    y : array of shape (n,)
    targets : integer array of shape (n, n_neighbors), optional
        The only classmates to choose from. By default the whole class.

    Returns
    -------
    positives, negatives : integer arrays of shape (n,)
        A point with no classmate has the positive -1. Ties go to any one of the tied points.
    """
    points = SortedPoints(Z, y)
    targets = None if targets is None else as_targets(targets, points)
    partners = points.to_original(_hardest_partners(points.X, points, targets))
    return partners[:, 0], partners[:, 1]


def triplet_loss(A: Any, X: Any, y: Any, targets: Any = None, *, margin: float = 1.0) -> float:
    r""":math:`\sum_i [\|z_i-z_i^+\| - \|z_i-z_i^-\| + r]_+`, in O(n d k + n^2 k) time.

    The triplets are the `hardest_triplets` of z = Ax. A point with no classmate adds nothing.

    Parameters
    ----------
    A : array of shape (k, d)
    X : array of shape (n, d)
    y : array of shape (n,)
    targets : integer array of shape (n, n_neighbors), optional
        The only classmates to choose from. By default the whole class.
    margin : float
        r, which is at least zero.
    """
    return _validate_and_evaluate(A, X, y, targets, margin)[0]


def triplet_gradient(A: Any, X: Any, y: Any, targets: Any = None, *, margin: float = 1.0) -> Array:
    r"""The gradient in A of `triplet_loss`, with the same arguments and cost.

    Each point with a positive loss adds :math:`g(x_i-x_i^+) - g(x_i-x_i^-)`, where
    :math:`g(v) = Avv^\top/\|Av\|`, or zero if Av = 0. At a tie this is one of the one-sided
    gradients.

    Returns
    -------
    array of shape (k, d)
    """
    return _validate_and_evaluate(A, X, y, targets, margin)[1]


def _validate_and_evaluate(
    A: Any, X: Any, y: Any, targets: Any, margin: float
) -> tuple[float, Array]:
    A, points = map_and_points(A, X, y)
    targets = None if targets is None else as_targets(targets, points)
    return _loss_and_gradient(A, points, targets, check_number(margin, "margin", closed=True))


def _loss_and_gradient(
    A: Array, points: SortedPoints, targets: Array, margin: float
) -> tuple[float, Array]:
    xp, Z = namespace(A), points.X @ A.T
    partners = _hardest_partners(Z, points, targets)
    distances = xp.sqrt(partner_distances(Z, partners))
    hinges = xp.maximum(distances[:, 0] - distances[:, 1] + margin, 0) * (partners[:, 0] != NOBODY)
    # A distance d changes by 1 / (2 d) for each unit that its square changes by.
    weights = (hinges > 0)[:, None] / xp.where(distances > 0, 2 * distances, np.inf)
    weights[:, 1] *= -1
    return float(hinges.sum(dtype=np.float64)), partner_gradient(Z, points.X, partners, weights)


def _hardest_partners(Z: Array, points: SortedPoints, targets: Array) -> Array:
    """The positives and the negatives, as two columns."""
    xp = namespace(Z)

    def nearest_strangers(block: Block) -> Array:
        return points.distances_to_strangers(Z, block).argmin(axis=1)

    def farthest_classmates(block: Block) -> Array:
        rows, window = (xp.arange(part.start, part.stop) for part in block)
        allowed = points.same_class(block) & (rows[:, None] != window)
        D = xp.where(allowed, block_distances(Z[block.rows], Z[block.window]), -np.inf)
        return xp.where(allowed.any(axis=1), window[D.argmax(axis=1)], NOBODY)

    if targets is None:
        positives = xp.concatenate(list(map_blocks(farthest_classmates, points.blocks, Z)))
    else:
        farthest = xp.where(targets == NOBODY, -1, partner_distances(Z, targets)).argmax(axis=1)
        positives = targets[xp.arange(len(Z)), farthest]
    negatives = xp.concatenate(list(map_blocks(nearest_strangers, points.blocks, Z)))
    return xp.stack([positives, negatives], axis=1)


@own_threads()
def fit_triplets(
    X: Any,
    y: Any,
    n_components: int | None = None,
    *,
    n_neighbors: int | None = 3,
    margin: float = 1.0,
    init: Any = "auto",
    standardize: bool = True,
    max_iter: int = 50,
    tol: float = 1e-5,
    snapshots: bool = False,
    random_state: Seed = None,
) -> MetricFit:
    """Minimise `triplet_loss` by L-BFGS. A step takes O(n d k + n^2 k) time and O(n d) memory.

    The triplets are chosen afresh for every map. The loss is not convex.

    Parameters
    ----------
    X, y, n_components, init, standardize, max_iter, tol, snapshots, random_state
        As for `fit_nca`.
    n_neighbors : int or None
        The positive is the farthest of this many target neighbours. With None it is the
        farthest of the whole class, which collapses unless the classes can be set well apart.
    margin : float
        Above zero. It only scales the answer.

    Returns
    -------
    MetricFit

    Warns
    -----
    RuntimeWarning
        If the map ends no better than A = 0, which sends every point to one place.
    """
    margin = check_number(margin, "margin")
    descent = Descent(
        X, y, standardize=standardize, max_iter=max_iter, tol=tol, snapshots=snapshots
    )
    descent.start(n_components, init, random_state)
    points = descent.points
    nearest = nearest_classmates(points.X, points, 1 if n_neighbors is None else n_neighbors)
    targets = None if n_neighbors is None else nearest
    if isinstance(init, str):
        descent.A = scaled_to_targets(descent.A, points.X, nearest, (START_DISTANCE * margin) ** 2)
    descent.minimize(lambda A: _loss_and_gradient(A, points, targets, margin), "Triplets")
    if descent.losses[-1] > COLLAPSED * margin * points.sizes[points.sizes > 1].sum():
        warnings.warn(
            "The triplet fit collapsed: it found no map better than sending every point to one "
            "place. Try fewer n_neighbors or more n_components, or use NCA.",
            RuntimeWarning,
            stacklevel=3,
        )
    return descent.result(targets)
