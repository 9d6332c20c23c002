"""The jobs, their sizes and targets, and the suites of cases made from them."""

from collections.abc import Iterator
from typing import NamedTuple


class Job(NamedTuple):
    """`k` is the number of components, clusters, neighbours or training steps.

    `target` is the speed-up that we aim at on the headline case. `wide_n` is the size for the
    other kinds of data, where the peers would take too long at `n`.
    """

    task: str
    n: int
    d: int
    k: int
    target: float = 2
    wide_n: int | None = None
    data: str = "fashion"


JOBS = {
    "pca": Job("pca", 70_000, 784, 50, 1.3),
    "pca-wide": Job("pca", 2000, 20_000, 20, 2.5, data="text"),
    "pca-transform": Job("pca_transform", 70_000, 784, 50),
    "kmeans": Job("kmeans", 70_000, 784, 10, 2.5, 20_000),
    "kmeans-256": Job("kmeans", 70_000, 50, 256, 2.5, 20_000),
    "kmeans-predict": Job("kmeans_predict", 70_000, 50, 256),
    "knn": Job("knn", 62_000, 784, 10, 2.5, 32_000),
    "knn-single": Job("knn_single", 62_000, 784, 10, wide_n=32_000),
    "knn-graph": Job("knn_graph", 70_000, 50, 15, 5, 30_000),
    "classify": Job("classify", 62_000, 784, 5, wide_n=32_000),
    "lsh": Job("lsh", 62_000, 784, 10, 2, 32_000),
    "spectral": Job("spectral", 20_000, 50, 10, 4, 10_000),
    "nca": Job("nca", 5000, 50, 50, 10, 1500),
    "lmnn": Job("lmnn", 2000, 50, 3, 40, 400),
    "tsne-2k": Job("tsne", 2000, 50, 2, 3),
    "tsne-10k": Job("tsne", 10_000, 50, 2, 8),
    "tsne-70k": Job("tsne", 70_000, 50, 2, 8),
    "simclr": Job("simclr", 60_000, 784, 300, 2),
}
# These add nothing in the small and wide suites: another job is the same at those sizes, or
# the data is not images.
HEADLINE_ONLY = {"tsne-10k", "tsne-70k", "simclr"}
# What we aim at on an H100, for a job and a size: a time, or a speed-up over NumPy.
GPU_TARGETS = {
    ("knn-graph", 70_000): "0.3 s",
    ("tsne-70k", 70_000): "2 s",
    ("nca", 70_000): "20×",
    ("simclr", 70_000): "20×",
}
SUITES = ("headline", "small", "wide")


class Case(NamedTuple):
    """One job on one data set."""

    job: str
    suite: str
    data: str
    n: int
    dtype: str = "float32"


def cases(names: list[str], suites: list[str]) -> Iterator[Case]:
    """Headline: full size. Small: digits. Wide: a tenth of the size, float64 and other data."""
    for name in names:
        job = JOBS[name]
        wide_n = job.wide_n or job.n
        found = [Case(name, "headline", job.data, job.n)]
        if name not in HEADLINE_ONLY:
            found += [
                Case(name, "wide", job.data, job.n // 10),
                Case(name, "wide", job.data, wide_n, "float64"),
                *(
                    Case(name, "wide", kind, wide_n)
                    for kind in ("text", "noise")
                    if kind != job.data
                ),
            ]
        if name not in {"pca-wide", "kmeans-256", "tsne-10k", "tsne-70k"}:
            found.append(Case(name, "small", "digits", 1797, "float64"))
        yield from (case for case in found if case.suite in suites)
