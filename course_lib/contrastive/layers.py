"""Neural network layers, each with its derivative written beside its operation.

Calling a layer on x gives a `Pass`: the output y, and two functions that apply the chain rule.
Both take ``d_y``, the gradient of the loss in y. One returns the gradient in x, for the layer
below, and the other the gradients in the layer's parameters. A layer remembers nothing about its
input, so several threads can run it at once. These are inner loops, and validate nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from course_lib.core.backend import Array
from course_lib.core.replay import matmul

# Keeps a constant feature from being divided by zero.
VARIANCE_FLOOR = 1e-5


class Pass(NamedTuple):
    """A layer's output, and the two ways back from a gradient in that output."""

    output: Array
    to_input: Callable[[Array], Array]
    to_parameters: Callable[[Array], list[Array]] = lambda d_y: []


@dataclass(eq=False, repr=False)
class Dense:
    """``y = x @ weights + bias``, for `weights` of shape (inputs, outputs)."""

    weights: Array
    bias: Array

    def __call__(self, x: Array) -> Pass:
        y = matmul(x, self.weights)
        y += self.bias

        def to_parameters(d_y: Array) -> list[Array]:
            # The bias is the weight of an input that is always 1, so its gradient is a plain sum.
            return [matmul(x.T, d_y), d_y.sum(axis=0)]

        return Pass(y, lambda d_y: matmul(d_y, self.weights.T), to_parameters)


def relu(x: Array) -> Pass:
    """``y = max(x, 0)``."""
    # NumPy's clip is three times as fast as its maximum with a number.
    y = x.clip(0, math.inf)
    return Pass(y, lambda d_y: d_y * (y > 0))


def batch_norm(x: Array) -> Pass:
    """Give each column mean 0 and variance 1 over the batch, so that none can collapse."""
    mean, scale = batch_statistics(x)
    y = (x - mean) * scale
    # Shifting or stretching a column of x leaves y alone, so those two parts of d_y drop out.
    return Pass(y, lambda d_y: scale * (d_y - d_y.mean(axis=0) - y * (d_y * y).mean(axis=0)))


def batch_statistics(x: Array) -> tuple[Array, Array]:
    """The mean of each column, and one over its standard deviation."""
    return x.mean(axis=0), (x.var(axis=0) + VARIANCE_FLOOR) ** -0.5
