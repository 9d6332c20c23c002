"""A rough inverse of a Laplacian, from a tower of ever smaller graphs.

Multiplying by L carries news across one edge, so on a path of n vertices a method that only
multiplies needs about n steps. Multigrid takes short cuts. Averaging with the neighbours removes
the jagged part of an error. The smooth part that is left is nearly constant on small groups of
vertices, so it can be removed on the smaller graph that has one vertex for each group.

Only the speed of the eigensolver depends on this module: it checks its answer against L itself.
"""

from collections.abc import Callable

import numpy as np

from course_lib.clustering.affinity import from_edges
from course_lib.clustering.components import Components, join
from course_lib.core.backend import Array, is_sparse, namespace, to_backend
from course_lib.core.edges import edges
from course_lib.core.sums import max_by_index, sum_by_index

# A graph this small is inverted outright.
SMALLEST_GRAPH = 200
# A full averaging step would make an error that alternates in sign swing for ever.
DAMPING = 0.8
# A correction that is constant on groups is a staircase. It looks costlier than the smooth ramp
# that it stands for, and so comes out too short.
OVERCORRECTION = 1.6


def rough_inverse(
    L: Array, masses: Array, shift: float, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """A function that takes an (n, b) array R to roughly ``inv(L + shift * I) @ R``.

    `L` is a Laplacian with its rows and columns divided by ``sqrt(masses)``. Building the function
    and calling it each cost a few passes over the edges.
    """
    xp, n = namespace(masses), len(masses)
    if n <= SMALLEST_GRAPH:
        values, vectors = xp.linalg.eigh(L.toarray() if is_sparse(L) else L)
        scaled = vectors / (xp.abs(values) + shift)
        return lambda R: scaled @ (vectors.T @ R)
    steps = (DAMPING / (L.diagonal() + shift))[:, None]
    n_groups, groups = _strongly_tied_groups(L, rng)
    if n_groups == n:
        return lambda R: steps * R
    group_masses = sum_by_index(groups, masses, n_groups)
    shares = xp.sqrt(masses / group_masses[groups])
    gather = from_edges(groups, xp.arange(n), shares, (n_groups, n))
    spread = from_edges(xp.arange(n), groups, OVERCORRECTION * shares, (n, n_groups))
    coarse_inverse = rough_inverse(gather @ (gather @ L).T, group_masses, shift, rng)

    def solve(R: Array) -> Array:
        V = steps * R
        V += spread @ coarse_inverse(gather @ (R - L @ V))
        V += steps * (R - L @ V)
        return V

    return solve


def _strongly_tied_groups(L: Array, rng: np.random.Generator) -> Components:
    """Join each vertex to its strongest neighbour, which at least halves their number."""
    xp, n = namespace(L), L.shape[0]
    i, j, entries = edges(L)
    rows, columns, entries = map(xp.concatenate, ([i, j], [j, i], [entries, entries]))
    # Without the noise, equal or steadily rising weights would chain into one long group.
    strengths = entries * to_backend(rng.uniform(-1.5, -1, len(entries)), L)
    chosen = xp.flatnonzero(strengths == max_by_index(rows, xp.maximum(strengths, 0), n)[rows])
    return join(n, rows[chosen], columns[chosen])
