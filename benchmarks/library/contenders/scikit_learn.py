"""scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors, NeighborhoodComponentsAnalysis

from benchmarks.library.contenders import N_SINGLE_QUERIES, most_steps

Call = Callable[[], Any]


def pca(X: Any, k: int, setting: str, **_: Any) -> Call:
    options = {"svd_solver": setting.split()[0], "tol": 0.03 if "loose" in setting else 0.0}
    return lambda: PCA(k, random_state=0, **options).fit(X).components_


def pca_transform(X: Any, k: int, **_: Any) -> Call:
    model = PCA(k, svd_solver="covariance_eigh").fit(X)
    return lambda: model.transform(X)


def kmeans(X: Any, k: int, start: Any, setting: str, **_: Any) -> Call:
    options = {"algorithm": setting.split()[0], "max_iter": most_steps(setting)}
    return lambda: KMeans(k, init=start, n_init=1, **options).fit(X).cluster_centers_


def kmeans_predict(X: Any, k: int, start: Any, **_: Any) -> Call:
    model = KMeans(k, init=start, n_init=1).fit(start)
    return lambda: model.predict(X)


def knn(X: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: NearestNeighbors(n_neighbors=k).fit(X).kneighbors(Q)[1]


def knn_single(X: Any, Q: Any, k: int, **_: Any) -> Call:
    model = NearestNeighbors(n_neighbors=k).fit(X)
    return lambda: np.concatenate([model.kneighbors(q[None])[1] for q in Q[:N_SINGLE_QUERIES]])


def knn_graph(X: Any, k: int, **_: Any) -> Call:
    return lambda: NearestNeighbors(n_neighbors=k).fit(X).kneighbors()[1]


def classify(X: Any, y: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: KNeighborsClassifier(k).fit(X, y).predict(Q)


def spectral(A: Any, k: int, setting: str, **_: Any) -> Call:
    model = SpectralClustering(
        k,
        affinity="precomputed",
        eigen_solver=setting.split()[0],
        eigen_tol=3e-3 if "loose" in setting else "auto",
        n_init=1 if "one start" in setting else 10,
        random_state=0,
    )
    return lambda: model.fit_predict(A)


def nca(X: Any, y: Any, **_: Any) -> Call:
    return lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(X, y).components_


def tsne(X: Any, **_: Any) -> Call:
    return lambda: TSNE(n_jobs=-1, random_state=0).fit_transform(X)
