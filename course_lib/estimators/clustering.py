"""k-means and spectral clustering, as scikit-learn estimators."""

import math
from typing import Any, Self

from sklearn.base import ClusterMixin

from course_lib import clustering
from course_lib.clustering.affinity import as_affinity
from course_lib.clustering.laplacians import KINDS
from course_lib.core.backend import Array, namespace
from course_lib.core.distances import squared_distances
from course_lib.core.validation import Seed, check_choice, check_count, check_number
from course_lib.estimators.base import Estimator, Transformer


class KMeans(ClusterMixin, Transformer):
    """Clusters around k centres, by `course_lib.clustering.kmeans`.

    Parameters
    ----------
    n_clusters : int
    init : {"k-means++", "random"} or array of shape (n_clusters, d)
    n_init : int
        The number of starts, of which the best is kept. Given centres are run once.
    max_iter : int
        The most steps from one start.
    tol : float
        Stop once the squared moves of the centres sum to at most `tol` times the mean variance of
        the columns. By default the steps go on until no point changes cluster.
    random_state : int, Generator or None

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, d)
    labels_ : integer array of shape (n,)
    inertia_ : float
        The sum of squared distances from the points to their centres.
    costs_ : list of float
        That sum at the best start, and after each of its `n_iter_` steps.
    n_iter_ : int
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 0.0,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the centres. `y` is ignored."""
        X = self._training_points(X, scan=False)
        self.cluster_centers_, self.labels_, self.costs_ = clustering.kmeans(
            X,
            _cluster_count(self.n_clusters, X),
            init=self.init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            random_state=self.random_state,
        )
        self.inertia_, self.n_iter_ = self.costs_[-1], len(self.costs_) - 1
        return self

    def predict(self, X: Any) -> Array:
        """The index of the centre nearest to each point."""
        X = self._new_points(X, "cluster_centers_", scan=False)
        return clustering.nearest_center(X, self.cluster_centers_)

    def transform(self, X: Any) -> Array:
        """The distance from each point to each centre, with shape (n, n_clusters)."""
        X = self._new_points(X, "cluster_centers_")
        return namespace(X).sqrt(squared_distances(X, self.cluster_centers_.astype(X.dtype)))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the cost of the centres on `X`, so that higher is better."""
        X = self._new_points(X, "cluster_centers_")
        return -clustering.kmeans_cost(X, self.cluster_centers_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


class SpectralClustering(ClusterMixin, Estimator):
    """Clusters that cut few edges of a graph, by `course_lib.clustering.spectral_clustering`.

    Parameters
    ----------
    n_clusters : int
    affinity : {"nearest_neighbors", "rbf", "precomputed"}
        A sparse nearest-neighbour graph, in which an edge weighs 1/2 for each end that chose it;
        a dense Gaussian graph; or `X` itself, a dense or sparse affinity matrix.
    n_neighbors : int, optional
        How many other points each point chooses, or all of them if there are fewer. By default one
        for every 15 points, from 5 to 10: among few points, 10 reach across the gaps.
    gamma : float, optional
        The Gaussian graph's weights are ``exp(-gamma * distance**2)``. By default each point has
        a width of its own, which follows the distances to its neighbours.
    laplacian : {"random_walk", "symmetric", "unnormalized"}
        The first two aim at NCut, and the last at RatioCut.
    n_init : int
        The number of starts of k-means. The one whose clusters have the lowest cut is kept.
    random_state : int, Generator or None

    Attributes
    ----------
    labels_ : integer array of shape (n,)
    affinity_matrix_ : dense or sparse array of shape (n, n)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        affinity: str = "nearest_neighbors",
        n_neighbors: int | None = None,
        gamma: float | None = None,
        laplacian: str = "random_walk",
        n_init: int = 10,
        random_state: Seed = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.laplacian = laplacian
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph and split it. `y` is ignored."""
        check_choice(self.affinity, "affinity", ("nearest_neighbors", "rbf", "precomputed"))
        kind = check_choice(self.laplacian, "laplacian", KINDS)
        if self.affinity == "precomputed":
            graph = as_affinity(X, "X")
            self._match_columns(X, graph, reset=True)
            k = _cluster_count(self.n_clusters, graph)
        else:
            X = self._training_points(X, min_rows=2)
            k = _cluster_count(self.n_clusters, X)
            graph = self._graph_of(X)
        self.labels_ = clustering.spectral_clustering(
            graph, k, kind, n_init=self.n_init, random_state=self.random_state
        )
        self.affinity_matrix_ = graph
        return self

    def _graph_of(self, X: Array) -> Array:
        if self.affinity == "rbf":
            if self.gamma is None:
                return clustering.gaussian_graph(X)
            return clustering.gaussian_graph(X, math.sqrt(0.5 / check_number(self.gamma, "gamma")))
        wanted = min(max(len(X) // 15, 5), 10) if self.n_neighbors is None else self.n_neighbors
        n_neighbors = min(check_count(wanted, "n_neighbors"), len(X) - 1)
        return clustering.knn_graph(X, n_neighbors, symmetrize="mean")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = self.affinity == "precomputed"
        return tags


def _cluster_count(n_clusters: int, X: Array) -> int:
    return check_count(n_clusters, "n_clusters", high=X.shape[0], why=f"n_samples={X.shape[0]}")
