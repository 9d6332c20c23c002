"""Spectral clustering: relax a cut to eigenvectors, then round them with k-means."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from course_lib.clustering.affinity import as_affinity
from course_lib.clustering.components import Components, join
from course_lib.clustering.cuts import cut_measure
from course_lib.clustering.descent import run_starts
from course_lib.clustering.eigensolver import RESOLUTION, smallest_eigenpairs
from course_lib.clustering.laplacians import KINDS, build_laplacian, vertex_masses
from course_lib.clustering.scores import measured
from course_lib.clustering.seeding import draw_seeds
from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.distances import squared_norms
from course_lib.core.edges import edges
from course_lib.core.sums import sum_by_index
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, as_generator, check_choice, check_count, check_number

# Rounding to clusters forgives more error than a reader of the eigenvectors would.
CLUSTERING_TOL = 1e-2
# A vertex is faint if its degree is below this share of the largest.
FAINT_BELOW = 1e-4
MAX_REPAIRS = 100


class Embedding(NamedTuple):
    """Eigenvectors as the columns of an (n, k) array, and their eigenvalues, smallest first."""

    vectors: Array
    eigenvalues: Array


def spectral_embedding(
    A: Any, k: int, kind: str = "random_walk", *, tol: float = 1e-6, random_state: Seed = 0
) -> Embedding:
    r"""The k eigenvectors of ``laplacian(A, kind)`` with the smallest eigenvalues.

    Row i is the new position of vertex i. The constant vector is included, so column 1 of a
    connected graph's embedding is its Fiedler vector. Up to 400 vertices the decomposition is
    exact. Beyond, it mostly takes a few hundred products with the graph, each in O(k · edges) time.

    Parameters
    ----------
    A : dense or sparse array of shape (n, n)
    k : int
    kind : {"random_walk", "symmetric", "unnormalized"}
        ``"unnormalized"`` relaxes RatioCut. ``"random_walk"`` relaxes NCut: it solves
        :math:`Lv = \lambda Dv` with :math:`V^\top D V = I`. The other two have
        :math:`V^\top V = I`, and ``"symmetric"`` is :math:`D^{1/2}` times ``"random_walk"``.
    tol : float
        The residual :math:`\|Lv - \lambda v\|` to aim for, as a share of the k-th eigenvalue.
        Eigenvalues closer than 1e-11 times the largest entry of L are not told apart.
    random_state : int, Generator or None
        Picks the start, which decides only the basis within a repeated eigenvalue.

    Returns
    -------
    vectors : array of shape (n, k)
        The first columns mark the components, largest first. If there are more than k, the last
        column marks all the rest together. Each column's entry of largest size is positive.
    eigenvalues : array of shape (k,)
        Exactly zero for each component.
    """
    A = as_affinity(A)
    vectors, eigenvalues, _ = _embed(A, k, kind, check_number(tol, "tol"), random_state)
    return Embedding(vectors.astype(A.dtype), eigenvalues.astype(A.dtype))


def spectral_clustering(
    A: Any, k: int, kind: str = "random_walk", *, n_init: int = 10, random_state: Seed = None
) -> Array:
    """Split a graph into k clusters, by k-means on the rows of its `spectral_embedding`.

    To cluster points, pass ``knn_graph(X, 10)``, or use `course_lib.SpectralClustering`.

    Parameters
    ----------
    A : dense or sparse array of shape (n, n)
    k : int
    kind : {"random_walk", "symmetric", "unnormalized"}
        The first aims at NCut (Shi and Malik), and the last at RatioCut. ``"symmetric"`` scales
        each row to length 1 before k-means (Ng, Jordan and Weiss).
    n_init : int
        The number of starts of k-means. The one whose clusters have the lowest cut is kept.
    random_state : int, Generator or None

    Returns
    -------
    labels : integer array of shape (n,)

    Warns
    -----
    UserWarning
        If the graph has more than k components. Any way of grouping them then cuts nothing: the
        k - 1 largest become clusters, and the rest share the last.
    """
    rng, n_init = as_generator(random_state), check_count(n_init, "n_init")
    A = as_affinity(A).astype(np.float64, copy=False)
    rows, _, n_components = _embed(A, k, kind, CLUSTERING_TOL, rng)
    xp = namespace(rows)
    if n_components > k > 1:
        warnings.warn(
            f"The graph has {n_components} components, more than the {k} clusters asked for, so "
            "the smallest share a cluster. Ask for more clusters, or give the graph more edges.",
            stacklevel=2,
        )
    if n_components >= k:
        return rows.argmax(axis=1)
    if kind == "symmetric":
        rows = _on_the_sphere(rows, n_components)
    rows = xp.ascontiguousarray(rows / xp.abs(rows).max())
    # The cost of k-means is only a stand-in for the cut, so the cut itself picks the winner.
    cut, sample = cut_measure(A, k, by_volume=kind != "unnormalized"), _telling_rows(rows, rng)
    with own_threads():
        starts = sample[draw_seeds(measured(sample), k, n_init, True, rng)]
        runs = run_starts(measured(rows), starts, max_iter=300, tol=0)
        return min((run.labels for run in runs), key=cut)


def _telling_rows(rows: Array, rng: np.random.Generator) -> Array:
    """About 2000 + 50 k rows to draw seeds from: half uniformly, half shared among the columns.

    A uniform sample would miss a tiny cluster. But such a cluster holds most of the squared length
    of some column, and so it gets most of that column's share.
    """
    (n, k), squares = rows.shape, rows**2
    shares = squares @ (1 / (squares.sum(axis=0) + 1e-300))
    chances = (1000 + 25 * k) * (1 / n + shares / k)
    return rows[to_backend(rng.random(n), rows) < chances]


def _on_the_sphere(rows: Array, n_components: int) -> Array:
    """Scale each row to length 1, then move the components, each as a whole, far apart.

    On one sphere, k-means would merge a small component into another, though it is free to cut
    off. Afterwards, that merger would cost far more than all n rows do together.
    """
    rows = rows / namespace(rows).sqrt(squared_norms(rows))[:, None]
    if n_components > 1:
        rows[:, :n_components] += 10 * len(rows) ** 0.5 * (rows[:, :n_components] > 0)
    return rows


def _embed(A: Array, k: int, kind: str, tol: float, seed: Seed) -> tuple[Array, Array, int]:
    """The eigenvectors, the eigenvalues and the number of components."""
    xp, n, rng = namespace(A), A.shape[0], as_generator(seed)
    k = check_count(k, "k", high=n, why="the number of vertices")
    check_choice(kind, "kind", KINDS)
    # The small eigenvalues of a long graph lie below float32's rounding error.
    A = A.astype(np.float64, copy=False)
    masses = vertex_masses(A, kind)
    roots = xp.sqrt(masses)[:, None]
    components = join(n, *edges(A)[:2])
    vectors = _indicators(components, masses, k) * roots
    eigenvalues = xp.zeros(vectors.shape[1])
    if components.n_components < k:
        L = build_laplacian(A, kind if kind == "unnormalized" else "symmetric")
        values, found = smallest_eigenpairs(L, masses, vectors, k - len(eigenvalues), tol, rng)
        if kind != "unnormalized":
            found = _repair_faint_rows(A, masses, found, values, tol)
        vectors = xp.concatenate([vectors, found], axis=1)
        eigenvalues = xp.concatenate([eigenvalues, xp.maximum(values, 0)])
    if kind == "random_walk":
        vectors = vectors / roots
    peaks = vectors[xp.abs(vectors).argmax(axis=0), xp.arange(k)]
    return vectors * xp.sign(peaks), eigenvalues, components.n_components


def _indicators(components: Components, masses: Array, k: int) -> Array:
    """Up to k columns ``1_S / sqrt(mass of S)``: the kernel, known without any eigensolver."""
    xp, width = namespace(masses), min(k, components.n_components)
    sizes = xp.bincount(components.labels)
    ranks = xp.argsort(xp.argsort(-sizes, kind="stable"))
    member = xp.minimum(ranks, width - 1)[components.labels]
    return (member[:, None] == xp.arange(width)) / xp.sqrt(sum_by_index(member, masses, width))


def _repair_faint_rows(A: Array, degrees: Array, U: Array, values: Array, tol: float) -> Array:
    """Recompute the rows of faint vertices from their neighbours', by the eigen-equation.

    The random-walk embedding divides `U` by ``sqrt(degrees)``. For an outlier of degree 1e-40, that
    magnifies the solver's error into a huge entry, and k-means would spend a cluster on it.
    """
    xp, roots = namespace(U), namespace(U).sqrt(degrees)[:, None]
    faint = (degrees < FAINT_BELOW * degrees.max())[:, None]
    V, error = U / roots, tol * values[-1] + RESOLUTION
    # An outlier's nearest neighbour may be another outlier, so repeat until the rows settle.
    for _ in range(MAX_REPAIRS if bool(faint.any()) else 0):
        repaired = (A @ V) / degrees[:, None] / xp.where(values == 1, 1, 1 - values)
        # A change beyond the solver's error is no repair: it comes from dividing by a tiny 1 - λ.
        before, V = V, xp.where(faint & (xp.abs(repaired * roots - U) < error), repaired, V)
        if bool((xp.abs(V - before) <= tol * xp.abs(V).max(axis=0)).all()):
            break
    return V * roots
