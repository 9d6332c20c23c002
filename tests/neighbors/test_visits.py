from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from course_lib.neighbors import visits
from course_lib.neighbors.cells import Cells
from course_lib.neighbors.estimates import FLOAT32, FLOAT64
from course_lib.neighbors.screens import Screen, rough_components


def assert_as_defined(cells, whole, Q, k):
    differences = whole.X - Q[:, None]
    squared = np.einsum("qij,qij->qi", differences, differences)
    _, rows = visits.Visits(cells, whole, Q, k).nearest()
    assert_array_equal(rows, squared.argsort(axis=1, kind="stable")[:, :k])


def test_rows_that_tie_only_after_rounding_are_kept_by_precise_estimates():
    X = np.float32(0.1 * np.random.default_rng(0).integers(-9, 9, size=(600, 3)))
    whole = Screen(X, None, FLOAT64)
    assert_as_defined(Cells(whole, 16), whole, X[:300], 4)


def test_sketches_that_round_more_than_whole_points_lose_no_neighbour():
    # The sketches are short, but round as long vectors do: the centre is far off their plane.
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((12, 3)))[0]
    X = np.float32(rng.integers(-12, 12, size=(600, 2)) @ axes[:, :2].T)
    sketches = Screen(X, np.float32(1e5 * axes[:, 2]), FLOAT32, rough_components(X, 2))
    assert_as_defined(Cells(sketches, 32), Screen(X, None, FLOAT32), X[:300], 3)


@pytest.mark.parametrize(
    ("count", "per_neighbor", "most_visits"),
    [(2, 8, 1), (32, 8, 16), (32, 1000, 32)],
    ids=["at home", "abroad", "at the end"],
)
def test_visits_give_up_soon_after_too_many_points_tie(
    monkeypatch, count, per_neighbor, most_visits
):
    monkeypatch.setattr(visits, "CANDIDATES_PER_NEIGHBOR", per_neighbor)
    monkeypatch.setattr(visits, "products", products := Mock(wraps=visits.products))
    angles = np.linspace(0, 2 * np.pi, 800, endpoint=False)
    circle = Screen(np.c_[np.cos(angles), np.sin(angles)], None, FLOAT32)
    assert visits.Visits(Cells(circle, count), circle, np.zeros((3, 2)), 1).nearest() is None
    assert products.call_count <= most_visits


def test_sketches_that_round_keep_the_next_cell_along_a_line_in_reach():
    along, across = np.linalg.qr(np.random.default_rng(0).standard_normal((12, 2)))[0].T
    X = np.float32(np.arange(-100, 100)[:, None] * along)
    sketches = Screen(X, np.float32(1e6 * across), FLOAT32, np.float32(along)[:, None])
    assert_as_defined(Cells(sketches, 32), Screen(X, None, FLOAT32), X, 2)
