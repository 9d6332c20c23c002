r"""Neighbourhood components analysis: leave-one-out accuracy, made smooth.

Point i picks its neighbour j at random, with probability

.. math:: p_{ij} = \frac{\exp(-\|Ax_i-Ax_j\|^2)}{\sum_{l\ne i}\exp(-\|Ax_i-Ax_l\|^2)},
          \qquad p_{ii} = 0,

so it picks a classmate with probability :math:`p_i = \sum_{j:\,y_j=y_i} p_{ij}`. NCA maximises
:math:`F(A) = \sum_i p_i`, the expected number of points that are classified correctly.
"""

from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.blocks import map_blocks
from course_lib.core.distances import column_means
from course_lib.core.softmax import neighbor_softmax, neighbor_weights, spring_gradient
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, as_points, require_memory
from course_lib.metric.classes import Block, SortedPoints, map_and_points
from course_lib.metric.fitting import Descent, MetricFit

# How far a named start spreads the points. Much more, and each point is so sure of its nearest
# neighbour that the gradient vanishes.
START_SPREAD = 2.0


def nca_probabilities(A: Any, X: Any) -> Array:
    r"""The matrix of :math:`p_{ij} \propto \exp(-\|Ax_i-Ax_j\|^2)`, in O(n d k + n^2 k) time.

    Parameters
    ----------
    A : array of shape (k, d)
    X : array of shape (n, d)

    Returns
    -------
    P : array of shape (n, n)
        Its diagonal is zero, and each row sums to one.
    """
    X = as_points(X, min_rows=2)
    A = as_points(A, "A", like=X).astype(X.dtype, copy=False)
    way_out = "nca_objective, nca_gradient and fit_nca never form it."
    require_memory((len(X), len(X)), X, "The matrix of probabilities", way_out)
    return neighbor_softmax((X - column_means(X)) @ A.T)[0]


def nca_objective(A: Any, X: Any, y: Any) -> float:
    r""":math:`F(A) = \sum_i \sum_{j:\,y_j=y_i} p_{ij}`, between 0 and n, in O(n d k + n^2 k) time.

    As A is scaled up, F tends to the number of points whose nearest neighbour is a classmate.

    Parameters
    ----------
    A : array of shape (k, d)
    X : array of shape (n, d)
    y : array of shape (n,)
    """
    return _objective_and_gradient(*map_and_points(A, X, y))[0]


def nca_gradient(A: Any, X: Any, y: Any) -> Array:
    r"""The gradient of `nca_objective`, which points uphill, in O(n d k + n^2 k) time.

    .. math:: \nabla F = 2A\sum_{ij} p_{ij}\,(p_i - [y_i=y_j])\,(x_i-x_j)(x_i-x_j)^\top

    Parameters
    ----------
    A : array of shape (k, d)
    X : array of shape (n, d)
    y : array of shape (n,)

    Returns
    -------
    array of shape (k, d)
    """
    return _objective_and_gradient(*map_and_points(A, X, y))[1]


def _objective_and_gradient(A: Array, points: SortedPoints) -> tuple[float, Array]:
    xp, Z = namespace(A), points.X @ A.T

    def share_of(block: Block) -> tuple[Array, Array]:
        W, _ = neighbor_weights(Z, rows=block.rows)  # p_ij is W_ij over the total of its row
        totals = W.sum(axis=1, keepdims=True)
        to_classmates = W[:, block.window] * points.same_class(block)
        correct = to_classmates.sum(axis=1, keepdims=True) / totals
        # The spring from i to j has the stiffness p_ij (p_i - [y_i = y_j]). With the factor
        # p_i / total taken out of row i, only the classmates' entries of W need to change.
        to_classmates /= xp.maximum(correct, np.finfo(W.dtype).tiny)
        W[:, block.window] -= to_classmates
        return correct.sum(dtype=np.float64), spring_gradient(W, Z, block.rows, correct / totals)

    objective, gradient = 0.0, xp.zeros_like(Z)
    for correct, springs in map_blocks(share_of, points.blocks, Z):
        objective += correct
        gradient += springs
    return float(objective), gradient.T @ points.X


@own_threads()
def fit_nca(
    X: Any,
    y: Any,
    n_components: int | None = None,
    *,
    init: Any = "auto",
    standardize: bool = True,
    max_iter: int = 50,
    tol: float = 1e-5,
    snapshots: bool = False,
    random_state: Seed = None,
) -> MetricFit:
    """Maximise `nca_objective` by L-BFGS. A step takes O(n d k + n^2 k) time and O(n d) memory.

    The objective is not concave, so the answer depends on the start.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of shape (n,)
    n_components : int, optional
        The dimension k of the mapped points. By default d.
    init : {"auto", "identity", "pca", "lda", "random"} or array of shape (k, d)
        The first map. A named one is scaled to suit the loss, and an array is used as it is.
        "auto" is the identity if k = d, and otherwise LDA, or PCA if n is at most d.
    standardize : bool
        Start from, and descend in, columns of variance one, so that their units do not matter.
        Either way the result is for `X` as it was given.
    max_iter : int
    tol : float
        Stop once a step changes the loss by less than this share of it.
    snapshots : bool
        Keep the map after every step.
    random_state : int or Generator, optional
        For ``init="random"``. Nothing else is random.

    Returns
    -------
    MetricFit
        Its `losses` are minus the objective.
    """
    descent = Descent(
        X, y, standardize=standardize, max_iter=max_iter, tol=tol, snapshots=snapshots
    )
    descent.start(n_components, init, random_state)
    if isinstance(init, str):
        descent.A *= START_SPREAD

    def loss_and_gradient(A: Array) -> tuple[float, Array]:
        objective, gradient = _objective_and_gradient(A, descent.points)
        return -objective, -gradient

    descent.minimize(loss_and_gradient, "NCA")
    return descent.result()
