"""One module a library, and in it one function a task.

Each function takes the task's inputs by name, does whatever is not to be timed, and returns the
call that is. A peer's functions also take the `setting` to run at.
"""

from typing import NamedTuple


class Contender(NamedTuple):
    """A module of this package, at one setting."""

    library: str
    setting: str = ""

    def __str__(self) -> str:
        return f"{NAMES[self.library]} {self.setting}".strip()


NAMES = {
    "ours": "course_lib",
    "scikit_learn": "scikit-learn",
    "faiss_cpu": "faiss",
    "open_tsne": "openTSNE",
    "metric_learning": "metric-learn",
    "pytorch": "torch",
}
# Single queries are timed this many at a time.
N_SINGLE_QUERIES = 50


def peers(task: str, n: int, d: int) -> list[Contender]:
    """Every peer and setting that could be the fastest at this size."""

    def scikit_learn(*settings: str) -> list[Contender]:
        return [Contender("scikit_learn", setting) for setting in settings]

    faiss = Contender("faiss_cpu")
    match task:
        case "pca":
            return (
                scikit_learn("covariance_eigh") if d <= n else scikit_learn("arpack", "randomized")
            )
        case "kmeans":
            by_faiss = [Contender("faiss_cpu", f"{steps} steps") for steps in (25, 50, 300)]
            return [*scikit_learn("lloyd", "elkan"), *by_faiss]
        case "kmeans_predict" | "knn" | "knn_graph" | "classify":
            return [*scikit_learn(""), faiss]
        case "knn_single":
            return [*scikit_learn(""), faiss, Contender("faiss_cpu", "Panorama")]
        case "lsh":
            return [Contender("faiss_cpu", f"{bits} bits") for bits in (256, 1024)]
        case "spectral":
            return scikit_learn("amg", "lobpcg", *(["arpack"] if n <= 2000 else []))
        case "lmnn":
            return [Contender("metric_learning")]
        case "tsne":
            method = "bh" if n <= 10_000 else "fft"
            open_tsne = [Contender("open_tsne", setting) for setting in (method, f"{method} short")]
            return open_tsne + (scikit_learn("") if n <= 2000 else [])
        case "simclr":
            return [Contender("pytorch")]
    return scikit_learn("")


def gpu_peers(task: str) -> list[Contender]:
    """torch, for the tasks that it has."""
    return [Contender("pytorch")] if task in ("pca", "knn", "knn_graph", "simclr") else []
