import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from course_lib import KNeighborsClassifier, LSHIndex, NearestNeighbors
from course_lib.datasets import (
    load_breast_cancer,
    load_iris,
    load_wine,
)
from course_lib.neighbors import nearest_neighbors


@parametrize_with_checks(
    [
        NearestNeighbors(),
        LSHIndex(),
        KNeighborsClassifier(),
        KNeighborsClassifier(weights="distance"),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_kneighbors_agrees_with_scikit_learn(backend):
    X = load_wine().data
    ours, theirs = NearestNeighbors().fit(backend.array(X)), sklearn.neighbors.NearestNeighbors()
    for found, expected in zip(ours.kneighbors(), theirs.fit(X).kneighbors(), strict=True):
        assert_allclose(backend.host(found), expected)
    indices = ours.kneighbors(backend.array(X + 1), 3, return_distance=False)
    assert_array_equal(backend.host(indices), theirs.kneighbors(X + 1, 3, return_distance=False))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_the_classifier_agrees_with_scikit_learn(backend, weights):
    data = load_breast_cancer()
    X, y = data.data[:400], data.target[:400]
    Q, truth = data.data[400:], data.target[400:]
    ours = KNeighborsClassifier(weights=weights).fit(backend.array(X), backend.array(y))
    theirs = sklearn.neighbors.KNeighborsClassifier(weights=weights).fit(X, y)
    assert_allclose(backend.host(ours.predict_proba(backend.array(Q))), theirs.predict_proba(Q))
    assert_array_equal(backend.host(ours.predict(backend.array(Q))), theirs.predict(Q))
    assert ours.score(backend.array(Q), backend.array(truth)) == theirs.score(Q, truth)


def test_published_accuracies():
    iris, wine = load_iris(), load_wine()
    X, Q, y, truth = train_test_split(
        iris.data, iris.target, stratify=iris.target, test_size=0.7, random_state=42
    )
    assert KNeighborsClassifier(3).fit(X, y).score(Q, truth) == pytest.approx(0.933333, abs=1e-6)
    standardised = StandardScaler().fit_transform(wine.data)
    assert (
        KNeighborsClassifier(1).fit(standardised, wine.target).score(None, wine.target) == 170 / 178
    )


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"], [40, -1], [-1, 7]])
def test_a_tied_vote_goes_to_the_nearest_whatever_its_label(backend, names):
    classifier = KNeighborsClassifier(2).fit(backend.array([[0], [3]]), names)
    assert classifier.predict(backend.array([[1], [2], [1.5]])).tolist() == [*names, names[0]]
    shares = backend.host(classifier.predict_proba(backend.array([[1], [2]])))
    assert classifier.classes_[shares.argmax(axis=1)].tolist() == names


def test_neighbours_at_distance_zero_take_the_whole_weighted_vote(backend):
    X = backend.array([[0], [0], [1], [1]], np.float32)
    classifier = KNeighborsClassifier(4, weights="distance").fit(X, [0, 1, 2, 2])
    shares = backend.host(classifier.predict_proba(X[:1]))
    assert_allclose(shares, [[0.5, 0.5, 0]], rtol=1e-6)
    assert shares.dtype == np.float32


@pytest.mark.parametrize("estimator", [NearestNeighbors, LSHIndex])
def test_changing_the_array_after_fit_changes_nothing(estimator):
    X = np.array([[0.0], [1], [5]])
    fitted = estimator(1).fit(X)
    X[:] = 9
    assert fitted.kneighbors([[4]]).distances.tolist() == [[1]]


def test_the_classifier_in_a_pipeline_and_a_grid_search():
    wine = load_wine()
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [5, 110]}, cv=3)
    search.fit(wine.data, wine.target_names[wine.target])
    assert search.best_params_ == {"kneighborsclassifier__n_neighbors": 5}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("estimator", [NearestNeighbors(), LSHIndex(random_state=0)])
def test_a_search_in_a_pipeline_and_a_grid_search(estimator):
    def closeness(pipeline, X, y=None):
        return -pipeline[-1].kneighbors(pipeline[:-1].transform(X)).distances.mean()

    pipeline = make_pipeline(StandardScaler(), estimator)
    grid = {f"{pipeline.steps[-1][0]}__n_neighbors": [9, 1]}
    search = GridSearchCV(pipeline, grid, scoring=closeness, cv=2).fit(load_wine().data)
    assert search.best_estimator_[-1].n_neighbors == 1


def test_bad_settings_are_named():
    X = np.eye(3)
    with pytest.raises(ValueError, match=r"n_neighbors must be an integer from 1 to 2 \(3 sample"):
        NearestNeighbors(3).fit(X).kneighbors()
    with pytest.raises(ValueError, match="weights must be one of"):
        KNeighborsClassifier(weights="near").fit(X, [0, 1, 1])
    with pytest.raises(ValueError, match="target_recall"):
        LSHIndex(target_recall=95).fit(X)


def test_a_missing_label_in_a_list_of_words_is_not_a_class():
    with pytest.raises(ValueError, match="missing"):
        KNeighborsClassifier(1).fit([[0], [1], [2]], ["a", np.nan, "b"])


@pytest.mark.slow
def test_the_risk_of_one_neighbour_is_that_of_cover_and_harts_example():
    # x is uniform on [0, 1] and P(y = 1 | x) = x. Given x and its neighbour, the risk is known.
    rng, n, queries = np.random.default_rng(0), 10, (np.arange(50)[:, None] + 0.5) / 50
    risks = []
    for X in rng.random((1000, n, 1)):
        nearest = X[nearest_neighbors(X, 1, queries).indices[:, 0]]
        risks.append(np.mean(queries * (1 - nearest) + nearest * (1 - queries)))
    exact = 1 / 3 + (3 * n + 5) / (2 * (n + 1) * (n + 2) * (n + 3))
    assert exact == pytest.approx(0.343531, abs=1e-6)
    assert np.mean(risks) == pytest.approx(exact, abs=4 * np.std(risks) / np.sqrt(len(risks)))
