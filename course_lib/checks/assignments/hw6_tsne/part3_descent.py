"""Moving the points: two gradients, the optimiser, and a judge of the result."""

import numpy as np
from numpy.random import Generator

from course_lib import embedding
from course_lib.checks import AnyOf, Kernel, Mistake
from course_lib.checks.assignments.hw6_tsne import assignment
from course_lib.checks.assignments.hw6_tsne.part2_map import joint_law, wrong_qs
from course_lib.checks.mistakes import FARTHEST, OWN_NEIGHBOR, SOFTMAX_OVERFLOW, SUM_FOR_MEAN
from course_lib.checks.tools import far_apart, points, require_stable
from course_lib.core.distances import squared_distances
from course_lib.core.softmax import spring_gradient

sne_gradient = assignment.exercise("symmetric_sne_gradient(P, Z)", points=10)

NO_FOUR = Mistake("no-four", "The direction is right, but the constant in front is missing.")
NO_REPULSION = Mistake("no-repulsion", "This is the pull of P alone. Q pushes back.")
WRONG_STIFFNESS = Mistake(
    "wrong-stiffness",
    "Q is right, but u is not. Differentiate the kernel in the squared distance, and divide by "
    "the kernel itself, before any normalising.",
)
ROW_SHIFTS = Mistake(
    "row-shifts",
    "You shifted each row's exponents by a number of its own. That changes Q, because all the "
    "rows share one total.",
)
RENORMALIZED = Mistake(
    "renormalized", "Use `P` as it is given. Dividing by its sum would undo an exaggeration."
)


def forces(P: np.ndarray, Z: np.ndarray, gaussian: bool = False) -> np.ndarray:
    """The library's sum of springs, for any multiple of a joint law."""
    Q = embedding.map_affinities(Z, "symmetric_sne" if gaussian else "tsne")
    # Student's u is its kernel, and so Q over a constant, which any one pair reveals.
    u = 1 if gaussian else Q / Q[0, 1] / (1 + np.sum((Z[0] - Z[1]) ** 2))
    return spring_gradient((P - Q) * u, Z)


