"""L-BFGS, the optimiser for exact gradients."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from course_lib.core.backend import Array
from course_lib.core.progress import progress

LossAndGradient = Callable[[Array], tuple[float, Array]]

REMEMBERED_STEPS = 10
MAX_TRIAL_STEPS = 25
# The Wolfe conditions: a step must win this share of the decrease that the slope promises...
SUFFICIENT_DECREASE = 1e-4
# ...and end where at most this share of the slope is left.
SLOPE_LEFT = 0.85


class Minimum(NamedTuple):
    """Where a descent ended, and the loss at the start and after each step."""

    point: Array
    losses: list[float]


def lbfgs(
    function: LossAndGradient,
    start: Array,
    *,
    max_iter: int = 100,
    tol: float = 1e-5,
    description: str = "Fitting",
    callback: Callable[[Array], object] | None = None,
) -> Minimum:
    """Minimise `function` by L-BFGS, which learns the curvature from its last few steps.

    Parameters
    ----------
    function : callable
        Maps an array shaped like `start` to its loss and its gradient.
    start : array
    max_iter : int
    tol : float
        Stop once a step lowers the loss by less than this share of it.
    description : str
        The label of the progress bar.
    callback : callable, optional
        Called with the new point after each step.
    """
    point = start
    loss, gradient = function(point)
    losses = [float(loss)]
    history: deque[tuple[Array, Array, float]] = deque(maxlen=REMEMBERED_STEPS)
    for _ in progress(range(max_iter), description):
        if not bool((gradient != 0).any()):
            break
        direction = -_newton_step(gradient, history) if history else _first_step(point, gradient)
        found = _line_search(function, point, losses[-1], _dot(gradient, direction), direction)
        if found is None:
            break
        new_point, loss, new_gradient = found
        step, change = new_point - point, new_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            history.append((step, change, curvature))
        point, gradient = new_point, new_gradient
        losses.append(loss)
        if callback is not None:
            callback(point)
        if losses[-2] - loss <= tol * abs(loss):
            break
    return Minimum(point, losses)


def _dot(a: Array, b: Array) -> float:
    # In float64, where the squares of a nearly vanished float32 gradient do not underflow.
    return float(a.ravel().astype(float, copy=False) @ b.ravel().astype(float, copy=False))


def _first_step(point: Array, gradient: Array) -> Array:
    """Downhill by a tenth of the point's own length, which suits data in any units."""
    downhill = -gradient / abs(gradient).max()
    length = math.sqrt(_dot(point, point)) / 10 or 1.0
    return downhill * (length / math.sqrt(_dot(downhill, downhill)))


def _newton_step(gradient: Array, history: Sequence[tuple[Array, Array, float]]) -> Array:
    """The gradient times the inverse Hessian that the history implies (the two-loop recursion)."""
    shares = []
    for step, change, curvature in reversed(history):
        shares.append(_dot(step, gradient) / curvature)
        gradient = gradient - shares[-1] * change
    _, change, curvature = history[-1]
    result = gradient * (curvature / _dot(change, change))
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        result = result + (share - _dot(change, result) / curvature) * step
    return result


def _line_search(
    function: LossAndGradient, point: Array, loss: float, slope: float, direction: Array
) -> tuple[Array, float, Array] | None:
    """Double or bisect the step until the Wolfe conditions hold. None if no step goes downhill."""
    too_short, too_long, length = 0.0, math.inf, 1.0
    best = None
    for _ in range(MAX_TRIAL_STEPS):
        if not loss + length * slope < loss:
            break
        trial = point + length * direction
        trial_loss, gradient = function(trial)
        if float(trial_loss) <= loss + SUFFICIENT_DECREASE * length * slope:
            best = trial, float(trial_loss), gradient
            if _dot(gradient, direction) >= SLOPE_LEFT * slope:
                break
            too_short = length
        else:
            too_long = length
        length = 2 * length if too_long == math.inf else (too_short + too_long) / 2
    return best
