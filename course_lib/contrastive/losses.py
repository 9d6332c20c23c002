r"""InfoNCE: the cross-entropy of picking one's positive out of a crowd.

With the Gaussian kernel, point i picks j with the chance :math:`q_{ij}` of `neighbor_softmax`, at
:math:`\beta = 1/(2\tau)`. NT-Xent, the form in the SimCLR paper, uses cosines. Between unit
vectors :math:`-\|u-v\|^2/2 = u^\top v - 1`, so on the sphere the two are one loss.
"""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend, to_host
from course_lib.core.blocks import even_blocks, map_blocks, row_blocks
from course_lib.core.distances import column_means, row_dots, squared_norms
from course_lib.core.replay import matmul
from course_lib.core.softmax import neighbor_softmax, row_softmax, spring_gradient
from course_lib.core.validation import as_floats, as_points, check_number, require_same_device


def log_softmax(logits: Any) -> Array:
    r"""The logarithm of a row softmax, :math:`a_{ij} - \ln\sum_l e^{a_{il}}`, with no overflow.

    `logits` is a finite array of shape (n, m), and the result has the same shape.
    """
    logits = as_points(logits, "logits")
    # Shifting first keeps the small differences between large logits.
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - row_softmax(shifted.copy())[1][:, None]


def anchor_info_nce(anchors: Any, positives: Any, negatives: Any, tau: float = 0.5) -> Array:
    r"""InfoNCE as it is first defined: one anchor, its positive, and negatives of its own.

    .. math:: -\ln\frac{k(a, p)}{k(a, p) + \sum_l k(a, n_l)},
              \qquad k(x, y) = e^{-\|x-y\|^2/(2\tau)}

    Parameters
    ----------
    anchors, positives : arrays of shape (m, d)
    negatives : array of shape (m, M, d)
    tau : float
        The temperature.

    Returns
    -------
    array of shape (m,)
        The loss of each anchor, in O(m M d) time.
    """
    anchors, tau = as_points(anchors, "anchors"), check_number(tau, "tau")
    positives = as_points(positives, "positives", like=anchors)
    negatives = as_floats(negatives, "negatives")
    require_same_device(negatives, anchors, "negatives")
    m, d = anchors.shape
    if len(positives) != m or negatives.ndim != 3 or negatives.shape[::2] != (m, d):
        raise ValueError(
            f"positives must have shape ({m}, {d}) and negatives ({m}, M, {d}), to match the "
            f"anchors, but they have shapes {positives.shape} and {negatives.shape}."
        )
    crowd = namespace(anchors).concatenate([positives[:, None], negatives], axis=1)
    return -log_softmax(squared_norms(crowd - anchors[:, None]) / (-2 * tau))[:, 0]


def info_nce(Z: Any, positives: Any = None, tau: float = 0.5) -> tuple[float, Array]:
    r"""InfoNCE with the Gaussian kernel, averaged over the rows of `Z`, and its gradient.

    .. math:: -\frac1n\sum_i \ln\frac{e^{-\|z_i-z_{p(i)}\|^2/(2\tau)}}
                                     {\sum_{l\ne i} e^{-\|z_i-z_l\|^2/(2\tau)}}

    It takes O(n^2 d) time, a few rows at a time.

    Parameters
    ----------
    Z : array of shape (n, d)
    positives : integer array of shape (n,), optional
        The row p(i) that row i should pick, never i itself. By default `Z` stacks the first
        views of n/2 objects on their second views, so rows i and i + n/2 pick each other.
    tau : float
        The temperature.

    Returns
    -------
    loss : float
    gradient : array of shape (n, d)
    """
    Z = as_points(Z, "Z", min_rows=2)
    positives, beta = _positives_of(Z, positives), 1 / (2 * check_number(tau, "tau"))
    xp, n = namespace(Z), len(Z)
    Z = Z - column_means(Z)
    losses, gradient = beta * squared_norms(Z - Z[positives]), xp.zeros_like(Z)
    for rows in row_blocks(n, n, Z, min_rows=128):
        surplus, log_normalizers = neighbor_softmax(Z, beta, rows)
        losses[rows] += log_normalizers
        # A spring of stiffness 1 pulls in the positive, and one of -q_ij pushes each j away.
        surplus[xp.arange(len(surplus)), positives[rows]] -= 1
        gradient -= spring_gradient(surplus, Z, rows)
    # Rounding can take a loss of almost zero just below it.
    return float(xp.maximum(losses, 0).mean()), gradient * (beta / n)


