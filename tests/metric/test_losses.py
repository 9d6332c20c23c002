"""Each loss against values worked by hand and loops, and each gradient against differences."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_lib import metric
from course_lib.metric import classes
from tests.metric import literal
from tests.metric.literal import LINE, LINE_LABELS, blobs, random_map
from tests.support.gradients import finite_difference


@pytest.fixture(params=["one block", "many blocks"])
def case(request, monkeypatch):
    """A map, points, labels and targets. One class has a single point, which has no targets."""
    if request.param == "many blocks":
        request.getfixturevalue("small_blocks")
        monkeypatch.setattr(classes, "MIN_BLOCK_ROWS", 1)
    X, y = blobs(39)
    targets = np.vstack([literal.targets(X, y, 2), [-1, -1]])
    targets[3, 0] = -1
    return random_map(), np.vstack([X, [0.1, 0.2, 0.3]]), np.append(3 * y, 1), targets


def test_nca_on_the_line(backend):
    def at(function, a):
        return function(backend.array([[a]]), backend.array(LINE), LINE_LABELS)

    assert at(metric.nca_objective, 0) == pytest.approx(4 / 3)
    assert at(metric.nca_objective, 1) == pytest.approx(3.903868)
    assert at(metric.nca_objective, 1000) == pytest.approx(4)
    assert backend.host(at(metric.nca_gradient, 1)).item() == pytest.approx(0.562254, abs=1e-6)


def test_nca_matches_its_definition(backend, case):
    A, X, y, _ = case
    arguments = [*map(backend.array, (A, X, y))]
    assert metric.nca_objective(*arguments) == pytest.approx(literal.nca(A, X, y))
    expected = finite_difference(lambda A: literal.nca(A, X, y), A)
    assert backend.host(metric.nca_gradient(*arguments)) == pytest.approx(expected, rel=1e-5)
    K = np.exp(-literal.distances(A, X)) * (1 - np.eye(len(X)))
    P = backend.host(metric.nca_probabilities(*arguments[:2]))
    assert pytest.approx(K / K.sum(axis=1, keepdims=True)) == P


@given(st.integers(0, 999))
def test_nca_tends_to_the_leave_one_out_count(seed):
    X, y = blobs(seed=seed)
    count = len(X) * metric.leave_one_out_accuracy(X, y)
    assert metric.nca_objective(1e4 * np.eye(3), X, y) == pytest.approx(count)


def test_too_many_probabilities_are_refused():
    with pytest.raises(MemoryError, match="nca_objective"):
        metric.nca_probabilities([[1.0]], np.ones((10**6, 1)))


def test_triplets_on_the_line(backend):
    X = backend.array(LINE)
    positives, negatives = map(backend.host, metric.hardest_triplets(X, LINE_LABELS))
    assert (positives.tolist(), negatives.tolist()) == ([1, 0, 3, 2], [2, 2, 1, 1])
    assert metric.triplet_loss(backend.array([[1]]), X, LINE_LABELS, margin=1.5) == pytest.approx(1)
    zero = backend.array([[0]])
    assert metric.triplet_loss(zero, X, LINE_LABELS) == 4
    assert backend.host(metric.triplet_gradient(zero, X, LINE_LABELS)).item() == 0


@pytest.mark.parametrize("whole_class", [True, False])
def test_triplets_match_their_definition(backend, case, whole_class):
    A, X, y, targets = (*case[:3], None) if whole_class else case
    arguments = [*map(backend.array, case[:3] if whole_class else case)]
    loss = metric.triplet_loss(*arguments, margin=0.2)
    assert loss == pytest.approx(literal.triplets(A, X, y, targets, 0.2))
    expected = finite_difference(lambda A: literal.triplets(A, X, y, targets, 0.2), A)
    gradient = backend.host(metric.triplet_gradient(*arguments, margin=0.2))
    assert gradient == pytest.approx(expected, rel=1e-5)


def test_hardest_triplets_use_the_callers_row_numbers(backend, case):
    _, X, y, _ = case
    positives, negatives = map(backend.host, metric.hardest_triplets(backend.array(X), y))
    D, same = literal.distances(np.eye(3), X), y[:, None] == y
    assert positives.tolist() == [*np.where(same, D, -1).argmax(axis=1)[:-1], -1]
    assert negatives.tolist() == np.where(same, np.inf, D).argmin(axis=1).tolist()


def test_target_neighbors_break_ties_by_index_and_skip_the_point_itself(backend):
    X = np.random.default_rng(0).integers(0, 3, (31, 2)).astype(float)
    y = blobs(31)[1]
    targets = backend.host(metric.target_neighbors(backend.array(X), y, 3))
    assert targets.tolist() == literal.targets(X, y, 3).tolist()


def test_a_class_too_small_for_its_targets_is_named():
    with pytest.raises(ValueError, match="Class 'rare' has 1 point"):
        metric.target_neighbors(LINE, ["common", "common", "rare", "common"], 1)


@pytest.mark.parametrize(
    ("M", "expected"), [(0, (4, 0, 8)), (1, (2, 4, 0)), (1 / 3, (2 / 3, 4 / 3, 0))]
)
def test_lmnn_on_the_line(backend, M, expected):
    A, X = backend.array([[M**0.5]]), backend.array(LINE)
    loss = metric.lmnn_loss(A, X, LINE_LABELS, metric.target_neighbors(X, LINE_LABELS, 1))
    assert loss == pytest.approx(expected)


def test_lmnn_matches_its_definition(backend, case):
    A, *data = case
    settings = {"mu": 0.3, "margin": 2.0}
    arguments = [*map(backend.array, case)]
    loss = metric.lmnn_loss(*arguments, **settings)
    assert loss == pytest.approx(literal.lmnn(*case, **settings))
    expected = finite_difference(lambda A: literal.lmnn(A, *data, **settings)[0], A)
    gradient = backend.host(metric.lmnn_gradient(*arguments, **settings))
    assert gradient == pytest.approx(expected, rel=1e-5)


def test_the_lmnn_gradient_in_the_metric_matches_differences(backend, case):
    A, *data = case
    M = A.T @ A + 0.1 * np.eye(3)
    expected = finite_difference(
        lambda M: literal.lmnn(np.linalg.cholesky((M + M.T) / 2).T, *data)[0], M
    )
    gradient = metric.lmnn_metric_gradient(*map(backend.array, (M, *data)))
    assert backend.host(gradient) == pytest.approx(expected, rel=1e-5)


def test_impostors_are_the_strangers_within_reach(backend, case):
    _, X, y, targets = case
    D = literal.distances(np.eye(3), X)
    farthest = np.where(targets < 0, -np.inf, np.take_along_axis(D, targets, 1)).max(axis=1)
    expected = np.nonzero((y[:, None] != y) & (farthest[:, None] + 0.5 > D))
    found = metric.impostors(backend.array(X), y, backend.array(targets), margin=0.5)
    assert np.array_equal([*map(backend.host, found)], expected)


@given(st.integers(0, 999), st.floats(0.1, 10))
def test_lmnn_is_convex_in_the_metric_and_its_margin_is_only_a_scale(seed, r):
    X, y = blobs(seed=seed)
    data = X, y, literal.targets(X, y, 2)
    A, B = random_map(seed=seed + 1), random_map(seed=seed + 2)
    at_A, at_B = metric.lmnn_loss(A, *data).total, metric.lmnn_loss(B, *data).total
    slope = (metric.lmnn_metric_gradient(A.T @ A, *data) * (B.T @ B - A.T @ A)).sum()
    assert at_B >= at_A + slope - 1e-9
    assert metric.lmnn_loss(r**0.5 * A, *data, margin=r).total == pytest.approx(r * at_A)


def test_float32_losses_ignore_a_common_offset(backend):
    (X, y), A = blobs(), random_map() / 8
    X = np.round(8 * X)
    targets = literal.targets(X, y, 2)
    moved = backend.array(A), backend.array(X + 1e6, "f4"), y
    assert metric.nca_objective(*moved) == pytest.approx(literal.nca(A, X, y), rel=1e-5)
    assert metric.triplet_loss(*moved) == pytest.approx(literal.triplets(A, X, y), rel=1e-5)
    loss = metric.lmnn_loss(*moved, backend.array(targets))
    assert loss == pytest.approx(literal.lmnn(A, X, y, targets), rel=1e-5)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([1, 0, 3, 2], "integers of shape"),
        ([[1.0], [0], [3], [2]], "integers of shape"),
        ([[1], [0], [3], [4]], "from 0 to 3"),
        ([[0], [0], [3], [2]], "other points of its own class"),
        ([[2], [0], [3], [2]], "other points of its own class"),
    ],
)
def test_bad_targets_are_refused(targets, message):
    with pytest.raises(ValueError, match=message):
        metric.lmnn_loss([[1]], LINE, LINE_LABELS, targets)


@pytest.mark.slow
def test_the_losses_need_numpy_alone():
    script = """