def springs(W: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """The sum of springs as its formula reads, for stiffnesses that need not be symmetric."""
    return 4 * np.einsum("ij,ijk->ik", W, Z[:, None] - Z)


def force_suspects(P: np.ndarray, Z: np.ndarray, gaussian: bool = False) -> dict:
    """What the usual mistakes make of `forces`."""
    D = squared_distances(Z)
    Q = embedding.map_affinities(Z, "symmetric_sne" if gaussian else "tsne")
    stiffnesses = [1, 1 / (1 + D), (1 + D) ** -2, 1 / (1 + np.sqrt(D)), np.exp(-D), Q]
    u = stiffnesses.pop(0 if gaussian else 1)

    def gradient(Q: np.ndarray, u: np.ndarray | float) -> np.ndarray:
        return springs((P - Q) * u, Z)

    def shifted_by_row() -> np.ndarray:
        weights = Q / Q.max(axis=1, keepdims=True)
        return gradient(weights / weights.sum(), u)

    return {
        NO_FOUR: gradient(Q, u) / 4,
        NO_REPULSION: gradient(0 * Q, u),
        WRONG_STIFFNESS: lambda: AnyOf(*(gradient(Q, wrong) for wrong in stiffnesses)),
        **{
            mistake: lambda each=each: AnyOf(*(gradient(wrong, u) for wrong in each))
            for mistake, each in wrong_qs(Z, gaussian).items()
        },
        **({ROW_SHIFTS: shifted_by_row} if gaussian else {}),
    }


def _require_gradient(kernel: Kernel, rng: Generator, n: int, m: int, gaussian: bool) -> None:
    P, Z = joint_law(rng, n), points(rng, n, m) / 4
    kernel(P, Z).equals(forces(P, Z, gaussian), force_suspects(P, Z, gaussian))


@sne_gradient.must("be the gradient of the loss under the Gaussian kernel", weight=4)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, m in [(4, 2), (6, 3)]:
        _require_gradient(kernel, rng, n, m, gaussian=True)


@sne_gradient.must("be right when the points are far apart")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_gradient(kernel, rng, 4, 2, gaussian=True)
    P, (Z, _) = joint_law(rng, 4), far_apart(rng, 4, 2)
    require_stable(kernel(P, Z), forces(P, Z, gaussian=True), SOFTMAX_OVERFLOW)


tsne_gradient = assignment.exercise("tsne_gradient(P, Z)", points=12)


@tsne_gradient.must("be the gradient of the loss under Student's kernel", weight=3)
def _(kernel: Kernel, rng: Generator) -> None:
    for n, m in [(4, 2), (6, 3), (5, 1)]:
        _require_gradient(kernel, rng, n, m, gaussian=False)


@tsne_gradient.must("follow the same formula for a multiple of P")
def _(kernel: Kernel, rng: Generator) -> None:
    P, Z = joint_law(rng, 4), points(rng, 4, 2)
    suspects = {**force_suspects(12 * P, Z), RENORMALIZED: forces(P, Z)}
    kernel(12 * P, Z).equals(forces(12 * P, Z), suspects)


tsne_descent = assignment.exercise(
    "tsne_descent(P, start, exaggerations, rate, momentum)", points=10
)

UPHILL = Mistake("uphill", "The points climb the loss. Step against the gradient.")
NO_MOMENTUM = Mistake("no-momentum", "The velocity must carry over from one step to the next.")
DAMPED = Mistake("damped", "The gradient is multiplied by the rate alone, not by 1 - momentum too.")
STEP_MISSING = Mistake(
    "step-count", "A step is missing. Is the map moved after the velocity is updated, every time?"
)
RECENTERED = Mistake("recentered", "The shape of the map is right, but it has been centred.")
STALE_GRADIENT = Mistake("stale-gradient", "Take the gradient at the current map, not at `start`.")
NOT_EXAGGERATED = Mistake("not-exaggerated", "The exaggerations have had no effect.")
EXAGGERATED_PUSH = Mistake(
    "exaggerated-push", "You scaled the whole gradient. Exaggeration scales P alone."
)
COMPOUNDED = Mistake("compounded", "The exaggerations pile up. Each one scales the original P.")


def _require_descent(kernel: Kernel, rng: Generator, n: int, m: int, factors: list[float]) -> None:
    P, start, a = joint_law(rng, n), points(rng, n, m), np.array(factors, dtype=float)
    rate, momentum = round(rng.uniform(0.3, 0.8), 2), round(rng.uniform(0.6, 0.9), 2)

    def end(
        a: np.ndarray = a, rates: np.ndarray = rate + 0 * a, carry: float = momentum, at: int = -1
    ) -> np.ndarray:
        """In the heavy ball's form: repeat a part of the last move, and add a step downhill."""
        path = [start, start]
        for factor, size in zip(a, rates, strict=False):
            coast = path[-1] + carry * (path[-1] - path[-2])
            path.append(coast - size * forces(factor * P, path[at]))
        return path[-1]

    truth = end()
    suspects = {
        UPHILL: lambda: end(rates=0 * a - rate),
        NO_MOMENTUM: lambda: end(carry=0),
        DAMPED: lambda: end(rates=0 * a + rate * (1 - momentum)),
        STEP_MISSING: lambda: end(a[:-1]),
        RECENTERED: truth - truth.mean(axis=0),
        STALE_GRADIENT: lambda: end(at=0),
        NOT_EXAGGERATED: lambda: end(np.ones_like(a)),
        EXAGGERATED_PUSH: lambda: end(np.ones_like(a), rate * a),
        COMPOUNDED: lambda: end(np.cumprod(a)),
    }
    kernel(P, start, a, rate, momentum).equals(truth, suspects)


@tsne_descent.must("take its first step down the gradient")
def _(kernel: Kernel, rng: Generator) -> None:
    _require_descent(kernel, rng, 4, 2, [1])


@tsne_descent.must("carry its velocity from step to step", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_descent(kernel, rng, 4, 2, [1, 1, 1])


@tsne_descent.must("exaggerate P by each step's own factor", weight=2)
def _(kernel: Kernel, rng: Generator) -> None:
    _require_descent(kernel, rng, 5, 3, [4, 2, 1, 1])


neighbors_kept = assignment.exercise("neighbors_kept(X, Z, k)", points=6)

SAME_RANK = Mistake("same-rank", "A neighbour is kept even if its place in the list has changed.")
LIST_LENGTH = Mistake("list-length", "The lists are one too long, or one too short.")
COUNT_FOR_SHARE = Mistake("count-for-share", "This counts neighbours. What share of k is it?")


def _kept_and_suspects(X: np.ndarray, Z: np.ndarray, k: int) -> tuple[float, dict]:
    # Entry (i, j) is the place of j on the list of i, where i itself has place 0.
    before, after = (squared_distances(Y).argsort().argsort() for Y in (X, Z))

    def common(first: int, last: int) -> float:
        within = (np.minimum(before, after) >= first) & (np.maximum(before, after) <= last)
        return within.sum() / len(X)

    kept = common(1, k) / k
    return kept, {
        OWN_NEIGHBOR: [common(0, k - 1) / k, common(0, k) / k, common(0, k) / (k + 1)],
        SAME_RANK: [np.sum((before == after) & (before > 0) & (before <= k)) / (len(X) * k)],
        FARTHEST: [common(len(X) - k, len(X)) / k],
        LIST_LENGTH: [common(1, k - 1) / k, common(1, k + 1) / k],
        COUNT_FOR_SHARE: [kept * k, kept * k * len(X)],
        SUM_FOR_MEAN: [kept * len(X)],
    }


def _require_kept(kernel: Kernel, rng: Generator, n: int, d: int, m: int, k: int) -> None:
    # A share takes few values, so look for a draw on which no two mistakes agree.
    for _ in range(30):
        X = rng.normal(size=(n, d))
        Z = X[:, :m] + rng.normal(size=(n, m)) / 3
        kept, wrong = _kept_and_suspects(X, Z, k)
        values = [0, 1, kept, *(value for each in wrong.values() for value in each)]
        if np.diff(np.sort(values)).min() > 1e-4:
            break
    kernel(X, Z, k).equals(kept, {mistake: AnyOf(*each) for mistake, each in wrong.items()})


@neighbors_kept.must("give the share of a few nearest neighbours that is kept")
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d, m, k in [(9, 2, 1, 3), (19, 4, 2, 2), (31, 5, 3, 4)]:
        _require_kept(kernel, rng, n, d, m, k)


@neighbors_kept.must("do the same for long lists")
def _(kernel: Kernel, rng: Generator) -> None:
    for n, d, m, k in [(13, 4, 2, 7), (23, 3, 1, 9), (37, 6, 2, 15)]:
        _require_kept(kernel, rng, n, d, m, k)
