"""What every algorithm stands on: the backend, validation, distances, the softmax, optimisers."""

from course_lib.core.adam import Adam
from course_lib.core.backend import namespace, to_device, to_host
from course_lib.core.distances import squared_distances
from course_lib.core.optimizers import lbfgs
from course_lib.core.softmax import neighbor_softmax, row_softmax, spring_gradient

__all__ = [
    "Adam",
    "lbfgs",
    "namespace",
    "neighbor_softmax",
    "row_softmax",
    "spring_gradient",
    "squared_distances",
    "to_device",
    "to_host",
]
