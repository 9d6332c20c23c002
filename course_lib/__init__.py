"""The algorithms of the course, written once for NumPy and CuPy.

The estimators below follow scikit-learn's conventions. The mathematics behind them is in plain
functions, one package a chapter: ``reduction``, ``neighbors``, ``metric``, ``clustering``,
``contrastive`` and ``embedding``. Points are rows, everywhere.
"""

from importlib import import_module
from typing import Any

# Names load on first use, so that the checks start without scikit-learn, in a browser too.
_HOME_OF = {
    "GaussianRandomProjection": "estimators.reduction",
    "PCA": "estimators.reduction",
    "NearestNeighbors": "estimators.neighbors",
    "KNeighborsClassifier": "estimators.neighbors",
    "LSHIndex": "estimators.lsh",
    "NCA": "estimators.metric",
    "LMNN": "estimators.metric",
    "KMeans": "estimators.clustering",
    "SpectralClustering": "estimators.clustering",
    "SimCLR": "estimators.contrastive",
    "TSNE": "estimators.embedding",
    "to_device": "core.backend",
    "to_host": "core.backend",
    "check": "checks",
}

__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
