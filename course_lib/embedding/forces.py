"""What the optimiser needs of a loss: its gradient, its value and each point's mass in P."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from course_lib.core.backend import Array, is_sparse
from course_lib.core.blocks import map_blocks
from course_lib.embedding.attraction import attraction, bundled_edges, edge_masses
from course_lib.embedding.grid import SPACING
from course_lib.embedding.losses import dense_gradient, divergence, require_all_pairs
from course_lib.embedding.plane import from_planes, to_planes
from course_lib.embedding.repulsion import CheapestRepulsion

MAX_POINTS_WITHOUT_GRID = 30_000
# Up to this size, a few passes over all pairs take less time than following the edges.
MAX_POINTS_FOR_DENSE = 500
# Below this size, most steps sum all pairs, and cost little.
MIN_POINTS_FOR_ROUGH = 1000
ROUGH_SPACING = 0.5


class DenseForces:
    """Any variant, by its definition, in O(n^2) time and memory a step."""

    offers_rough = False

    def __init__(self, P: Array, start: Array, variant: str, dtype: Any) -> None:
        require_all_pairs(start)
        self.P, self.variant, self.dtype = P, variant, dtype
        self.dense = (P.toarray() if is_sparse(P) else P).astype(self.dtype, copy=False)
        self.masses = (self.dense.sum(axis=0) + self.dense.sum(axis=1)) / 2

    def gradient(self, Z: Array, exaggeration: float, rough: bool = False) -> Array:
        return dense_gradient(self.dense, Z, self.variant, exaggeration)

    def loss(self, Z: Array) -> float:
        return divergence(self.P, Z, self.variant)


class SparseForces:
    """t-SNE with a sparse P, in O(n) memory and in float32.

    A large map also offers a `rough` gradient, which is cheaper because its grid is coarser.
    """

    def __init__(self, P: Array, start: Array) -> None:
        require_drawable(*start.shape)
        self.P, self.dtype = P, np.dtype(np.float32)
        self.offers_rough = len(start) >= MIN_POINTS_FOR_ROUGH
        self.edges, self.repulsion = bundled_edges(P), CheapestRepulsion()
        self.masses: Array = sum(edge_masses(edges, len(start)) for edges in self.edges)

    def gradient(self, Z: Array, exaggeration: float, rough: bool = False) -> Array:
        planes, spacing = to_planes(Z), ROUGH_SPACING if rough else SPACING
        # The push is one more job beside the blocks of edges, so the cores share out both.
        jobs: list[Callable[[], Any]] = [partial(self.repulsion, Z, spacing)]
        jobs += [partial(attraction, edges, planes) for edges in self.edges]
        with closing(map_blocks(lambda job: job(), jobs, Z)) as results:
            push, normalizer = next(results)
            pull = from_planes(sum(results), Z.shape[1])
        return 4 * exaggeration * pull - (4 / normalizer).astype(Z.dtype) * push

    def loss(self, Z: Array) -> float:
        # A new sum, with nothing kept from earlier steps.
        normalizer = CheapestRepulsion()(Z.astype(np.float64)).normalizer
        return divergence(self.P, Z, "tsne", normalizer)


Forces = DenseForces | SparseForces


def forces_for(P: Array, start: Array, variant: str) -> Forces:
    """The quickest forces for this problem."""
    if variant != "tsne" or not is_sparse(P):
        return DenseForces(P, start, variant, start.dtype)
    if len(start) <= MAX_POINTS_FOR_DENSE:
        # float32 is ample for a picture, and twice as fast.
        return DenseForces(P, start, variant, np.float32)
    return SparseForces(P, start)


def require_drawable(n: int, n_components: int) -> None:
    """Refuse a map that the flat grid cannot serve and that exact forces would take hours over."""
    if n_components > 2 and n > MAX_POINTS_WITHOUT_GRID:
        raise ValueError(
            f"A map in {n_components} dimensions visits all pairs at every step, so it is limited "
            f"to {MAX_POINTS_WITHOUT_GRID:,} points, not {n:,}. Use 2 dimensions, or a sample."
        )
