import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import manifold
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from course_lib import TSNE
from course_lib.datasets import load_digits
from course_lib.embedding import forces, joint_affinities, kl_divergence, neighbors_kept

POINTS = np.random.default_rng(0).integers(0, 256, size=(40, 3))


@pytest.fixture(params=["all pairs", "edges"])
def either_forces(request, monkeypatch):
    """Run a small map as it is, and again with the forces that a large one would get."""
    if request.param == "edges":
        monkeypatch.setattr(forces, "MAX_POINTS_FOR_DENSE", 0)


@pytest.mark.slow
def test_scikit_learn_estimator_checks():
    check_estimator(TSNE(perplexity=2, max_iter=8), on_skip=None)


def test_pipeline_and_grid_search():
    everything = np.arange(len(POINTS))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), TSNE(perplexity=8, init="random", random_state=0)),
        {"tsne__max_iter": [1, 100]},
        scoring=lambda model, X, y=None: neighbors_kept(X, model[-1].embedding_, 5),
        cv=[(everything, everything)],
    ).fit(POINTS)
    assert search.best_params_ == {"tsne__max_iter": 100}
    assert search.best_estimator_.get_feature_names_out().tolist() == ["tsne0", "tsne1"]


@pytest.fixture(scope="module")
def digits_and_peer_map():
    X = load_digits().data[:500]
    return X, manifold.TSNE(random_state=0).fit_transform(X)


@pytest.mark.slow
def test_the_default_map_is_as_good_as_scikit_learns(backend, either_forces, digits_and_peer_map):
    X, peer = digits_and_peer_map
    Z, P = backend.host(TSNE(random_state=0).fit_transform(backend.array(X))), joint_affinities(X)
    assert kl_divergence(P, Z) < 1.01 * kl_divergence(P, peer)
    assert neighbors_kept(X, Z) == pytest.approx(0.712, abs=0.02)


@pytest.mark.parametrize(("method", "n_components"), [("auto", 1), ("auto", 4), ("exact", 2)])
def test_fitted_attributes(backend, either_forces, method, n_components):
    X = backend.array(POINTS, np.float32)
    model = TSNE(n_components, perplexity=5, max_iter=20, method=method, snapshot_steps=[0, 20])
    Z = model.fit_transform(X)
    P = joint_affinities(X, 5, sparse=method == "auto")
    assert (Z.shape, Z.dtype, model.n_iter_) == ((40, n_components), np.float32, 20)
    assert model.kl_divergence_ == pytest.approx(kl_divergence(P, Z), rel=1e-5)
    assert_array_equal(backend.host(model.snapshots_[1]), backend.host(Z))


def test_layout_changes_nothing_and_the_seed_does():
    def draw(X, seed=0):
        return TSNE(perplexity=5, max_iter=10, random_state=seed).fit_transform(X)

    read_only = np.asfortranarray(POINTS, float)
    read_only.flags.writeable = False
    strided = np.repeat(POINTS, 2, axis=1)[:, ::2]
    for X in (read_only, strided, POINTS.tolist(), pd.DataFrame(POINTS), POINTS.astype(np.uint8)):
        assert_array_equal(draw(X), draw(POINTS))
    assert not np.array_equal(draw(POINTS, 1), draw(POINTS))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "exact"])
@pytest.mark.parametrize(
    "X",
    [np.ones((40, 3)), np.repeat(POINTS[:2], 20, axis=0), POINTS[:, :1], POINTS[:2]],
    ids=["constant", "two distinct rows", "one column", "two points"],
)
def test_degenerate_data_gives_a_finite_map(either_forces, X, method):
    model = TSNE(perplexity=min(5, len(X) - 1), method=method, random_state=0)
    assert np.isfinite(model.fit_transform(X.astype(np.float32))).all()
    assert -1e-6 < model.kl_divergence_ < 2


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_distant_blobs_keep_their_insides_beside_an_outlier(either_forces, scale):
    X = np.random.default_rng(0).normal(size=(181, 2))
    X += 1000 * np.array([[0, 0], [1, 0], [0, 1], [90, 90]])[np.arange(181) // 60]
    Z = TSNE(perplexity=15, random_state=0).fit_transform((scale * X).astype(np.float32))
    assert neighbors_kept(X, Z) > 0.75


def test_a_given_start_is_used(backend):
    start = POINTS[:, :2] - POINTS[:, :2].mean(axis=0)
    model = TSNE(init=start, max_iter=1, snapshot_steps=[0]).fit(backend.array(POINTS))
    assert np.allclose(backend.host(model.snapshots_[0]), start, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"perplexity": 40}, "largest possible value is 39"),
        ({"n_components": 0}, "n_components"),
        ({"max_iter": 0}, "max_iter"),
        ({"early_exaggeration": 0}, "early_exaggeration"),
        ({"method": "barnes_hut"}, "'auto', 'exact'"),
        ({"init": "spectral"}, "'pca', 'random'"),
        ({"init": np.ones((3, 2))}, r"shape \(40, 2\)"),
        ({"snapshot_steps": [9999]}, "snapshot step"),
        ({"snapshot_steps": 10}, "must list step numbers"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        TSNE(**settings).fit(POINTS)


def test_a_large_map_in_three_dimensions_is_refused_at_once():
    with pytest.raises(ValueError, match="limited to 30,000 points"):
        TSNE(3).fit(np.zeros((30_001, 3)))
