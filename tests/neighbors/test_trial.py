import numpy as np
from numpy.testing import assert_array_equal

from course_lib.neighbors.trial import Trial, candidates_needed, unlike_the_trial


def test_twins_count_once_and_parts_merge_to_the_true_lists(backend, small_blocks, monkeypatch):
    monkeypatch.setattr("course_lib.neighbors.trial.NUMBERS_IN_A_PART", 1)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((34, 60))
    trial = Trial(
        backend.array(np.repeat(X, 2, axis=0)), backend.array(np.arange(0, 68, 2), int), rng
    )
    rows, others = backend.host(trial.rows), backend.host(trial.others)
    assert sorted([*rows, *others]) == list(range(0, 68, 2))
    true = np.linalg.norm(X[rows // 2, None] - X, axis=2).argsort(axis=1)[:, 1:6]
    assert_array_equal(backend.host(trial.true_neighbors(5).indices), 2 * true)


def test_a_recall_that_varies_needs_a_margin(backend):
    # After 1, 2 and 3 entries the mean recall is 0.5, 0.75 and 1. At 2, its standard error is
    # 0.25 * sqrt(1/300 + 1/150) = 0.025.
    lists = backend.array([[1, 2, 9], [1, 9, 2]] * 150, int)
    true = backend.array([[2, 1]] * 300, int)
    needed = [candidates_needed(lists, true, target) for target in (0.5, 0.67, 0.68)]
    assert needed == [1, 2, 3]
    assert candidates_needed(lists[:, :2], true, 0.68) is None


def test_queries_with_distant_neighbors_are_in_doubt(backend):
    usual = np.arange(300.0)

    def count(radii):
        return int(unlike_the_trial(backend.array(radii), backend.array(usual)).sum())

    # The mean rank has a standard error of sqrt(2 / 300 / 12), which is 7.07 places.
    assert [count(np.minimum(usual + shift, 299)) for shift in (0, 10, 20, 25)] == [0, 0, 35, 300]
    assert [count(np.append(usual[:-n], [1e3] * n)) for n in (5, 7)] == [0, 7]
    assert [count([radius]) for radius in (284, 285)] == [0, 1]
