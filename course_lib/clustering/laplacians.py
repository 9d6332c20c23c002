"""The three Laplacians of a graph."""

from typing import Any

from course_lib.clustering.affinity import as_affinity, from_edges, row_sums
from course_lib.core.backend import Array, is_sparse, namespace
from course_lib.core.validation import check_choice

KINDS = ("unnormalized", "symmetric", "random_walk")


def degrees(A: Any) -> Array:
    r"""The degrees :math:`d_i = \sum_j A_{ij}` of a dense or sparse graph, with shape (n,)."""
    return row_sums(as_affinity(A))


def laplacian(A: Any, kind: str = "unnormalized") -> Array:
    r"""The Laplacian :math:`L = D - A` of a graph, or one of its two normalised forms.

    D is the diagonal matrix of degrees. L measures how much a vector varies along the edges:

    .. math:: v^\top L v = \tfrac12 \sum_{ij} A_{ij} (v_i - v_j)^2.

    Parameters
    ----------
    A : dense or sparse array of shape (n, n)
        Symmetric, with no negative weight. A loop :math:`A_{ii}` counts in D and cancels in L.
    kind : {"unnormalized", "symmetric", "random_walk"}
        :math:`L`, :math:`D^{-1/2} L D^{-1/2}` or :math:`D^{-1} L`.

    Returns
    -------
    array of shape (n, n)
        Dense if `A` is dense, and otherwise a CSR matrix, made in time proportional to the number
        of edges. The row of a vertex with no edge is zero in all three kinds, so that it counts
        as a component.
    """
    return build_laplacian(as_affinity(A), check_choice(kind, "kind", KINDS))


def vertex_masses(A: Array, kind: str) -> Array:
    """What each vertex adds to the size of its cluster: 1 in RatioCut, its degree in NCut."""
    xp = namespace(A)
    if kind == "unnormalized":
        return xp.ones(A.shape[0], dtype=A.dtype)
    masses = row_sums(A)
    # A vertex with no edge has a zero row in L, so any positive mass serves.
    masses[masses == 0] = float(masses.max()) or 1.0
    return masses


def build_laplacian(A: Array, kind: str) -> Array:
    """`laplacian`, for a graph that `as_affinity` has passed."""
    xp = namespace(A)
    vertices = xp.arange(A.shape[0])
    masses = vertex_masses(A, kind)
    left, right = (xp.sqrt(masses),) * 2 if kind == "symmetric" else (masses, xp.ones_like(masses))
    # Loops are dropped first. Cancelling a heavy loop would round light edges away.
    if not is_sparse(A):
        L = 0 - A
        L[vertices, vertices] = 0
        L[vertices, vertices] = 0 - row_sums(L)
        L /= left[:, None]
        L /= right
        return L
    entries, links = A.tocoo(), A.copy()
    links.data *= entries.row != entries.col
    diagonal = from_edges(vertices, vertices, row_sums(links) / left / right, A.shape)
    links.data = links.data / left.take(entries.row) / right.take(entries.col)
    return diagonal - links