def nt_xent(Z: Any, positives: Any = None, tau: float = 0.5) -> tuple[float, Array]:
    r"""SimCLR's loss, InfoNCE on cosines, averaged over the rows of `Z`, and its gradient.

    .. math:: -\frac1n\sum_i \ln\frac{e^{u_i^\top u_{p(i)}/\tau}}
                                     {\sum_{l\ne i} e^{u_i^\top u_l/\tau}},
              \qquad u_i = z_i/\|z_i\|

    The arguments, results and cost are those of `info_nce`. The gradient is in `Z`, not in the
    unit vectors. A row of zeros has no direction, and has cosine zero with every row.
    """
    Z = as_points(Z, "Z", min_rows=2)
    losses, gradient = nt_xent_by_row(Z, _positives_of(Z, positives), check_number(tau, "tau"))
    return float(namespace(Z).maximum(losses, 0).mean()), gradient


def nt_xent_by_row(Z: Array, positives: Array, tau: float) -> tuple[Array, Array]:
    """`nt_xent` for the training loop: it validates nothing, and never waits for the device."""
    xp, n = namespace(Z), len(Z)
    U, lengths = unit_rows(Z)
    scaled = U / tau
    losses = -row_dots(scaled, U[positives])

    def gradient_from(rows: slice) -> Array:
        logits = matmul(scaled[rows], U.T)
        logits.ravel()[rows.start :: n + 1] = -np.inf  # No row picks itself.
        surplus, log_normalizers = row_softmax(logits)
        # A mask, because indexing by pairs takes a GPU several calls.
        surplus -= positives[rows, None] == xp.arange(n)
        losses[rows] += log_normalizers
        d_U = matmul(surplus.T, scaled[rows])
        d_U[rows] += matmul(surplus, scaled)
        return d_U

    d_U = reduce(add, map_blocks(gradient_from, even_blocks(n, n, Z, min_rows=128), Z))
    # Stretching z changes nothing, so only the part of the gradient across u gets back to z.
    return losses, (d_U - row_dots(d_U, U)[:, None] * U) / (n * lengths)


def unit_rows(Z: Array) -> tuple[Array, Array]:
    """Each row over its length, and those lengths as a column. A zero row is divided by 1."""
    lengths = namespace(Z).sqrt(squared_norms(Z))[:, None]
    lengths += lengths == 0
    return Z / lengths, lengths


def other_views(n: int) -> np.ndarray:
    """For n rows that stack first views on second views, the row of each one's other view."""
    if n % 2:
        raise ValueError(
            f"Z has {n} rows, so it cannot stack two views of each object. "
            "Pass an even number of rows, or say who picks whom with `positives`."
        )
    return np.roll(np.arange(n), n // 2)


def as_picks(picks: Any, name: str, like: Array) -> Array:
    """`picks`, whose last axis names one row of `like` for each row, on the device of `like`."""
    picks, n = np.asarray(to_host(picks)), len(like)
    if picks.dtype.kind not in "iu" or picks.shape[-1:] != (n,):
        raise ValueError(
            f"{name} must hold one integer for each of the {n} points, "
            f"but has shape {picks.shape} and dtype {picks.dtype}."
        )
    if ((picks < 0) | (picks >= n)).any():
        raise ValueError(f"{name} must hold row numbers from 0 to {n - 1}.")
    if (picks == np.arange(n)).any():
        raise ValueError(f"{name} has a point that picks itself. Each must pick another.")
    return to_backend(picks, like)


def _positives_of(Z: Array, positives: Any) -> Array:
    picks = as_picks(other_views(len(Z)) if positives is None else positives, "positives", Z)
    if picks.ndim != 1:
        raise ValueError(f"positives must be a 1D array, but has shape {picks.shape}.")
    return picks
