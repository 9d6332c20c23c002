"""faiss, which computes in float32 whatever it is given."""

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

from benchmarks.library.contenders import N_SINGLE_QUERIES, most_steps
from benchmarks.library.recall import recall

Call = Callable[[], Any]


def _flat(X: Any) -> Any:
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return index


def _panorama(X: Any) -> Any:
    """An exact index that rules points out by their leading principal coordinates.

    Building it takes longer than the other peers' whole search, so it can win only where the build
    is not timed.
    """
    d = X.shape[1]
    rotation = faiss.PCAMatrix(d, d)
    index = faiss.IndexPreTransform(rotation, faiss.IndexFlatL2Panorama(d, max(d // 48, 1)))
    index.train(X)
    index.add(X)
    return index


def kmeans(X: Any, k: int, start: Any, setting: str, **_: Any) -> Call:
    on_all_points = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}

    def run() -> Any:
        model = faiss.Kmeans(X.shape[1], k, niter=most_steps(setting), **on_all_points)
        model.train(X, init_centroids=start.astype(np.float32))
        return model.centroids

    return run


def kmeans_predict(X: Any, start: Any, **_: Any) -> Call:
    index = _flat(start)
    return lambda: index.search(X, 1)[1][:, 0]


def knn(X: Any, Q: Any, k: int, **_: Any) -> Call:
    return lambda: faiss.knn(Q, X, k)[1]


def knn_single(X: Any, Q: Any, k: int, setting: str, **_: Any) -> Call:
    index = _panorama(X) if setting == "Panorama" else _flat(X)
    return lambda: np.concatenate([index.search(q[None], k)[1] for q in Q[:N_SINGLE_QUERIES]])


def knn_graph(X: Any, k: int, **_: Any) -> Call:
    def run() -> Any:
        found = faiss.knn(X, X, k + 1)[1]
        own_last = np.argsort(found == np.arange(len(X))[:, None], axis=1, kind="stable")
        return np.take_along_axis(found, own_last[:, :k], axis=1)

    return run


def classify(X: Any, y: Any, Q: Any, k: int, **_: Any) -> Call:
    # As with us, a tie goes to the class that has the nearest neighbour.
    weights = 1 + 0.5 ** np.arange(1, k + 1)
    return lambda: (weights @ np.eye(y.max() + 1)[y[faiss.knn(Q, X, k)[1]]]).argmax(axis=1)


def lsh(X: Any, Q: Any, k: int, setting: str, near_enough: Any, **_: Any) -> Call:
    """Hamming search, then exact distances for as few candidates as reach a recall of 0.9."""
    index = faiss.IndexRefineFlat(faiss.IndexLSH(X.shape[1], int(setting.split()[0]), True, True))
    index.train(X)
    index.add(X)
    scored = Q[: len(near_enough)]
    while recall(near_enough, index.search(scored, k)[1]) < 0.9:
        index.k_factor *= 1.25
    return lambda: index.search(Q, k)[1]
