import numpy as np

from course_lib.neighbors.estimates import FLOAT32
from course_lib.neighbors.leaves import Leaves
from course_lib.neighbors.screens import Screen


def test_a_point_is_in_reach_of_itself_where_rounding_swamps_the_leaves():
    X = 1e3 + 1e-3 * np.random.default_rng(0).standard_normal((800, 8))
    screen = Screen(X, None, FLOAT32)
    leaves = Leaves(screen.points[:, :-1])
    for group in leaves.groups:
        in_reach = leaves.in_reach(screen.queries(X[group]), np.zeros(len(group), FLOAT32))
        assert set(group) <= set(leaves.members[in_reach])
