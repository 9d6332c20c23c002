r"""The push of t-SNE, which every point gives every other: exactly, or through a grid.

With :math:`u_{ij} = 1/(1+\|z_i-z_j\|^2)` and :math:`S = \sum_{i\ne j} u_{ij}`, the gradient is

.. math:: 4\sum_j p_{ij}u_{ij}(z_i-z_j) \;-\; \frac{4}{S}\sum_j u_{ij}^2(z_i-z_j).
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.softmax import spring_gradient
from course_lib.core.validation import as_points, check_number
from course_lib.embedding.grid import NEAR_NODES, SPACING, Grid, Layout, layout_for, near_and_far

# What the grid costs, counted in exact pairs: for each node, and for each point. The second
# includes the fixed cost of a small grid, so that a few hundred points never use one.
PAIRS_PER_NODE = 16
PAIRS_PER_POINT = 400
# A GPU sums this many pairs in less time than it takes to launch the grid's steps.
FREE_PAIRS_ON_GPU = 2500**2
# The push from far away is summed once in this many steps.
STEPS_PER_SLOW_SUM = 8


class Repulsion(NamedTuple):
    r"""The (n, d) forces :math:`\sum_j u_{ij}^2(z_i-z_j)`, and the scalar normaliser S."""

    forces: Array
    normalizer: Array


def exact_repulsion(Z: Any) -> Repulsion:
    r"""The push on each point from all the others, in O(n^2) time and O(n) memory.

    Parameters
    ----------
    Z : array of shape (n, d)

    Returns
    -------
    forces : array of shape (n, d)
        :math:`\sum_j u_{ij}^2(z_i-z_j)`, where :math:`u_{ij} = 1/(1+\|z_i-z_j\|^2)`.
    normalizer : scalar
        :math:`\sum_{i\ne j}u_{ij}`.
    """
    Z = as_points(Z, "Z", min_rows=2)
    forces, normalizer = _sum_over_pairs(Z.astype(np.float64))
    return Repulsion(forces.astype(Z.dtype), normalizer)


def _sum_over_pairs(Z: Array) -> Repulsion:
    xp, n = namespace(Z), len(Z)
    Z = Z - column_means(Z)
    norms, ones = squared_norms(Z)[:, None], xp.ones((n, 1), dtype=Z.dtype)
    # With two more columns, one matrix product gives 1 + |z_i|^2 + |z_j|^2 - 2 z_i . z_j.
    left = xp.concatenate([-2 * Z, 1 + norms, ones], axis=1)
    right = xp.concatenate([Z.T, ones.T, norms.T])

    def push(rows: slice) -> tuple[Array, Array]:
        """These rows against themselves and all later ones: a pair pushes both its ends."""
        size = rows.stop - rows.start
        u = left[rows] @ right[:, rows.start :]
        xp.fill_diagonal(u, np.inf)
        xp.divide(1, u, out=u)
        # Pairs within the block appear in both orders, and the others in one.
        total = 2 * (u @ ones[rows.start :]).sum() - u[:, :size].sum()
        u *= u
        u[:, :size] *= 0.5
        return spring_gradient(u, Z[rows.start :], slice(0, size)) / 2, total

    blocks = row_blocks(n, 2 * n, Z, min_rows=16)
    forces, normalizer = xp.zeros_like(Z), xp.zeros((), dtype=np.float64)
    for rows, (pushes, total) in zip(blocks, map_blocks(push, blocks, Z), strict=True):
        forces[rows.start :] += pushes
        normalizer = normalizer + total
    return Repulsion(forces, normalizer)


def grid_repulsion(Z: Any, spacing: float = SPACING) -> Repulsion:
    """`exact_repulsion`, approximated on a grid in O(n) time plus three FFTs.

    Parameters
    ----------
    Z : array of shape (n, 2) or (n, 1)
    spacing : float
        The distance between nodes. The default gives the forces to about 1%. A map under 16
        spacings wide gets a finer one. The grid has at most 1,536 nodes a side, so a map over 535
        units wide costs no more memory, but is resolved less finely.

    Returns
    -------
    forces : array shaped like `Z`
    normalizer : scalar
    """
    Z = as_points(Z, "Z", min_rows=2)
    if Z.shape[1] > 2:
        raise ValueError(f"The grid is flat, but Z has {Z.shape[1]} columns. Use exact_repulsion.")
    width = map_width(Z)
    grid = Grid(layout_for(width, check_number(spacing, "spacing")), Z)
    return _sum_on_grid(grid, Z, width)


class SplitGrid:
    """`Grid` for a wide, moving map, in the two parts of `near_and_far`.

    One step of the descent hardly changes the push from far away, so we keep that for a few.
    """

    def __init__(self, layout: Layout, like: Array) -> None:
        self.layout, self.steps = layout, 0
        self.near, self.far = near_and_far(layout, like)

    def repulsion(self, Z: Array) -> tuple[Array, Array]:
        if self.steps % STEPS_PER_SLOW_SUM == 0:
            self.far_forces, self.far_sum = self.far.repulsion(Z)
        self.steps += 1
        forces, near_sum = self.near.repulsion(Z)
        return forces + self.far_forces, near_sum + self.far_sum


def _sum_on_grid(grid: Grid | SplitGrid, Z: Array, width: float) -> Repulsion:
    forces, normalizer = grid.repulsion(Z)
    # No pair is further apart than the diagonal. This keeps even a coarse grid's sum positive.
    least = len(Z) * (len(Z) - 1) / (1 + 2 * width**2)
    return Repulsion(forces, namespace(Z).maximum(normalizer, least))


def map_width(Z: Array) -> float:
    """The longest side of the box around the points."""
    columns = namespace(Z).ascontiguousarray(Z.T)
    return float((columns.max(axis=1) - columns.min(axis=1)).max())


class CheapestRepulsion:
    """The repulsion of a moving map, by whichever way is less work at its present width."""

    def __init__(self) -> None:
        self.grid: Grid | SplitGrid | None = None

    def __call__(self, Z: Array, spacing: float = SPACING) -> Repulsion:
        n, width = len(Z), map_width(Z)
        layout = layout_for(width, spacing)
        grid_cost = PAIRS_PER_NODE * layout.nodes**2 + PAIRS_PER_POINT * n
        if Z.shape[1] > 2 or n * n <= (FREE_PAIRS_ON_GPU if on_gpu(Z) else grid_cost):
            return _sum_over_pairs(Z)
        if self.grid is None or self.grid.layout != layout:
            # A GPU takes longer to launch a second grid than to transform the padding.
            split = layout.nodes > 2 * NEAR_NODES and not on_gpu(Z)
            self.grid = (SplitGrid if split else Grid)(layout, Z)
        return _sum_on_grid(self.grid, Z, width)
