"""The output side: the map's probabilities Q, the loss KL(P || Q), and its gradient."""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from course_lib.core.backend import Array, is_sparse, namespace
from course_lib.core.blocks import map_blocks, row_blocks
from course_lib.core.distances import column_means
from course_lib.core.softmax import neighbor_softmax, row_softmax, spring_gradient
from course_lib.core.validation import as_points, check_choice, require_memory
from course_lib.embedding.affinities import as_affinities
from course_lib.embedding.repulsion import exact_repulsion

VARIANTS = ("sne", "symmetric_sne", "tsne")


def as_problem(P: Any, Z: Any, variant: str, name: str = "Z") -> tuple[Array, Array]:
    """The affinities and the map, checked against each other and against the variant."""
    check_choice(variant, "variant", VARIANTS)
    Z = as_points(Z, name, min_rows=2)
    return as_affinities(P, "P", joint=variant != "sne", points=Z), Z


def require_all_pairs(Z: Array) -> None:
    """Refuse a map whose Q, with the temporaries beside it, is too large to hold."""
    way_out = "Large maps need t-SNE with a sparse P: use TSNE, embed or kl_divergence."
    require_memory((2, len(Z), len(Z)), Z, "Q with its kernel", way_out)


def map_affinities(Z: Any, variant: str = "tsne") -> Array:
    r"""The probabilities Q that a map gives to its pairs, in O(n^2) time and memory.

    Parameters
    ----------
    Z : array of shape (n, d)
    variant : {"tsne", "symmetric_sne", "sne"}
        :math:`q_{ij}\propto 1/(1+d_{ij}^2)` over all ordered pairs,
        :math:`\exp(-d_{ij}^2)` over all ordered pairs, or :math:`\exp(-d_{ij}^2)` over each row.

    Returns
    -------
    array of shape (n, n), with a zero diagonal
    """
    check_choice(variant, "variant", VARIANTS)
    Z = as_points(Z, "Z", min_rows=2)
    require_all_pairs(Z)
    return _q_and_stiffness(Z, variant)[0]


def _q_and_stiffness(Z: Array, variant: str) -> tuple[Array, Array]:
    """Q, and how fast the kernel's logarithm falls as the squared distance grows."""
    xp = namespace(Z)
    # A map has few columns, so plain subtraction is as quick as a matrix product.
    D = reduce(iadd, (xp.square(z[:, None] - z) for z in xp.ascontiguousarray(Z.T)))
    if variant == "tsne":
        D += 1
        u = xp.divide(1, D, out=D)
        xp.fill_diagonal(u, 0)
        return u * (1 / u.sum()), u
    Q, log_row_sums = row_softmax(-D, excluded=xp.arange(len(Z)))
    if variant == "symmetric_sne":
        # Picking a pair is picking a row, in proportion to its sum, and then a column in it.
        Q *= row_softmax(log_row_sums[None])[0].T
    return Q, 1


def dense_gradient(P: Array, Z: Array, variant: str, exaggeration: float = 1.0) -> Array:
    """The gradient for a dense P, unchecked: each pair is a spring of stiffness (p - q) u."""
    Q, u = _q_and_stiffness(Z, variant)
    springs = (P if exaggeration == 1 else exaggeration * P) - Q
    springs *= u
    return spring_gradient(springs, Z - column_means(Z))


def kl_and_gradient(P: Any, Z: Any, variant: str = "tsne") -> tuple[float, Array]:
    r"""`kl_divergence` and its exact gradient in Z, in O(n^2) time and memory.

    .. math:: \frac{\partial\,\mathrm{KL}}{\partial z_i}
              = 2\sum_j (p_{ij}-q_{ij}+p_{ji}-q_{ji})\,u_{ij}\,(z_i-z_j),

    where :math:`u_{ij}` is :math:`1/(1+d_{ij}^2)` for t-SNE and 1 for the Gaussian kernel. For a
    joint P this is :math:`4\sum_j (p_{ij}-q_{ij})\,u_{ij}\,(z_i-z_j)`.

    Parameters
    ----------
    P : dense or sparse array of shape (n, n)
        Conditional affinities for ``"sne"``, and joint ones otherwise.
    Z : array of shape (n, d)
    variant : {"tsne", "symmetric_sne", "sne"}

    Returns
    -------
    kl : float
    gradient : array of shape (n, d)
    """
    P, Z = as_problem(P, Z, variant)
    require_all_pairs(Z)
    gradient = dense_gradient(P.toarray() if is_sparse(P) else P, Z, variant)
    return divergence(P, Z, variant), gradient.astype(Z.dtype)


def kl_divergence(P: Any, Z: Any, variant: str = "tsne") -> float:
    r"""The exact loss :math:`\sum_{i\ne j} p_{ij}\ln(p_{ij}/q_{ij})`, for a map of any size.

    It works in blocks and in float64, in O(n^2) time, and never holds Q.

    Parameters
    ----------
    P : dense or sparse array of shape (n, n)
        Conditional affinities for ``"sne"``, whose loss is the sum of its n rows' divergences,
        and joint ones otherwise.
    Z : array of shape (n, d)
    variant : {"tsne", "symmetric_sne", "sne"}
    """
    return divergence(*as_problem(P, Z, variant), variant)


def divergence(P: Array, Z: Array, variant: str, normalizer: Array = None) -> float:
    """`kl_divergence`, unchecked. A caller that knows t-SNE's `normalizer` saves O(n^2) time."""
    xp, n = namespace(Z), len(Z)
    Z = Z.astype(np.float64)
    Z -= column_means(Z)
    log_normalizers = _log_normalizers(Z, variant, normalizer)
    columns = xp.ascontiguousarray(Z.T)

    def terms(rows: slice) -> Array:
        i, j, p = _entries(P, rows)
        D = sum(xp.square(z[i] - z[j]) for z in columns)
        log_q = -(xp.log1p(D) if variant == "tsne" else D) - log_normalizers[i]
        return (p * (xp.log(xp.where(p > 0, p, 1)) - log_q)).sum()

    row_length = P.nnz // n if is_sparse(P) else n
    return float(sum(map_blocks(terms, row_blocks(n, 8 * row_length, Z), Z)))


def _entries(P: Array, rows: slice) -> tuple[Array, Array, Array]:
    """Row numbers, column numbers and float64 values of these rows, which broadcast together."""
    if is_sparse(P):
        block = P[rows].tocoo()
        return rows.start + block.row, block.col, block.data.astype(np.float64)
    index = namespace(P).arange(len(P))
    return index[rows, None], index, P[rows].astype(np.float64)


def _log_normalizers(Z: Array, variant: str, normalizer: Array) -> Array:
    """For each row, the logarithm of the sum that its kernel values are divided by."""
    xp, n = namespace(Z), len(Z)
    if variant == "tsne":
        normalizer = exact_repulsion(Z).normalizer if normalizer is None else normalizer
        return xp.zeros(n) + xp.log(normalizer)
    blocks = map_blocks(lambda rows: neighbor_softmax(Z, rows=rows)[1], row_blocks(n, n, Z), Z)
    by_row = xp.concatenate(list(blocks))
    return by_row if variant == "sne" else xp.zeros(n) + row_softmax(by_row[None])[1]
