"""Fitting LMNN fast, by watching only the strangers that are, or nearly are, impostors.

Most strangers are far out of reach and add nothing to the loss. So we search all pairs for the
*suspects*, take a round of cheap steps on those alone, and search again. Leaving out hinges can
only lower the loss, and by nothing where the suspects were just found. So each search tells the
true loss, and a round is kept only if that has fallen. All rounds share one memory of curvature.
"""

from functools import partial
from typing import Any

import numpy as np

from course_lib.core.backend import Array, namespace
from course_lib.core.distances import squared_norms
from course_lib.core.optimizers import InverseHessian, LossAndGradient, lbfgs
from course_lib.core.progress import progress
from course_lib.core.threads import own_threads
from course_lib.core.validation import Seed, check_number
from course_lib.metric.fitting import Descent, MetricFit
from course_lib.metric.lmnn import LMNNProblem
from course_lib.metric.suspects import find_suspects, listed_invasions, unpack
from course_lib.metric.targets import nearest_classmates, partner_gradient, scaled_to_targets

# A named start puts target neighbours at a mean squared distance of this many margins.
START_DISTANCE = 3.0
# A suspect lies within this multiple of a point's longest reach.
SUSPECT_REACH = 1.15
STEPS_PER_ROUND = 10
# `_favor_short_axes` takes no squared length to be below this share of the mean.
AXIS_RIDGE = 0.2
# It guesses nothing while the push is below this share of the pull.
FAINT_PUSH = 0.01
MAX_HALVINGS = 10
# A listed pair costs as much as about this many pairs of a dense block...
LISTED_PAIR_COST = 16
# ...and the list must stay small beside the memory.
MAX_SUSPECTS = 2**23
# With fewer points than this, comparing all pairs costs less than keeping a list.
MIN_POINTS = 500


def _loss_and_gradient(problem: LMNNProblem, suspects: Array) -> LossAndGradient:
    """The function that L-BFGS minimises: the loss over `suspects`, or over all pairs if None."""
    find = None
    if suspects is not None:
        find = partial(listed_invasions, *unpack(suspects, len(problem.targets)))

    def evaluate(A: Array) -> tuple[float, Array]:
        loss, gradient = problem.evaluate(A, find)
        return loss.total, gradient

    return evaluate


