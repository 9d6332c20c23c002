r"""The loss of large margin nearest neighbours (LMNN), and its gradients.

With :math:`D_{ij} = \|Ax_i-Ax_j\|^2`, j running over the target neighbours of i and l over the
points of other classes,

.. math:: L = (1-\mu)\underbrace{\sum_{ij} D_{ij}}_{\text{pull}}
          + \mu\underbrace{\sum_{ijl} [\,r + D_{ij} - D_{il}\,]_+}_{\text{push}} .

Call :math:`r + D_{ij}` the *reach* of the target j. A stranger within that reach is an
*impostor*. Each D is linear in :math:`M = A^\top A`, so L is convex in M.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks
from course_lib.core.distances import row_dots
from course_lib.core.softmax import spring_gradient
from course_lib.core.validation import as_points, check_number
from course_lib.metric.classes import NOBODY, Block, SortedPoints, map_and_points
from course_lib.metric.distances import metric_factor
from course_lib.metric.targets import as_targets, partner_distances, partner_gradient


class LMNNLoss(NamedTuple):
    """The loss and its two sums: ``total = (1 - mu) * pull + mu * push``."""

    total: float
    pull: float
    push: float


class Invasions(NamedTuple):
    """The triplets (i, j, l) whose hinge is positive, summed in the three ways that L needs."""

    per_target: Array  #: their number for each i and j, shaped like the targets
    distance: Array  #: the sum of their D_il
    springs: Array  #: the gradient of that sum in the mapped points


class LMNNProblem:
    """The data and settings of one loss, validated and ready to be evaluated many times."""

    def __init__(self, points: SortedPoints, targets: Array, mu: float, margin: float) -> None:
        self.points, self.targets = points, targets
        self.mu = check_number(mu, "mu", high=1, closed=True)
        self.margin = check_number(margin, "margin", closed=True)
        # What `evaluate` last found. L-BFGS passes on only its total.
        self.latest_loss = LMNNLoss(0.0, 0.0, 0.0)

    def reaches(self, target_distances: Array) -> Array:
        """The reach of each target. It is negative for a missing one, which nothing invades."""
        xp, lowest = namespace(target_distances), np.finfo(target_distances.dtype).min
        return xp.where(self.targets == NOBODY, lowest, self.margin + target_distances)

    def all_invasions(self, Z: Array, reaches: Array, ends: Array) -> Invasions:
        """Compare every stranger with every reach. The springs join the rows of `ends`."""
        xp, count_type = namespace(Z), np.min_scalar_type(reaches.shape[1])

        def share_of(block: Block) -> Invasions:
            D = self.points.distances_to_strangers(Z, block)
            per_target, per_stranger = [], xp.zeros(D.shape, dtype=count_type)
            for reach in reaches[block.rows].T:
                inside = reach[:, None] > D
                per_target.append(inside.sum(axis=1, dtype=np.int32))
                per_stranger += inside
            W = per_stranger.astype(D.dtype)
            distance = row_dots(W, D).sum(dtype=np.float64)
            springs = spring_gradient(W, ends, block.rows)
            return Invasions(xp.stack(per_target, axis=1), distance, springs)

        counts, distance, springs = [], 0.0, xp.zeros_like(ends)
        for share in map_blocks(share_of, self.points.blocks, Z):
            counts.append(share.per_target)
            distance += share.distance
            springs += share.springs
        return Invasions(xp.concatenate(counts), distance, springs)

    def evaluate(
        self,
        A: Array,
        find_invasions: Callable[[Array, Array, Array], Invasions] | None = None,
        in_metric: bool = False,
    ) -> tuple[LMNNLoss, Array]:
        """The loss, and its gradient in A or, if `in_metric`, in M.

        Once we know which hinges are positive, the loss is a weighted sum of squared distances,
        and its gradient a sum of springs. `find_invasions` is `all_invasions` by default.
        """
        X, mu = self.points.X, self.mu
        Z = X @ A.T
        # The gradient in A is 2 A times that in M, so the latter has X / 2 in the place of Z.
        ends = X / 2 if in_metric else Z
        target_distances = partner_distances(Z, self.targets)
        reaches = self.reaches(target_distances)
        invasions = (find_invasions or self.all_invasions)(Z, reaches, ends)
        counts = invasions.per_target.astype(X.dtype)
        pull = float(target_distances.sum(dtype=np.float64))
        push = max(float((counts * reaches).sum(dtype=np.float64) - invasions.distance), 0.0)
        gradient = partner_gradient(ends, X, self.targets, 1 - mu + mu * counts)
        gradient -= mu * (invasions.springs.T @ X)
        self.latest_loss = LMNNLoss((1 - mu) * pull + mu * push, pull, push)
        return self.latest_loss, gradient


def lmnn_loss(
    A: Any, X: Any, y: Any, targets: Any, *, mu: float = 0.5, margin: float = 1.0
) -> LMNNLoss:
    r""":math:`(1-\mu)\sum_{ij} D_{ij} + \mu\sum_{ijl}[r + D_{ij} - D_{il}]_+`, over all impostors.

    It takes O(n d k n_neighbors + n^2 (k + n_neighbors)) time and O(n d) memory.

    Parameters
    ----------
    A : array of shape (k, d)
        For a matrix M, pass ``metric_factor(M)``.
    X : array of shape (n, d)
    y : array of shape (n,)
    targets : integer array of shape (n, n_neighbors)
        From `target_neighbors` or from a fit. An entry of -1 is skipped.
    mu : float
        The weight of the push, from 0 to 1.
    margin : float
        r, which is at least zero.

    Returns
    -------
    LMNNLoss
        ``(total, pull, push)``. The last two are the plain sums, without their weights.
    """
    A, points = map_and_points(A, X, y)
    return LMNNProblem(points, as_targets(targets, points), mu, margin).evaluate(A)[0]


def lmnn_gradient(
    A: Any, X: Any, y: Any, targets: Any, *, mu: float = 0.5, margin: float = 1.0
) -> Array:
    """The gradient in A of `lmnn_loss`, with the same arguments and cost.

    It is 2 A times `lmnn_metric_gradient`. A hinge that is exactly zero adds nothing.

    Returns
    -------
    array of shape (k, d)
    """
    A, points = map_and_points(A, X, y)
    return LMNNProblem(points, as_targets(targets, points), mu, margin).evaluate(A)[1]


def lmnn_metric_gradient(
    M: Any, X: Any, y: Any, targets: Any, *, mu: float = 0.5, margin: float = 1.0
) -> Array:
    r"""A subgradient of the LMNN loss in :math:`M = A^\top A`, in which it is convex.

    With :math:`C_{ij} = (x_i-x_j)(x_i-x_j)^\top`, it is
    :math:`(1-\mu)\sum_{ij} C_{ij} + \mu\sum (C_{ij} - C_{il})`, the last sum being over the
    positive hinges. A step against it, then `project_psd`, is one step of projected descent.

    Parameters
    ----------
    M : positive semidefinite array of shape (d, d)
    X, y, targets, mu, margin
        As for `lmnn_loss`.

    Returns
    -------
    array of shape (d, d)
    """
    points = SortedPoints(X, y)
    A = as_points(metric_factor(M), "M", like=points.X).astype(points.X.dtype, copy=False)
    problem = LMNNProblem(points, as_targets(targets, points), mu, margin)
    return problem.evaluate(A, in_metric=True)[1]
