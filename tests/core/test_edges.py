import numpy as np
import pytest
import scipy.sparse

from course_lib.core.edges import edges


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_matrix])
def test_each_edge_is_listed_once_without_loops_or_negligible_weights(backend, container):
    A = backend.array(container([[9.0, -2, 0.1], [-2, 0, 0], [0.1, 0, 0]]))
    assert [part.tolist() for part in edges(A)] == [[0, 0], [1, 2], [-2, 0.1]]
    assert [part.tolist() for part in edges(A, negligible=0.1)] == [[0], [1], [-2]]
