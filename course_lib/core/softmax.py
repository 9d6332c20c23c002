r"""The course's thread: a row softmax of negative squared distances.

.. math:: q_{ij} = \frac{\exp(-\beta\|z_i-z_j\|^2)}{\sum_{l\ne i}\exp(-\beta\|z_i-z_l\|^2)},
          \qquad q_{ii} = 0,

is the chance that point i picks j as its neighbour. NCA wants the pick to share i's label,
InfoNCE wants it to be a view of the same image, and SNE wants it to match the pick in the input
space. All three losses depend on Z through squared distances alone, so all three gradients are
sums of springs, which `spring_gradient` adds up.

These are inner loops: their callers validate the input.
"""

import math
from collections.abc import Callable

import numpy as np

from course_lib.core.backend import Array, namespace, on_gpu
from course_lib.core.distances import squared_norms

ALL_ROWS = slice(None)


def row_softmax(logits: Array, excluded: Array = None) -> tuple[Array, Array]:
    r"""Turn each row into probabilities :math:`e^{a_{ij}} / \sum_l e^{a_{il}}`, **in place**.

    Parameters
    ----------
    logits : float array of shape (n, m)
        Overwritten by the probabilities.
    excluded : integer array of shape (n,), optional
        One column of each row that gets probability zero.

    Returns
    -------
    probabilities : array of shape (n, m)
        On a CPU, those below 1e-19 (1e-154 in float64) are raised to about that size, since
        numbers near underflow slow it badly. Take logarithms as ``logit - log_normalizer``.
    log_normalizers : array of shape (n,)
        :math:`\ln\sum_l e^{a_{il}}`.
    """
    return _normalized(*_row_weights(logits, excluded))


def _row_weights(logits: Array, excluded: Array) -> tuple[Array, Array]:
    xp = namespace(logits)
    left_out = None if excluded is None else (xp.arange(len(logits)), excluded)
    if left_out is not None:
        logits[left_out] = -np.inf
    # Subtracting the row's maximum changes no ratio, and keeps exp from overflowing.
    peaks = logits.max(axis=1)
    logits -= peaks[:, None]
    if not on_gpu(logits):
        np.maximum(logits, math.log(np.finfo(logits.dtype).tiny) / 2, out=logits)
    weights = xp.exp(logits, out=logits)
    if left_out is not None:
        weights[left_out] = 0
    return weights, peaks


def _normalized(weights: Array, log_scales: Array) -> tuple[Array, Array]:
    totals = weights.sum(axis=1)
    weights *= 1 / totals[:, None]
    return weights, log_scales + namespace(totals).log(totals)


def neighbor_softmax(Z: Array, beta: float = 1.0, rows: slice = ALL_ROWS) -> tuple[Array, Array]:
    r"""The given rows of q, in O(n d) time a row.

    Parameters
    ----------
    Z : array of shape (n, d), with n at least 2
        Centre it first: the distances come from a matrix product, which an offset spoils.
    beta : float
    rows : slice

    Returns
    -------
    q : array of shape (number of rows, n)
    log_normalizers : array of shape (number of rows,)
        :math:`\ln\sum_{l\ne i}\exp(-\beta\|z_i-z_l\|^2)`.
    """
    return _normalized(*neighbor_weights(Z, beta, rows))


def neighbor_weights(Z: Array, beta: float = 1.0, rows: slice = ALL_ROWS) -> tuple[Array, Array]:
    """The numerators of `neighbor_softmax` over the largest of their row, and that one's log."""
    xp, norms = namespace(Z), squared_norms(Z)
    # One product gives beta (2 z_i'z_j - |z_j|^2). The third term is the same all along row i.
    padded = xp.concatenate([Z, norms[:, None]], axis=1)
    pickers = 2 * beta * padded[rows]
    pickers[:, -1] = -beta
    weights, peaks = _row_weights(pickers @ padded.T, xp.arange(*rows.indices(len(Z))))
    return weights, peaks - beta * norms[rows]


def spring_gradient(W: Array, Z: Array, rows: slice = ALL_ROWS, scales: Array = None) -> Array:
    r"""The gradient in Z of :math:`\sum_{ij} W_{ij}\|z_i-z_j\|^2`, with W held fixed.

    It is :math:`2\,L(W + W^\top)\,Z`, where :math:`L(A) = \operatorname{diag}(A1) - A`.

    Parameters
    ----------
    W : dense or sparse array of shape (number of rows, n)
        The given rows of the stiffness matrix. The gradients of blocks of rows add up.
    Z : array of shape (n, d)
    rows : slice
    scales : array of shape (number of rows, 1), optional
        The stiffness is ``scales * W``. Scaling the thin factors spares two passes over W.

    Returns
    -------
    array of shape (n, d)
    """

    def both_ways(V: Array) -> Array:
        product = W.T @ (V[rows] if scales is None else scales * V[rows])
        product[rows] += W @ V if scales is None else scales * (W @ V)
        return product

    return 2 * laplacian_product(both_ways, Z)


def laplacian_product(times: Callable[[Array], Array], Z: Array) -> Array:
    """``L(S) @ Z``, for the matrix S that `times` multiplies by."""
    xp = namespace(Z)
    # A column of ones makes the same product give the row sums of S as well.
    pulls = times(xp.concatenate([Z, xp.ones((len(Z), 1), dtype=Z.dtype)], axis=1))
    return pulls[:, -1:] * Z - pulls[:, :-1]
