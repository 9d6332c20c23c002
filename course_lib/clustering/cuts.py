"""How good a partition of a graph is: the weight that it cuts, against its clusters' sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course_lib.clustering.affinity import as_affinity, row_sums
from course_lib.core.backend import Array, is_sparse, namespace
from course_lib.core.blocks import row_blocks
from course_lib.core.edges import edges
from course_lib.core.sums import sum_by_index
from course_lib.core.validation import as_labels


def ratio_cut(A: Any, labels: Any) -> float:
    r""":math:`\sum_S \operatorname{cut}(S) / |S|` over the clusters S, in one pass over the edges.

    :math:`\operatorname{cut}(S)` is the weight of the edges that leave S. The sum is not halved.
    With k clusters it is at least the sum of the k smallest eigenvalues of L.

    Parameters
    ----------
    A : dense or sparse array of shape (n, n)
    labels : array of shape (n,)
        The cluster of each vertex: integers, booleans or words.
    """
    return _checked_cut(A, labels, by_volume=False)


def normalized_cut(A: Any, labels: Any) -> float:
    r"""NCut: :math:`\sum_S \operatorname{cut}(S) / \operatorname{vol}(S)` over the clusters S.

    :math:`\operatorname{vol}(S)` is the sum of the degrees in S, and a cluster with no edge adds
    nothing. With k clusters, NCut is at least the sum of the k smallest eigenvalues of the
    symmetric Laplacian. The arguments are those of `ratio_cut`.
    """
    return _checked_cut(A, labels, by_volume=True)


def _checked_cut(A: Any, labels: Any, by_volume: bool) -> float:
    A = as_affinity(A).astype(np.float64, copy=False)
    names, labels = as_labels(labels, A, "labels")
    return cut_measure(A, len(names), by_volume)(labels)


def cut_measure(A: Array, k: int, by_volume: bool) -> Callable[[Array], float]:
    """The function that takes labels in ``range(k)`` to their NCut or RatioCut in a valid graph."""
    xp = namespace(A)
    masses = row_sums(A) if by_volume else xp.ones(A.shape[0])
    if is_sparse(A):
        starts, ends, weights = edges(A)

    def measure(labels: Array) -> float:
        if is_sparse(A):
            sides = labels.take(starts), labels.take(ends)
            crossing = (sides[0] != sides[1]).nonzero()[0]
            cuts = sum(sum_by_index(side[crossing], weights[crossing], k) for side in sides)
        else:
            blocks = row_blocks(len(A), len(A), A)
            leaving = [row_sums(A[part] * (labels[part, None] != labels)) for part in blocks]
            cuts = sum_by_index(labels, xp.concatenate(leaving), k)
        sizes = sum_by_index(labels, masses, k)
        # Sorted, the terms round alike however the clusters are numbered.
        return float(xp.sort(cuts / xp.where(sizes > 0, sizes, 1)).sum())

    return measure
