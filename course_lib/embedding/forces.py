"""What the optimiser needs of a loss: its gradient, its value and each point's mass in P."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from course_lib.core.backend import Array, is_sparse, on_gpu
from course_lib.core.blocks import map_blocks
from course_lib.embedding.attraction import attraction, edge_masses, strong_and_weak_edges
from course_lib.embedding.grid import SPACING
from course_lib.embedding.losses import dense_gradient, divergence, require_all_pairs
from course_lib.embedding.plane import from_planes, to_planes
from course_lib.embedding.repulsion import STEPS_PER_SLOW_SUM, CheapestRepulsion

MAX_POINTS_WITHOUT_GRID = 30_000
# Up to this size, a few passes over all pairs take less time than following the edges.
MAX_POINTS_FOR_DENSE = 500
# Below this size, most steps sum all pairs, and cost little.
MIN_POINTS_FOR_ROUGH = 1000
ROUGH_SPACING = 0.5
# Springs much stiffer than this would start to swing if their pull came late.
WEAK_BELOW = 0.5
# Tight groups of twins hang on weak edges alone. A small map settles early, and then a late pull
# would keep those groups swinging, so below this size it is renewed twice as often.
MIN_POINTS_FOR_LONG_WAIT = 5000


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

    A large map also offers a `rough` gradient, at about half the cost. Its grid is coarser. And
    its weak edges are springs so soft that one step hardly changes their pull, so it keeps that
    for a few steps. They are most of the edges, but hold little of the weight.
    """

    def __init__(self, P: Array, start: Array) -> None:
        require_drawable(*start.shape)
        self.P, self.dtype = P, np.dtype(np.float32)
        self.offers_rough = len(start) >= MIN_POINTS_FOR_ROUGH
        # A GPU pulls along every edge in less time than it takes to launch a second block.
        weak_below = WEAK_BELOW if self.offers_rough and not on_gpu(start) else 0
        self.strong, self.weak = strong_and_weak_edges(P, weak_below)
        self.masses: Array = sum(edge_masses(e, len(start)) for e in self.strong + self.weak)
        self.repulsion, self.steps = CheapestRepulsion(), 0
        self.weak_pull: Array = 0
        self.wait = STEPS_PER_SLOW_SUM // (2 if len(start) < MIN_POINTS_FOR_LONG_WAIT else 1)

    def gradient(self, Z: Array, exaggeration: float, rough: bool = False) -> Array:
        planes, spacing = to_planes(Z), ROUGH_SPACING if rough else SPACING
        weak = [] if rough and self.steps % self.wait else self.weak
        self.steps += 1
        # The push is one more job beside the blocks of edges, so the cores share out both.
        jobs: list[Callable[[], Any]] = [partial(self.repulsion, Z, spacing)]
        jobs += [partial(attraction, edges, planes) for edges in weak + self.strong]
        with closing(map_blocks(lambda job: job(), jobs, Z)) as results:
            push, normalizer = next(results)
            if weak:
                self.weak_pull = sum(islice(results, len(weak)))
            pull = from_planes(sum(results, self.weak_pull), Z.shape[1])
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
