"""A graph is its affinity matrix A: symmetric, never negative, dense or sparse.

These helpers let the rest of the package treat the dense and the sparse kind alike.
"""

from typing import Any

import numpy as np

from course_lib.core.backend import Array, is_sparse, namespace, scipy_module
from course_lib.core.validation import as_floats

# A and its transpose may differ by this share of the largest weight, which is only rounding.
ASYMMETRY_ALLOWED = 1e-5


def as_affinity(A: Any, name: str = "A") -> Array:
    """`A` as an exactly symmetric float array or CSR matrix. Never write to the result."""
    if not is_sparse(A):
        A = as_floats(A, name)
    if A.ndim != 2 or A.shape[0] != A.shape[1] or A.shape[0] == 0:
        raise ValueError(
            f"{name} must be a square affinity matrix, with a row and a column for each vertex, "
            f"but has shape {A.shape}."
        )
    if is_sparse(A):
        A = scipy_module("sparse", A).csr_matrix(A.tocsr(), copy=True)
        A.data = as_floats(A.data, name)
        A.sum_duplicates()
    lightest, heaviest = _extremes(A)
    if lightest < 0:
        raise ValueError(f"{name} has a negative weight ({lightest:g}). Affinities are at least 0.")
    _, asymmetry = _extremes(A - A.T)
    if asymmetry > ASYMMETRY_ALLOWED * heaviest:
        raise ValueError(
            f"{name} is not symmetric: the two directions of an edge differ by {asymmetry:g}. "
            f"Pass ({name} + {name}.T) / 2 to give each edge their mean."
        )
    return (A + A.T) * 0.5 if asymmetry else A


def _extremes(A: Array) -> tuple[float, float]:
    weights = stored_entries(A)
    return (float(weights.min()), float(weights.max())) if weights.size else (0.0, 0.0)


def stored_entries(A: Array) -> Array:
    """The array that holds the numbers of `A`. Writing to it changes `A`."""
    return A.data if is_sparse(A) else A


def from_edges(rows: Array, columns: Array, weights: Array, shape: tuple[int, int]) -> Array:
    """The CSR matrix with the given entries, on their device. Repeated entries add up."""
    places = (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
    return scipy_module("sparse", weights).coo_matrix((weights, places), shape=shape).tocsr()


def row_sums(A: Array) -> Array:
    """The sum of each row, as a 1-D array."""
    return A @ namespace(A).ones(A.shape[1], dtype=A.dtype)
