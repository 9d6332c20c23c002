"""L-BFGS, the optimiser for exact gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from course_lib.core.backend import Array, namespace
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


class InverseHessian:
    r"""What the last few steps have shown of the curvature.

    Scale a step s, and the change y that it made in the gradient, so that :math:`s^\top y = 1`.
    BFGS then replaces H by :math:`(I - sy^\top)H(I - ys^\top) + ss^\top`. That keeps the form

    .. math:: H = (I - S^\top Y)\,H_0\,(I - Y^\top S) + S^\top S:

    multiply S by :math:`I - ys^\top`, and let s and y replace the oldest rows of S and Y.

    The guess :math:`H_0` serves the directions that no step has tried. It is a multiple of I, or
    of a product from the left with the positive definite matrix ``guess(point)``, if there is one.
    """

    def __init__(self, like: Array, guess: Callable[[Array], Array] | None = None) -> None:
        self.S, self.Y = namespace(like).zeros((2, REMEMBERED_STEPS, like.size), dtype=like.dtype)
        self.guess, self.matrix, self.scale, self.n_steps = guess, None, 1.0, 0

    def learn(self, point: Array, step: Array, change: Array) -> None:
        """Take in the step to `point`, unless it shows no upward curve: H must stay definite."""
        if (curvature := _dot(step, change)) > 0:
            oldest = self.n_steps % REMEMBERED_STEPS
            if self.guess and oldest == 0:
                self.matrix = self.guess(point)
            s, y = step.ravel() / math.sqrt(curvature), change.ravel() / math.sqrt(curvature)
            S = self.S[: self.n_steps + 1]
            S -= (S @ y)[:, None] * s
            self.S[oldest], self.Y[oldest] = s, y
            # This makes y'H0 y = 1, which is true of the inverse Hessian itself.
            self.scale = _dot(y, self._guessed(y)) ** -0.5
            self.n_steps += 1

    def times(self, gradient: Array) -> Array:
        """H times the gradient: Newton's step, but uphill."""
        S, Y = self.S[: self.n_steps], self.Y[: self.n_steps]
        shares = S @ gradient.ravel()
        # Where the gradient has nearly vanished, the square of the scale would overflow float32.
        rest = self._guessed(gradient.ravel() - shares @ Y) * self.scale * self.scale
        return (rest + (shares - Y @ rest) @ S).reshape(gradient.shape)

    def _guessed(self, v: Array) -> Array:
        return v if self.matrix is None else (self.matrix @ v.reshape(len(self.matrix), -1)).ravel()


def lbfgs(
    function: LossAndGradient,
    start: Array,
    *,
    max_iter: int = 100,
    tol: float = 1e-5,
    description: str = "Fitting",
    callback: Callable[[Array], object] | None = None,
    memory: InverseHessian | None = None,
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
    memory : InverseHessian, optional
        It is updated in place, so a later descent on a similar function can start from it.
    """
    point = start
    loss, gradient = function(point)
    losses = [float(loss)]
    memory = memory or InverseHessian(gradient)
    for _ in progress(range(max_iter), description):
        search = partial(_line_search, function, point, losses[-1], gradient)
        found = search(-memory.times(gradient)) if memory.n_steps else None
        if found is None:
            # Curvature that was learnt elsewhere can be far out here. Only the gradient can tell.
            memory.n_steps = 0
            found = search(_first_step(point, gradient))
        if found is None:
            break
        new_point, loss, new_gradient = found
        memory.learn(new_point, new_point - point, new_gradient - gradient)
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
    downhill = -gradient / (float(abs(gradient).max()) or 1.0)
    length = math.sqrt(_dot(point, point)) / 10 or 1.0
    return downhill * (length / (math.sqrt(_dot(downhill, downhill)) or 1.0))


def _line_search(
    function: LossAndGradient, point: Array, loss: float, gradient: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    """Double or bisect the step until the Wolfe conditions hold. None if no step goes downhill."""
    too_short, too_long, length = 0.0, math.inf, 1.0
    best, slope = None, _dot(gradient, direction)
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
