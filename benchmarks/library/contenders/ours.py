"""course_lib, through its public estimators with their defaults."""

from collections.abc import Callable
from typing import Any

import course_lib as cl
from benchmarks.library.contenders import N_SINGLE_QUERIES
from course_lib.core import namespace

Call = Callable[[], Any]


def pca(X: Any, k: int, **_: Any) -> Call:
    return lambda: cl.PCA(k).fit(X).components_


def pca_transform(X: Any, k: int, **_: Any) -> Call:
    model = cl.PCA(k).fit(X)
    return lambda: model.transform(X)


def kmeans(X: Any, k: int, start: Any, **_: Any) -> Call:
    return lambda: cl.KMeans(k, init=start).fit(X).cluster_centers_


def kmeans_predict(X: Any, k: int, start: Any, **_: Any) -> Call:
    model = cl.KMeans(k, init=start).fit(start)
    return lambda: model.predict(X)


def knn(X: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: cl.NearestNeighbors(k).fit(X).kneighbors(Q)[1]


def knn_single(X: Any, Q: Any, k: int, **_: Any) -> Call:
    model = cl.NearestNeighbors(k).fit(X)
    queries = [Q[i : i + 1] for i in range(min(len(Q), N_SINGLE_QUERIES))]
    return lambda: namespace(X).concatenate([model.kneighbors(q)[1] for q in queries])


def knn_graph(X: Any, k: int, **_: Any) -> Call:
    return lambda: cl.NearestNeighbors(k).fit(X).kneighbors()[1]


def classify(X: Any, y: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: cl.KNeighborsClassifier(k).fit(X, y).predict(Q)


def lsh(X: Any, Q: Any, k: int, **_: Any) -> Call:
    index = cl.LSHIndex(k, random_state=0).fit(X)
    return lambda: index.kneighbors(Q)[1]


def spectral(A: Any, k: int, **_: Any) -> Call:
    return lambda: cl.SpectralClustering(k, affinity="precomputed", random_state=0).fit_predict(A)


def nca(X: Any, y: Any, **_: Any) -> Call:
    return lambda: cl.NCA().fit(X, y).components_


def lmnn(X: Any, y: Any, k: int, **_: Any) -> Call:
    return lambda: cl.LMNN(n_neighbors=k).fit(X, y).components_


def tsne(X: Any, **_: Any) -> Call:
    return lambda: cl.TSNE(random_state=0).fit_transform(X)


def simclr(X: Any, Q: Any, k: int, **_: Any) -> Call:
    cl.SimCLR(1).fit(Q[:256])  # As for torch, the one timed call must not pay for imports.
    return lambda: cl.SimCLR(k, random_state=0).fit(X).transform(Q)
