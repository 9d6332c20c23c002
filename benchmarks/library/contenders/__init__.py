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


def is_hurried(contender: str) -> bool:
    """Whether it stops early or computes coarsely, which only its score can show to be harmless."""
    return any(word in contender for word in ("steps", "loose", "bfloat16"))


def most_steps(setting: str) -> int:
    """The cap on Lloyd's steps that a setting names, or else one that is seldom reached."""
    return int(setting.split()[-2]) if setting.endswith("steps") else 300


def peers(task: str, n: int, d: int) -> list[Contender]:
    """Every peer and setting that could be the fastest at this size."""

    def scikit_learn(*settings: str) -> list[Contender]:
        return [Contender("scikit_learn", setting) for setting in settings]

    faiss = Contender("faiss_cpu")
    match task:
        case "pca":
            wide = ("arpack", "arpack loose", "randomized")
            return scikit_learn("covariance_eigh") if d <= n else scikit_learn(*wide)
        case "kmeans":
            return [
                Contender(library, f"{setting}{cap}".strip())
                for library, setting in (*scikit_learn("lloyd", "elkan"), faiss)
                for cap in ("", " 25 steps", " 50 steps")
            ]
        case "kmeans_predict" | "knn" | "knn_graph" | "classify":
            return [*scikit_learn(""), faiss]
        case "knn_single":
            return [*scikit_learn(""), faiss, Contender("faiss_cpu", "Panorama")]
        case "lsh":
            return [Contender("faiss_cpu", f"{bits} bits") for bits in (256, 1024)]
        case "spectral":
            solvers = ["amg", "lobpcg", *(["arpack"] if n <= 2000 else [])]
            hurried = ("", " loose", " loose, one start")
            return scikit_learn(*(solver + haste for solver in solvers for haste in hurried))
        case "lmnn":
            return [Contender("metric_learning")]
        case "tsne":
            method = "bh" if n <= 10_000 else "fft"
            open_tsne = [Contender("open_tsne", setting) for setting in (method, f"{method} short")]
            return open_tsne + (scikit_learn("") if n <= 2000 else [])
        case "simclr":
            return [Contender("pytorch", precision) for precision in ("float32", "bfloat16")]
    return scikit_learn("")


def gpu_peers(task: str) -> list[Contender]:
    """torch, for the tasks that it has."""
    return [Contender("pytorch")] if task in ("pca", "knn", "knn_graph", "simclr") else []
