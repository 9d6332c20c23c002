import numpy as np

from course_lib.core.sums import sum_by_index


def test_sum_by_index_adds_whole_numbers_exactly(backend):
    values = backend.array([[2**30, 1], [5, 0], [1, -3]], np.int32)
    totals = backend.host(sum_by_index(backend.array([2, 0, 2]), values, 3))
    assert totals.tolist() == [[5, 0], [0, 0], [2**30 + 1, -2]]
