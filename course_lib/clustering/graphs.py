"""Similarity graphs: from points or pixels to a symmetric affinity matrix with no loops."""

import math
from typing import Any

import numpy as np

from course_lib.clustering.affinity import from_edges
from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import row_blocks
from course_lib.core.distances import pair_squared_distances, squared_distances
from course_lib.core.progress import progress
from course_lib.core.validation import (
    as_floats,
    as_points,
    check_choice,
    check_count,
    check_number,
    require_memory,
)
from course_lib.neighbors import nearest_neighbors


def knn_graph(X: Any, k: int, symmetrize: str = "either") -> Array:
    """Join each point to its k nearest neighbours, at the cost of `nearest_neighbors`.

    Parameters
    ----------
    X : array of shape (n, d)
    k : int
        A point is not its own neighbour. Ties go to the lower index.
    symmetrize : {"either", "both", "mean"}
        Being a neighbour is not mutual. An edge has weight 1 if ``"either"`` end chose the other,
        or only if ``"both"`` did. ``"mean"`` gives it 1/2 for each end that did.

    Returns
    -------
    CSR matrix of shape (n, n)
    """
    check_choice(symmetrize, "symmetrize", ("either", "both", "mean"))
    distances, neighbors = nearest_neighbors(X, k)
    xp, (n, k) = namespace(neighbors), neighbors.shape
    halves = xp.full(n * k, 0.5, dtype=distances.dtype)
    A = _undirected(xp.arange(n * k) // k, neighbors.ravel(), halves, n)
    if symmetrize != "mean":
        A.data = xp.ceil(A.data) if symmetrize == "either" else xp.floor(A.data)
        A.eliminate_zeros()
    return A


def epsilon_graph(X: Any, epsilon: float) -> Array:
    r"""Join two points, with weight 1, if :math:`\|x_i - x_j\| \le \varepsilon`.

    It takes O(n² d) time, and memory for the edges alone.

    Parameters
    ----------
    X : array of shape (n, d)
    epsilon : float

    Returns
    -------
    CSR matrix of shape (n, n)

    Raises
    ------
    MemoryError
        As soon as the edges found are too many to hold.
    """
    X = as_points(X)
    epsilon = check_number(epsilon, "epsilon")
    xp, n = namespace(X), len(X)
    pairs, n_edges = [], 0
    for rows in progress(row_blocks(n, n, X, min_rows=256), "Joining points"):
        # The fast distances only shortlist, so that rounding cannot drop a pair at epsilon.
        i, j = xp.nonzero(xp.sqrt(squared_distances(X[rows], X[rows.start :])) <= 1.01 * epsilon)
        i, j = i + rows.start, j + rows.start
        joined = (i < j) & (xp.sqrt(pair_squared_distances(X, X, i, j)) <= epsilon)
        pairs.append(xp.stack([i[joined], j[joined]]).astype(np.int32))
        n_edges += 2 * pairs[-1].shape[1]
        require_memory((n_edges, 3), X, "The list of edges", "Lower epsilon, or use knn_graph.")
    starts, ends = xp.concatenate(pairs, axis=1)
    return _undirected(starts, ends, xp.ones(len(starts), dtype=X.dtype), n)


def gaussian_graph(X: Any, sigma: float | None = None) -> Array:
    r"""Join all pairs, with :math:`A_{ij} = \exp(-\|x_i - x_j\|^2 / 2\sigma^2)`, in O(n² d) time.

    Parameters
    ----------
    X : array of shape (n, d)
    sigma : float, optional
        By default each point has a width of its own, narrow where points are dense, and
        :math:`\sigma_i \sigma_j` stands for :math:`\sigma^2`. A typical point gives the weight
        :math:`e^{-3}` to its :math:`\lceil\ln n\rceil`-th nearest neighbour, not counting copies
        of the point. That follows the units of `X`.

    Returns
    -------
    dense array of shape (n, n), with a zero diagonal

    Raises
    ------
    MemoryError
        If the result is too large to hold.
    """
    X = as_points(X, min_rows=2)
    xp, n = namespace(X), len(X)
    require_memory((n, n), X, "The Gaussian graph", "Use knn_graph, which is sparse.")
    A = squared_distances(X)
    if sigma is None:
        widths = _local_widths(A)
    else:
        widths = xp.full(n, check_number(sigma, "sigma"), dtype=A.dtype)
    # A matrix product need not round (i, j) and (j, i) alike.
    A = A + A.T
    for rows in row_blocks(n, n, X):
        A[rows] /= -4 * widths[rows, None] * widths
    xp.exp(A, out=A)
    xp.fill_diagonal(A, 0)
    return A


def _local_widths(squared: Array) -> Array:
    """A width for each point, from all squared distances (after Zelnik-Manor and Perona, 2004).

    One width cannot both bridge the gaps along a sparse ring and keep it apart from a dense one.
    A point's nearest neighbours are too few to tell its density, so the distance to the 2√n-th
    says how the widths vary, and the near neighbours say only how large they are on the whole.
    """
    xp, n = namespace(squared), len(squared)
    near, far = xp.empty((2, n), dtype=squared.dtype)
    near_rank, far_rank = math.ceil(math.log(n)), min(math.ceil(2 * math.sqrt(n)), n - 1)
    for rows in row_blocks(n, 4 * n, squared):
        block = squared[rows]
        others = xp.sort(xp.where(block > 0, block, block.max(axis=1, keepdims=True)), axis=1)
        near[rows], far[rows] = others[:, near_rank - 1], others[:, far_rank - 1]
    if not bool(far.all()):
        return xp.ones_like(far)
    # Among small clusters, `far` measures the gaps between them. So `near` sets a floor.
    return xp.sqrt(xp.maximum(far / xp.median(far) * xp.median(near), near / 4) / 6)


def image_graph(image: Any, sigma: float | None = None, floor: float = 1e-4) -> Array:
    r"""Join each pixel to the four beside it, the more strongly the closer their colours c.

    .. math:: A_{ij} = \exp(-\|c_i - c_j\|^2 / 2\sigma^2) + \text{floor}

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, channels)
    sigma : float, optional
        By default, the root-mean-square difference between adjacent pixels.
    floor : float
        Keeps a stray pixel attached, which would otherwise be the cheapest thing to cut off.

    Returns
    -------
    CSR matrix with a row for each pixel, in the order of ``image.ravel()`` for a grey image
    """
    image = as_floats(image, "image")
    if image.ndim not in (2, 3) or image.size == 0:
        raise ValueError(
            f"image must have shape (height, width) or (height, width, channels): {image.shape}."
        )
    floor = check_number(floor, "floor", closed=True)
    xp, n = namespace(image), math.prod(image.shape[:2])
    check_count(n, "The number of pixels", low=2)
    pixels, colors = xp.arange(n).reshape(image.shape[:2]), image.reshape(n, -1)
    starts = xp.concatenate([pixels[:, :-1].ravel(), pixels[:-1].ravel()])
    ends = xp.concatenate([pixels[:, 1:].ravel(), pixels[1:].ravel()])
    squared = pair_squared_distances(colors, colors, starts, ends)
    variance = (float(squared.mean()) or 1) if sigma is None else check_number(sigma, "sigma") ** 2
    return _undirected(starts, ends, xp.exp(squared / (-2 * variance)) + floor, n)


def _undirected(starts: Array, ends: Array, weights: Array, n: int) -> Array:
    one_way = from_edges(starts, ends, weights, (n, n))
    return one_way + one_way.T
