"""Connected components, by whole-array steps that suit a GPU as well as a CPU."""

from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.affinity import as_affinity
from course_lib.core.backend import Array, namespace
from course_lib.core.edges import edges


class Components(NamedTuple):
    """How many components there are, and the component of each vertex."""

    n_components: int
    labels: Array


def connected_components(A: Any) -> Components:
    """Split a graph into the sets of vertices that paths of positive weights join.

    Their number is the multiplicity of the Laplacian's eigenvalue zero, but following edges needs
    no tolerance. It takes O(log n) passes over the edges.

    Parameters
    ----------
    A : dense or sparse array of shape (n, n)

    Returns
    -------
    n_components : int
    labels : integer array of shape (n,)
        Components are numbered from 0, in the order of their first vertices.
    """
    A = as_affinity(A)
    return join(A.shape[0], *edges(A)[:2])


def join(n: int, starts: Array, ends: Array) -> Components:
    """The components of n vertices, once each of `starts` is joined to the same entry of `ends`.

    Each vertex points to the lowest vertex known in its component, its root. In a round, each
    root moves under the lowest root that an edge offers, and the edges inside a tree are dropped.
    """
    xp = namespace(starts)
    vertices = xp.arange(n, dtype=np.int32)
    roots = vertices.copy()
    while len(starts):
        starts, ends = roots.take(starts), roots.take(ends)
        crossing = xp.flatnonzero(starts != ends)
        starts, ends = starts[crossing], ends[crossing]
        xp.minimum.at(roots, xp.maximum(starts, ends), xp.minimum(starts, ends))
        # Pointing to the parent's parent halves the depth of every tree.
        while bool(((higher := roots.take(roots)) != roots).any()):
            roots = higher
    numbers = xp.cumsum(roots == vertices) - 1
    return Components(int(numbers[-1]) + 1, numbers[roots])
