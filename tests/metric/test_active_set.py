"""The LMNN fit finds the optimum, and watching only the suspects does not change it."""

from unittest import mock

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_digits

from course_lib.metric import active_set, classes, fit_lmnn, lmnn_loss
from course_lib.metric.lmnn import LMNNProblem
from tests.metric import literal
from tests.metric.literal import LINE, LINE_LABELS, blobs


@pytest.fixture
def always_list(monkeypatch):
    """Make small inputs keep a list of suspects, as large ones do."""
    monkeypatch.setattr(active_set, "MIN_POINTS", 0)
    monkeypatch.setattr(active_set, "LISTED_PAIR_COST", 1)


@pytest.mark.parametrize("margin", [1, 6])
def test_the_optimum_on_the_line(backend, margin):
    fit = fit_lmnn(backend.array(LINE), LINE_LABELS, n_neighbors=1, margin=margin)
    assert backend.host(fit.components).item() ** 2 == pytest.approx(margin / 3, rel=1e-3)
    assert fit.losses[-1] == pytest.approx(margin * 2 / 3, rel=1e-3)


def test_a_start_worse_than_zero_is_halved_and_not_trapped_there():
    fit = fit_lmnn(LINE, LINE_LABELS, n_neighbors=1, init=[[4]], snapshots=True)
    assert fit.snapshots[0].item() == pytest.approx(1)
    assert fit.losses[-1] == pytest.approx(2 / 3, rel=1e-3)


def optimum_in_the_plane(X, y, targets):
    """The least loss, as a linear programme in (M11, M12, M22) and one slack for each hinge."""

    def terms(v):
        return np.array([v[0] ** 2, 2 * v[0] * v[1], v[1] ** 2])

    pairs = [(i, terms(X[i] - X[j])) for i in range(len(X)) for j in targets[i]]
    hinges = np.array([near - terms(X[i] - x) for i, near in pairs for x in X[y != y[i]]])
    # M is positive semidefinite if v'Mv >= 0 in every direction v, and 720 come close to that.
    angles = np.linspace(0, np.pi, 720)
    cone, m = terms([np.cos(angles), np.sin(angles)]).T, len(hinges)
    return linprog(
        np.concatenate([sum(near for _, near in pairs), np.ones(m)]) / 2,
        np.block([[hinges, -np.eye(m)], [-cone, np.zeros((720, m))]]),
        np.concatenate([-np.ones(m), np.zeros(720)]),
        bounds=[(None, None)] * 3 + [(0, None)] * m,
    ).fun


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_agrees_with_a_linear_programme(backend, always_list, listed, seed):
    X, y = blobs(18, 2, spread=2, seed=seed)
    fit = fit_lmnn(backend.array(X), y, active_set=listed)
    optimum = optimum_in_the_plane(X, y, backend.host(fit.targets))
    assert fit.losses[-1] == pytest.approx(optimum, rel=1e-3)


@pytest.mark.slow
def test_correlated_columns_do_not_stall_the_descent():
    X, y = load_breast_cancer(return_X_y=True)
    patient = fit_lmnn(X, y, active_set=False, max_iter=80, tol=0)
    assert fit_lmnn(X, y).losses[-1] == pytest.approx(patient.losses[-1], rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "value"),
    [("SUSPECT_REACH", 1.15), ("SUSPECT_REACH", 1.0), ("MAX_SUSPECTS", 400), ("MAX_SUSPECTS", 0)],
)
def test_rounds_report_true_losses_and_reach_the_optimum(
    backend, always_list, small_blocks, monkeypatch, setting, value
):
    X, y = blobs(90, 4, spread=1.5)
    optimum = fit_lmnn(X, y, active_set=False, tol=1e-8).losses[-1]
    monkeypatch.setattr(active_set, setting, value)
    monkeypatch.setattr(classes, "MIN_BLOCK_ROWS", 40)
    fit = fit_lmnn(backend.array(X), y, snapshots=True)
    targets = backend.host(fit.targets)
    true_losses = [literal.lmnn(backend.host(A), X, y, targets)[0] for A in fit.snapshots]
    assert fit.losses == pytest.approx(true_losses)
    assert (np.diff(fit.losses) < 0).all()
    assert fit.losses[-1] == pytest.approx(optimum, rel=2e-3)


@pytest.mark.parametrize("listed", [False, True])
def test_two_tight_distant_classes_leave_nothing_to_push(backend, always_list, listed):
    # There is no suspect at the start, and the pull alone would send every point to zero.
    X, y = blobs(20, 2, 2, spread=100)
    fit = fit_lmnn(backend.array(X), y, active_set=listed)
    _, pull, push = literal.lmnn(backend.host(fit.components), X, y, backend.host(fit.targets))
    assert push == pytest.approx(0, abs=1e-6)
    assert pull < 1e-3 * fit.losses[0]
    assert fit.n_iter < 200


def test_a_spoilt_round_does_not_use_up_the_steps(always_list):
    X, y = blobs(20, 2, 2, spread=100)
    fit = fit_lmnn(X, y, max_iter=10)
    assert fit.losses[-1] < fit.losses[0] / 10


@pytest.mark.slow
def test_by_default_the_steps_of_a_large_fit_do_not_compare_all_pairs():
    X, y = blobs(1000, 10, 10, spread=1.5)
    dense = LMNNProblem.all_invasions
    with mock.patch.object(LMNNProblem, "all_invasions", autospec=True, side_effect=dense) as spy:
        fit = fit_lmnn(X, y)
    assert spy.call_count < fit.n_iter / 3
    assert fit.losses[-1] == pytest.approx(lmnn_loss(fit.components, X, y, fit.targets).total)


@pytest.mark.slow
def test_favoring_short_axes_reaches_a_lower_loss_in_the_same_steps(monkeypatch):
    X, y = load_digits(return_X_y=True)
    favored = fit_lmnn(X[:900], y[:900], max_iter=60).losses[-1]
    monkeypatch.setattr(active_set, "_favor_short_axes", lambda *_: None)
    assert favored < fit_lmnn(X[:900], y[:900], max_iter=60).losses[-1]


@pytest.mark.parametrize("seed", range(3))
def test_short_axes_are_not_favored_where_only_the_pull_is_left(seed):
    rng, y = np.random.default_rng(seed), np.arange(80) % 8
    X = rng.normal(size=(80, 6))
    X[:, :3] += 1e4 * rng.normal(size=(8, 3))[y]
    fit = fit_lmnn(X, y)
    assert fit.n_iter < 200
    assert fit.losses[-1] < 1e-6 * fit.losses[0]


@pytest.mark.parametrize("bad", [{"mu": 0}, {"mu": 1.5}, {"margin": 0}, {"n_neighbors": 0}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        fit_lmnn(LINE, LINE_LABELS, **bad)