def _check(problem: LMNNProblem, A: Array) -> tuple[Array, float]:
    """The suspects under `A`, or None if they are too many to list, and the true loss of `A`."""
    X = problem.points.X
    limit = min(len(X) ** 2 // LISTED_PAIR_COST, MAX_SUSPECTS)
    suspects = find_suspects(problem, X @ A.T, SUSPECT_REACH, limit)
    return suspects, _loss_and_gradient(problem, suspects)(A)[0]


def _better_than_zero(problem: LMNNProblem, A: Array) -> Array:
    """`A`, halved until it beats the zero map. If no halving does, `A` itself.

    The gradient in A vanishes at zero, whatever the data, so a descent could come to rest there.
    One that starts lower cannot.
    """
    points = problem.points
    strangers = len(points.X) - points.sizes
    n_targets = np.minimum(points.sizes - 1, problem.targets.shape[1])
    loss_of_zero = problem.mu * problem.margin * float((points.sizes * n_targets) @ strangers)
    smaller = (A / 2**halvings for halvings in range(MAX_HALVINGS))
    return next((B for B in smaller if problem.evaluate(B)[0].total < loss_of_zero), A)


def _favor_short_axes(problem: LMNNProblem, A: Array) -> Array:
    """A guess at the inverse Hessian: about the inverse of AA'.

    The hinges see only M = A'A. A step along a short axis of A hardly changes M, so the push
    curves little there. The best map has many short axes, and plain steps would crawl along them.
    But the pull curves alike along every axis, so where it is all that is left we return None.
    """
    if problem.latest_loss.push <= FAINT_PUSH * problem.latest_loss.pull:
        return None
    xp, B = namespace(A), A / (float(abs(A).max()) or 1.0)
    ridge = AXIS_RIDGE * (float(squared_norms(B).mean()) or 1.0)
    return xp.linalg.inv(B @ B.T + ridge * xp.eye(len(A), dtype=A.dtype))


def _descend_in_rounds(descent: Descent, problem: LMNNProblem) -> None:
    suspects, loss = _check(problem, descent.A)
    descent.move_to(descent.A, loss)
    for _ in progress(range(0, descent.max_iter, STEPS_PER_ROUND), "LMNN"):
        suspects, converged = _take_round(descent, problem, suspects)
        if converged:
            break


def _take_round(descent: Descent, problem: LMNNProblem, suspects: Array) -> tuple[Array, bool]:
    """Move `descent` on by one round. Returns the new suspects, and whether the fit is over.

    A round that unlisted impostors have spoilt is taken again with them on the list. If that
    fails too it is taken on all pairs, where it cannot fail.
    """
    xp, n_steps = namespace(descent.A), min(STEPS_PER_ROUND, descent.max_iter - descent.n_iter)
    descend = partial(lbfgs, tol=descent.tol, description="LMNN round", memory=descent.memory)
    for may_extend in (True, False, False):
        A, losses = descend(_loss_and_gradient(problem, suspects), descent.A, max_iter=n_steps)
        found, loss = _check(problem, A)
        none_missed = suspects is None or loss - losses[-1] <= descent.tol * loss
        if len(losses) > 1 and loss < descent.losses[-1]:
            descent.move_to(A, loss)
            descent.n_iter += len(losses) - 1
            return found, none_missed and len(losses) <= n_steps
        if none_missed:
            break
        if may_extend and found is None:
            # The round overshot into a crowd. The impostors that it met first may be enough.
            found, _ = _check(problem, (descent.A + A) / 2)
        extend = may_extend and found is not None
        suspects = xp.unique(xp.concatenate([suspects, found])) if extend else None
    return suspects, True


@own_threads()
def fit_lmnn(
    X: Any,
    y: Any,
    n_components: int | None = None,
    *,
    n_neighbors: int = 3,
    mu: float = 0.5,
    margin: float = 1.0,
    init: Any = "auto",
    standardize: bool = True,
    active_set: bool = True,
    max_iter: int = 200,
    tol: float = 1e-6,
    snapshots: bool = False,
    random_state: Seed = None,
) -> MetricFit:
    """Minimise `lmnn_loss` over the map A by L-BFGS, in O(n d) memory and a bounded list of pairs.

    The loss is convex in M, and with k = d every M is some A'A. With k < d the answer depends
    on the start.

    Parameters
    ----------
    X, y, n_components, init, standardize, max_iter, tol, snapshots, random_state
        As for `fit_nca`. The targets are chosen in the standardised columns too, and a start
        that is worse than A = 0 is halved until it is better. `tol` is smaller than for NCA,
        because a step along the kink of a hinge can be short well before the optimum.
    n_neighbors : int
        Target neighbours for each point. A class that is too small uses all that it has.
    mu : float
        The weight of the push, above 0 and at most 1.
    margin : float
        Above zero. It only scales the answer.
    active_set : bool
        From 500 points up, take rounds of steps on the likely impostors alone, and check each
        round against all pairs. (A round with too many to list uses all pairs throughout.) The
        history then has one entry a round. With False, every step compares all pairs, in
        O(n^2 k) time, and has its own entry.

    Returns
    -------
    MetricFit
        Every one of its `losses` is over all impostors.
    """
    if check_number(mu, "mu", high=1, closed=True) == 0:
        raise ValueError("mu must be above 0: with no push, the best map sends every point to 0.")
    margin = check_number(margin, "margin")
    descent = Descent(
        X, y, standardize=standardize, max_iter=max_iter, tol=tol, snapshots=snapshots
    )
    descent.start(n_components, init, random_state)
    points = descent.points
    targets = nearest_classmates(points.X, points, n_neighbors)
    if isinstance(init, str):
        descent.A = scaled_to_targets(descent.A, points.X, targets, START_DISTANCE * margin)
    n, d = points.X.shape
    if d < n:
        # The pull is quadratic in each row of A, and this is its Hessian.
        ones = namespace(targets).ones(targets.shape, dtype=points.X.dtype)
        descent.precondition(partner_gradient(points.X, points.X, targets, ones))
    problem = LMNNProblem(points, targets, mu, margin)
    descent.A = _better_than_zero(problem, descent.A)
    descent.memory = InverseHessian(descent.A, partial(_favor_short_axes, problem))
    if active_set and n >= MIN_POINTS:
        _descend_in_rounds(descent, problem)
    else:
        descent.minimize(_loss_and_gradient(problem, None), "LMNN")
    return descent.result(targets)
