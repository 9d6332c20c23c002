"""Labelled points, sorted by class: the form in which every loss of this package sees its data.

Each loss compares all pairs of points, a block of rows at a time, and treats classmates and
strangers differently. Once the points are sorted, the classmates of a block lie in one narrow
window of columns, and only that window needs its labels compared.
"""

from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend, to_host
from course_lib.core.blocks import even_blocks
from course_lib.core.distances import column_means, squared_norms
from course_lib.core.validation import as_labels, as_points

#: Stands for a partner that does not exist, as the classmate of a point alone in its class.
NOBODY = -1

# Each block also makes a few passes over all the points, which this many rows outweigh.
MIN_BLOCK_ROWS = 256


class Block(NamedTuple):
    """Some rows, and the window of columns that holds all their classmates."""

    rows: slice
    window: slice


class SortedPoints:
    """`X` and `y`, validated and sorted by class.

    Attributes
    ----------
    X : array of shape (n, d)
        Centred, since no distance changes and the matrix products lose fewer digits.
    codes : integer array of shape (n,)
        The class of each sorted row, counted from zero.
    order : integer array of shape (n,)
        The caller's number for each sorted row.
    classes, sizes, starts : host arrays
        The label of each class, its number of points and its first row.
    blocks : list of Block
    """

    def __init__(self, X: Any, y: Any) -> None:
        X = as_points(X, min_rows=2)
        self.classes, codes = as_labels(y, X)
        if len(self.classes) < 2:
            raise ValueError(
                f"y has only one class, {self.classes.tolist()[0]!r}, and needs two or more."
            )
        codes = to_host(codes)
        order = np.argsort(codes, kind="stable")
        codes = codes[order]
        self.order, self.codes = to_backend(order, X), to_backend(codes, X)
        self.X = X[self.order] - column_means(X)
        self.sizes = np.bincount(codes)
        ends = np.cumsum(self.sizes)
        self.starts = ends - self.sizes
        self.blocks = [
            Block(rows, slice(int(self.starts[codes[rows][0]]), int(ends[codes[rows][-1]])))
            for rows in even_blocks(len(X), len(X), X, min_rows=MIN_BLOCK_ROWS)
        ]

    def same_class(self, block: Block) -> Array:
        """For each row of `block`, whether each column of its window shares its label."""
        return self.codes[block.rows, None] == self.codes[block.window]

    def distances_to_strangers(self, Z: Array, block: Block) -> Array:
        """Squared distances from the rows of `block` to every row of `Z`, huge for classmates."""
        D = block_distances(Z[block.rows], Z)
        # Not infinity, which would give NaN when it is multiplied by a weight of zero.
        huge = np.finfo(D.dtype).max
        D[:, block.window] = namespace(Z).where(self.same_class(block), huge, D[:, block.window])
        return D

    def to_sorted(self, partners: Array) -> Array:
        """Renumber a table with a row of partners for each point, from the caller's order."""
        return _renumber(partners[self.order], namespace(partners).argsort(self.order))

    def to_original(self, partners: Array) -> Array:
        """Undo `to_sorted`."""
        return _renumber(partners[namespace(partners).argsort(self.order)], self.order)


def _renumber(partners: Array, new_numbers: Array) -> Array:
    return namespace(partners).where(partners == NOBODY, NOBODY, new_numbers[partners])


def block_distances(U: Array, V: Array) -> Array:
    """Squared distances between centred points, by one matrix product and with no checks."""
    D = (-2 * U) @ V.T
    D += squared_norms(V)
    D += squared_norms(U)[:, None]
    return D


def map_and_points(A: Any, X: Any, y: Any) -> tuple[Array, SortedPoints]:
    """Validate the three arguments that every loss takes. `A` gets the precision of `X`."""
    points = SortedPoints(X, y)
    return as_points(A, "A", like=points.X).astype(points.X.dtype, copy=False), points
