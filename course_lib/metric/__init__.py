r"""Metric learning: use labels to learn a distance under which neighbours share their class.

A linear map A, of shape (k, d), gives the Mahalanobis distance

.. math:: \|Ax - Ax'\|^2 = (x-x')^\top M\,(x-x'), \qquad M = A^\top A,

and every positive semidefinite M arises in this way. With k < d the map also lowers the dimension.
We would like to maximise `leave_one_out_accuracy`, but that is a step function of A. Each method
puts something with a slope in its place:

- **NCA** lets each point pick its neighbour at random, by a softmax of negative squared
  distances, and maximises the expected number that pick a classmate.
- The **hardest-triplet loss** asks that a point's farthest classmate be nearer than its nearest
  stranger, by a margin.
- **LMNN** pulls a few target neighbours in, and pushes out every stranger that comes within a
  margin of them. It is convex in M.

A function of the map takes it first, as in ``nca_objective(A, X, y)``, and a function of the
mapped points takes ``Z = X @ A.T``. The losses use `X` as it is. The fits work on standardised
columns, and return a map for the original ones.
"""

from course_lib.metric.active_set import fit_lmnn
from course_lib.metric.distances import (
    leave_one_out_accuracy,
    mahalanobis_distances,
    metric_factor,
    project_psd,
)
from course_lib.metric.fitting import MetricFit
from course_lib.metric.lmnn import LMNNLoss, lmnn_gradient, lmnn_loss, lmnn_metric_gradient
from course_lib.metric.nca import fit_nca, nca_gradient, nca_objective, nca_probabilities
from course_lib.metric.suspects import impostors
from course_lib.metric.targets import target_neighbors
from course_lib.metric.triplets import (
    fit_triplets,
    hardest_triplets,
    triplet_gradient,
    triplet_loss,
)

__all__ = [
    "LMNNLoss",
    "MetricFit",
    "fit_lmnn",
    "fit_nca",
    "fit_triplets",
    "hardest_triplets",
    "impostors",
    "leave_one_out_accuracy",
    "lmnn_gradient",
    "lmnn_loss",
    "lmnn_metric_gradient",
    "mahalanobis_distances",
    "metric_factor",
    "nca_gradient",
    "nca_objective",
    "nca_probabilities",
    "project_psd",
    "target_neighbors",
    "triplet_gradient",
    "triplet_loss",
]
