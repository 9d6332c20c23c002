"""The NCA gradient of more points than a table of pairs could hold."""

import numpy as np
from numpy.random import Generator

from course_lib.checks import Kernel
from course_lib.checks.assignments.hw3_metric import assignment
from course_lib.checks.assignments.hw3_metric.common import gentle_map, labelled
from course_lib.checks.assignments.hw3_metric.part2_nca import require_gradient, with_outlier
from course_lib.checks.mistakes import SOFTMAX_OVERFLOW, TABLE_OF_PAIRS

lean_nca_gradient = assignment.exercise("lean_nca_gradient(A, X, y)", points=10)


@lean_nca_gradient.must("agree with `nca_gradient`", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    for k, d, sizes in [(1, 2, (2, 3)), (2, 4, (3, 1, 3))]:
        A, (X, y) = gentle_map(rng, k, d), labelled(rng, d, *sizes)
        require_gradient(kernel(A, X, y), A, X, y, {})


@lean_nca_gradient.must("be right when one point is far from all the rest")
def _(kernel: Kernel, rng: Generator) -> None:
    A, (X, y) = gentle_map(rng, 2, 3), labelled(rng, 3, 3, 3)
    X = with_outlier(A, X)
    require_gradient(kernel(A, X, y), A, X, y, {SOFTMAX_OVERFLOW: np.nan})


@lean_nca_gradient.must("need no more than 0.4 MB for 250 points", weight=7)
def _(kernel: Kernel, rng: Generator) -> None:
    A, X, y = gentle_map(rng, 2, 3), 2 * rng.normal(size=(250, 3)), rng.integers(3, size=250)
    kernel(A, X[:4], y[:4])  # so that an import inside it is not counted
    answer = kernel(A, X, y, measure_memory=True)
    answer.fits_in(0.4, TABLE_OF_PAIRS)
    require_gradient(answer, A, X, y, {})