import sys
sys.modules.update(scipy=None, sklearn=None, threadpoolctl=None, tqdm=None)
import numpy as np
from course_lib import metric as m
X, y, A = np.random.default_rng(0).random((60, 3)), np.arange(60) % 3, np.eye(3)
targets = m.target_neighbors(X, y)
m.leave_one_out_accuracy(X, y), m.mahalanobis_distances(m.project_psd(A), X)
m.nca_probabilities(A, X), m.nca_gradient(A, X, y), m.triplet_gradient(A, X, y)
m.lmnn_gradient(A, X, y, targets), m.impostors(X, y, targets)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("gap", [30, 85, 95, 110, 1000])
def test_a_point_with_almost_no_chance_keeps_a_float32_gradient_right(backend, gap):
    # The last point sits among strangers, and its chance of a classmate is about exp(-gap).
    X = np.array([[0, 0.5, 1, 1.5, 0.5, 1, 1.5]]).T
    X[4:] += gap**0.5
    y = np.array([0, 1, 0, 2, 1, 1, 2])
    above, below = (literal.nca(np.array([[a]]), X, y) for a in (1.0001, 0.9999))
    found = metric.nca_gradient(backend.array([[1.0]]), backend.array(X, np.float32), y)
    assert backend.host(found).item() == pytest.approx((above - below) / 2e-4, rel=1e-3)
