"""course_lib, through its public estimators with their defaults."""

from collections.abc import Callable
from typing import Any

from benchmarks.library.contenders import N_SINGLE_QUERIES
from course_lib import (
    LMNN,
    NCA,
    PCA,
    TSNE,
    KMeans,
    KNeighborsClassifier,
    LSHIndex,
    NearestNeighbors,
    SimCLR,
    SpectralClustering,
)
from course_lib.core import namespace

Call = Callable[[], Any]


def pca(X: Any, k: int, **_: Any) -> Call:
    return lambda: PCA(k).fit(X).components_


def pca_transform(X: Any, k: int, **_: Any) -> Call:
    model = PCA(k).fit(X)
    return lambda: model.transform(X)


def kmeans(X: Any, k: int, start: Any, **_: Any) -> Call:
    return lambda: KMeans(k, init=start).fit(X).cluster_centers_


def kmeans_predict(X: Any, k: int, start: Any, **_: Any) -> Call:
    model = KMeans(k, init=start).fit(start)
    return lambda: model.predict(X)


def knn(X: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: NearestNeighbors(k).fit(X).kneighbors(Q)[1]


def knn_single(X: Any, Q: Any, k: int, **_: Any) -> Call:
    model = NearestNeighbors(k).fit(X)
    queries = [Q[i : i + 1] for i in range(min(len(Q), N_SINGLE_QUERIES))]
    return lambda: namespace(X).concatenate([model.kneighbors(q)[1] for q in queries])


def knn_graph(X: Any, k: int, **_: Any) -> Call:
    return lambda: NearestNeighbors(k).fit(X).kneighbors()[1]


def classify(X: Any, y: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: KNeighborsClassifier(k).fit(X, y).predict(Q)


def lsh(X: Any, Q: Any, k: int, **_: Any) -> Call:
    index = LSHIndex(k, random_state=0).fit(X)
    return lambda: index.kneighbors(Q)[1]


def spectral(A: Any, k: int, **_: Any) -> Call:
    return lambda: SpectralClustering(k, affinity="precomputed", random_state=0).fit_predict(A)


def nca(X: Any, y: Any, **_: Any) -> Call:
    return lambda: NCA().fit(X, y).components_


def lmnn(X: Any, y: Any, k: int, **_: Any) -> Call:
    return lambda: LMNN(n_neighbors=k).fit(X, y).components_


def tsne(X: Any, **_: Any) -> Call:
    return lambda: TSNE(random_state=0).fit_transform(X)


def simclr(X: Any, Q: Any, k: int, **_: Any) -> Call:
    SimCLR(1).fit(Q[:256])  # As for torch, the one timed call must not pay for imports.
    return lambda: SimCLR(k, random_state=0).fit(X).transform(Q)
