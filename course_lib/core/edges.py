"""The edges of a graph, which spectral clustering cuts and t-SNE pulls along."""

from course_lib.core.backend import Array, is_sparse, namespace
from course_lib.core.validation import require_memory


def edges(A: Array, negligible: float = 0.0) -> tuple[Array, Array, Array]:
    """Each edge of the symmetric `A` once, as ``(rows, columns, weights)`` with rows < columns.

    An entry counts as an edge if its size exceeds `negligible`.
    """
    if is_sparse(A):
        entries = A.tocoo()
        rows, columns, weights = entries.row, entries.col, entries.data
    else:
        shape = (int(namespace(A).count_nonzero(A)), 3)
        require_memory(shape, A, "The list of edges", "Use a sparse graph, such as knn_graph's.")
        rows, columns = A.nonzero()
        weights = A[rows, columns]
    kept = ((rows < columns) & (abs(weights) > negligible)).nonzero()[0]
    return rows.take(kept), columns.take(kept), weights.take(kept)
