import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from course_lib import KMeans, SpectralClustering, datasets
from tests.clustering.examples import TWO_TRIANGLES, blobs, distances_by_subtraction, same_partition


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([KMeans(3, n_init=2), SpectralClustering(3, n_init=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_kmeans_predicts_transforms_and_scores(backend):
    X, truth = blobs()
    points = backend.array(X)
    model = KMeans(3, n_init=2, random_state=0).fit(points)
    labels = backend.host(model.labels_)
    squared = distances_by_subtraction(X, backend.host(model.cluster_centers_))
    assert same_partition(labels, truth)
    assert_array_equal(backend.host(model.predict(points)), labels)
    assert_allclose(backend.host(model.transform(points)) ** 2, squared)
    assert_allclose([model.inertia_, -model.score(points)], squared.min(axis=1).sum())


def test_standardised_digits_reach_the_published_cost():
    pipeline = make_pipeline(StandardScaler(), KMeans(10, random_state=0))
    assert pipeline.fit(datasets.load_digits().data)[-1].inertia_ == pytest.approx(69_432, rel=0.01)


@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_the_defaults_separate_moons_in_any_units(backend, affinity, scale, offset):
    X, truth = make_moons(200, noise=0.05, random_state=0)
    model = SpectralClustering(2, affinity=affinity, n_init=2, random_state=0)
    labels = model.fit_predict(backend.array(scale * X + offset, np.float32))
    assert same_partition(backend.host(labels), truth)


def test_gamma_means_what_it_does_in_scikit_learn(backend):
    model = SpectralClustering(2, affinity="rbf", gamma=0.25).fit(backend.array([[0], [2], [9]]))
    assert backend.host(model.affinity_matrix_)[0, 1] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize("as_format", [np.asarray, scipy.sparse.csr_matrix])
def test_a_given_graph_is_split(backend, as_format):
    model = SpectralClustering(2, affinity="precomputed", n_init=2, random_state=0)
    labels = model.fit_predict(backend.array(as_format(TWO_TRIANGLES)))
    assert same_partition(backend.host(labels), [0, 0, 0, 1, 1, 1])
    assert model.n_features_in_ == 6


@pytest.mark.filterwarnings("ignore:The graph has")
@pytest.mark.parametrize("estimator", [KMeans, SpectralClustering])
def test_a_grid_search_over_a_pipeline_finds_the_number_of_blobs(estimator):
    pipeline = make_pipeline(StandardScaler(), estimator(n_init=2, random_state=0))
    name = f"{estimator.__name__.lower()}__n_clusters"

    def agreement(model, X, y):
        return adjusted_rand_score(y, model.fit_predict(X))

    search = GridSearchCV(pipeline, {name: [2, 3, 5]}, scoring=agreement, cv=2).fit(*blobs(120))
    assert search.best_params_ == {name: 3}


@pytest.mark.parametrize(
    "parameters",
    [{"n_clusters": 91}, {"affinity": "cosine"}, {"n_neighbors": 0}, {"laplacian": "sym"}],
)
def test_errors_name_the_parameter(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))} must be"):
        SpectralClustering(**parameters).fit(blobs()[0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "noise"), [(100, 0.05), (200, 0.05), (200, 0.07)])
def test_the_default_gaussian_widths_separate_sparse_and_noisy_rings(n, noise, seed):
    X, y = make_circles(n, noise=noise, factor=0.5, random_state=seed)
    labels = SpectralClustering(2, affinity="rbf", n_init=2, random_state=0).fit_predict(X)
    assert adjusted_rand_score(y, labels) > 0.95


def test_the_default_gaussian_widths_keep_small_clusters_whole_among_uneven_gaps():
    corners = [[0, 0], [12, 0], [999, 0], [0, 999], [999, 999]]
    X, y = make_blobs(50, centers=corners, random_state=0)
    assert same_partition(SpectralClustering(5, affinity="rbf", random_state=0).fit_predict(X), y)


@pytest.mark.parametrize("n", [80, 100, 125])
def test_the_default_neighbours_do_not_bridge_rings_of_few_points(n):
    for seed in range(4):
        X, y = make_circles(n, noise=0.01, factor=0.5, random_state=seed)
        assert same_partition(SpectralClustering(2, random_state=0).fit_predict(X), y)


@pytest.mark.parametrize(("n", "chosen"), [(4, 3), (30, 5), (100, 6), (150, 10), (300, 10)])
def test_the_default_number_of_neighbours_grows_from_five_to_ten(n, chosen):
    X = np.random.default_rng(0).normal(size=(n, 3))
    assert SpectralClustering(2, n_init=1).fit(X).affinity_matrix_.sum() == n * chosen
