import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from course_lib.neighbors.cells import Cells
from course_lib.neighbors.estimates import FLOAT32
from course_lib.neighbors.screens import Screen


def reach_of(X, Q, squared_radii, count):
    """The cells of `X`, and whether each is in reach of each query."""
    cells = Cells(screen := Screen(X, None, FLOAT32), count)
    queries = screen.queries(Q)
    return cells, cells.in_reach(queries, cells.homes(queries, 1), np.float32(squared_radii))


def assert_no_neighbour_is_out_of_reach(X, Q, k, count):
    D = cdist(X, Q, "sqeuclidean")
    radii = np.sort(D, axis=0)[k - 1]
    cells, in_reach = reach_of(X, Q, radii, count)
    needed = np.array([(D[members] <= radii).any(axis=0) for members in cells.members])
    assert in_reach[needed].all()


def test_a_cell_is_in_reach_once_the_radius_gets_to_its_nearest_point_on_a_line():
    X, Q = np.float32([[0], [1], [10], [14]]), np.float32([[2], [2]])
    cells, in_reach = reach_of(X, Q, [7.99**2, 8**2], 2)
    assert [members.tolist() for members in cells.members] == [[0, 1], [2, 3]]
    assert in_reach.tolist() == [[True, True], [False, True]]


@given(arrays(np.int8, (40, 3), elements=st.integers(-3, 3)), st.integers(1, 9))
def test_the_ties_of_a_grid_stay_in_reach(grid, k):
    assert_no_neighbour_is_out_of_reach(*np.split(np.float32(grid), [30]), k, 8)


@pytest.mark.parametrize("spread", [1e-3, 1e-1, 10])
def test_neighbours_stay_in_reach_where_rounding_swamps_the_cells(spread):
    points = 1e3 + spread * np.random.default_rng(0).standard_normal((900, 2))
    assert_no_neighbour_is_out_of_reach(*np.split(np.float32(points), [600]), 2, 32)


def test_a_point_is_in_reach_of_itself_where_rounding_swamps_the_cells():
    X = 1e3 + 1e-3 * np.random.default_rng(0).standard_normal((800, 8))
    cells, in_reach = reach_of(X, X, np.zeros(len(X)), 8)
    assert all(in_reach[cell, members].all() for cell, members in enumerate(cells.members))


def test_a_home_has_enough_points_and_no_cell_is_empty():
    X = np.float32([0] * 29 + [50] * 2 + [100])[:, None]
    cells = Cells(screen := Screen(X, None, FLOAT32), 16)
    assert sorted(np.concatenate(cells.members)) == list(range(32)) and cells.sizes.all()
    # The 29 copies are dealt into cells of 15 and 14.
    assert cells.sizes[cells.homes(screen.queries(X), 15)].tolist() == [15] * 32


def test_copies_of_one_point_do_not_make_one_huge_cell():
    X = np.random.default_rng(0).standard_normal((4096, 3), dtype=np.float32)
    X[1000:] = 0
    cells = Cells(Screen(X, None, FLOAT32), 64)
    assert sorted(np.concatenate(cells.members)) == list(range(len(X)))
    assert cells.sizes.max() <= len(X) / 8
    assert_no_neighbour_is_out_of_reach(X, X[::64], 3, 64)


def test_clusters_that_take_turns_all_get_cells():
    rng, rows = np.random.default_rng(0), np.arange(8192)
    X = rng.standard_normal((len(rows), 8)) + 50 * rng.standard_normal((8, 8))[rows % 8]
    cells, in_reach = reach_of(X, X[:64], [1] * 64, 32)
    assert (cells.sizes @ in_reach).mean() < len(X) / 5
