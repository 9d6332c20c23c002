r"""The pull of t-SNE, :math:`\sum_j p_{ij}(z_i-z_j)/(1+d_{ij}^2)`, along a sparse P's edges."""

from typing import NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.core.edges import edges as list_edges
from course_lib.embedding.plane import add_at

EDGES_PER_BUNDLE = 8
# Products of smaller affinities come near float32's underflow, which slows a processor badly.
NEGLIGIBLE_AFFINITY = 1e-20


class Edges(NamedTuple):
    """Bundles of edges: bundle b joins ``heads[b]`` to ``tails[:, b]``, with ``weights[:, b]``."""

    heads: Array
    tails: Array
    weights: Array


def bundled_edges(P: Array) -> list[Edges]:
    """The edges i < j of the symmetric CSR matrix `P`, as blocks of float32 bundles.

    An edge pulls its two ends equally, so we keep it once. Edges that share a head are bundled, so
    that the head is looked up once and pulled once. Edges of weight zero fill up the bundles.
    """
    rows, columns, weights = list_edges(P, NEGLIGIBLE_AFFINITY)
    xp = namespace(weights)
    padding = -xp.bincount(rows) % EDGES_PER_BUNDLE
    slots = xp.arange(len(rows)) + (xp.cumsum(padding) - padding)[rows]
    n_slots = len(rows) + int(padding.sum())

    def laid_out(values: Array, dtype: type) -> Array:
        table = xp.zeros(n_slots, dtype=dtype)
        table[slots] = values
        return table.reshape(-1, EDGES_PER_BUNDLE).T

    heads = laid_out(rows, np.intp)[0]
    tables = heads, laid_out(columns, np.intp), laid_out(weights, np.float32)
    return [
        Edges(*(xp.ascontiguousarray(table[..., block]) for table in tables))
        for block in row_blocks(len(heads), 2 * EDGES_PER_BUNDLE, heads)
    ]


def edge_masses(edges: Edges, n: int) -> Array:
    """The total weight of these edges at each of the n points."""
    masses = namespace(edges.weights).zeros(n, dtype=edges.weights.dtype)
    add_at(masses, edges.heads, edges.weights.sum(axis=0))
    add_at(masses, edges.tails.ravel(), edges.weights.ravel())
    return masses


def attraction(edges: Edges, planes: Array) -> Array:
    """The pull of these edges on a map given by `to_planes`, in the same form."""
    xp = namespace(planes)
    offsets = [plane.take(edges.tails) for plane in planes]
    spread = 1
    for plane, offset in zip(planes, offsets, strict=True):
        offset -= plane.take(edges.heads)
        spread += xp.abs(offset) ** 2
    stiffness = edges.weights / spread
    pulls = xp.zeros_like(planes)
    for pull, offset in zip(pulls, offsets, strict=True):
        offset *= stiffness
        add_at(pull, edges.tails.ravel(), offset.ravel())
        add_at(pull, edges.heads, -offset.sum(axis=0))
    return pulls
