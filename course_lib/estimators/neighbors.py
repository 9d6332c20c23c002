"""Estimators that search for exact neighbours, and that vote with them."""

from typing import Any, Self

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from course_lib.core.backend import Array, namespace, to_backend, to_host
from course_lib.core.validation import as_labels, check_choice, check_count
from course_lib.estimators.base import Estimator, flat_labels
from course_lib.neighbors import ExactIndex, Neighbors
from course_lib.neighbors.vote import inverse_distance_weights, vote_shares, winners

WEIGHTS = ("uniform", "distance")


class Searcher(Estimator):
    """Keeps its own copy of the training points, and searches them."""

    n_neighbors: int
    index_: Any

    def _keep_points(self, X: Any) -> Array:
        check_count(self.n_neighbors, "n_neighbors")
        # The index scans the points for bad values.
        self._points = self._training_points(X, scan=False).copy()
        self.n_samples_fit_ = len(self._points)
        return self._points

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The training points nearest to each row of `X`: nearest first, ties by index.

        Parameters
        ----------
        X : array of shape (m, d), optional
            By default the training points, each left out of its own list.
        n_neighbors : int, optional
            By default the estimator's own.
        return_distance : bool

        Returns
        -------
        distances : array of shape (m, n_neighbors)
            Euclidean. Only if `return_distance`.
        indices : integer array of shape (m, n_neighbors)
        """
        if X is None:
            check_is_fitted(self, "_points")
        # The index scans the queries for bad values.
        queries = None if X is None else self._new_points(X, "_points", scan=False)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        why = f"{self.n_samples_fit_} sample(s) were fitted"
        k = check_count(k, "n_neighbors", high=self.n_samples_fit_ - (X is None), why=why)
        found = self._search(k, queries)
        return found if return_distance else found.indices

    def _search(self, k: int, queries: Array) -> Neighbors:
        return self.index_.search(k, queries)


class NearestNeighbors(Searcher):
    """Exact Euclidean nearest neighbours, by `course_lib.neighbors.nearest_neighbors`.

    Parameters
    ----------
    n_neighbors : int

    Attributes
    ----------
    index_ : ExactIndex
    n_samples_fit_ : int
    """

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the points `X`, of shape (n, d). `y` is ignored."""
        self.index_ = ExactIndex(self._keep_points(X))
        return self


class KNeighborsClassifier(ClassifierMixin, Searcher):
    """Predicts the commonest label among the exact nearest neighbours.

    A tied vote goes to the tied class that has the nearest neighbour, whatever it is called.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"}
        One vote each, or votes in proportion to 1 / distance.

    Attributes
    ----------
    classes_ : array of shape (number of classes,)
        Sorted, and on the host.
    index_ : ExactIndex
    n_samples_fit_ : int
    """

    def __init__(self, n_neighbors: int = 5, *, weights: str = "uniform") -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights

    def fit(self, X: Any, y: Any) -> Self:
        """Store the points `X`, of shape (n, d), and their labels: words or integers."""
        check_choice(self.weights, "weights", WEIGHTS)
        points = self._keep_points(X)
        self.classes_, self._codes = as_labels(flat_labels(y), points)
        self.index_ = ExactIndex(points)
        return self

    def predict(self, X: Any) -> Array:
        """A label for each row of `X`. ``None`` gives the leave-one-out labels of the training set.

        Labels that are words come back on the host, since a GPU cannot hold them.
        """
        chosen = winners(*self._vote(X))
        if self.classes_.dtype.kind in "biuf":
            return to_backend(self.classes_, chosen)[chosen]
        return self.classes_[to_host(chosen)]

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, of shape (m, number of classes).

        The loser of a tie is lowered in its last digit, so that the largest is the one predicted.
        """
        codes, shares = self._vote(X)
        xp, chosen = namespace(shares), winners(codes, shares)
        lost_tie = shares == shares.max(axis=1, keepdims=True)
        lost_tie[xp.arange(len(shares)), chosen] = False
        return xp.where(lost_tie, xp.nextafter(shares, xp.zeros_like(shares)), shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows of `X` whose predicted label is that in `y`."""
        predicted = to_host(self.predict(X))
        return float(accuracy_score(to_host(y), predicted, sample_weight=to_host(sample_weight)))

    def _vote(self, X: Any) -> tuple[Array, Array]:
        distances, indices = self.kneighbors(X)
        if check_choice(self.weights, "weights", WEIGHTS) == "distance":
            weights = inverse_distance_weights(distances)
        else:
            weights = namespace(distances).ones_like(distances)
        codes = self._codes[indices]
        return codes, vote_shares(codes, len(self.classes_), weights)
