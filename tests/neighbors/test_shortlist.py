import numpy as np

from course_lib.neighbors.shortlist import Shortlist


def test_later_offers_are_merged_and_ties_go_to_the_earlier_row(backend):
    shortlist = Shortlist(backend.array([[-2.0], [1], [2], [5]]), backend.array([[0], [5]]), 2)
    shortlist.offer(backend.array([0, 0], int), backend.array([3, 2], int))
    shortlist.offer(backend.array([0, 1, 0], int), backend.array([1, 2, 0], int))
    assert shortlist.indices.tolist() == [[1, 0], [2, 4]]
    assert shortlist.squared.tolist() == [[1, 4], [9, np.inf]]
