"""What the three fits share: standard units, a starting map, and a record of the descent."""

from typing import Any, NamedTuple

import numpy as np

from course_lib.core.backend import Array, namespace, to_backend
from course_lib.core.distances import squared_norms
from course_lib.core.optimizers import REMEMBERED_STEPS, InverseHessian, LossAndGradient, lbfgs
from course_lib.core.sums import sum_by_index
from course_lib.core.validation import (
    Seed,
    as_generator,
    as_points,
    check_choice,
    check_count,
    check_number,
    require_memory,
)
from course_lib.metric.classes import SortedPoints
from course_lib.reduction import principal_components

STARTS = ("auto", "identity", "pca", "lda", "random")

# The share of the mean variance added within classes, so that the LDA start can invert it.
LDA_RIDGE = 0.1
# Likewise, the share of the largest curvature that is added to every other.
CURVATURE_RIDGE = 1e-4
# A value is wild if it lies this many widths beyond the middle 98% of its column.
WILD_WIDTHS = 15
# With fewer points than this, nothing says which of them are typical.
FEWEST_TO_CLIP = 20


class MetricFit(NamedTuple):
    """A learned map, and how the descent reached it.

    Attributes
    ----------
    components : array of shape (k, d)
        The map A, for the caller's own units: the mapped points are ``X @ components.T``.
    losses : list of float
        The loss at the start and after each step (or round of steps: see `fit_lmnn`). It never
        rises, and ends at that of A. With `standardize`, it is the loss once any wild value (15
        widths beyond the middle 98% of its column) is clipped.
    snapshots : list of arrays of shape (k, d)
        The map that had each of those losses. Empty unless it was asked for.
    n_iter : int
        The number of steps. If it equals `max_iter`, more would probably lower the loss.
    targets : integer array of shape (n, n_neighbors), or None
        The target neighbours, for a loss that has them. Where a class is too small to fill a
        row, the rest of the row is -1. A column that no class can fill is left out.
    """

    components: Array
    losses: list[float]
    snapshots: list[Array]
    n_iter: int
    targets: Array = None


class Descent:
    """One fit: its points in standard units, the current map `A` for them, and its history."""

    def __init__(
        self, X: Any, y: Any, *, standardize: bool, max_iter: int, tol: float, snapshots: bool
    ) -> None:
        self.max_iter = check_count(max_iter, "max_iter", low=0)
        self.tol = check_number(tol, "tol", closed=True)
        X = as_points(X, min_rows=2)
        if standardize and len(X) >= FEWEST_TO_CLIP:
            X = _clip_wild_values(X)
        self.points = SortedPoints(X, y)
        if self.points.sizes.max() < 2:
            raise ValueError("Every label in y is different, so there are no classmates to join.")
        self.weights = _column_weights(X, self.points.X, standardize)
        self.points.X *= self.weights
        self.A: Array = None
        self.basis: Array = None
        self.memory: InverseHessian | None = None
        self.losses: list[float] = []
        self.snapshots: list[Array] | None = [] if snapshots else None
        self.n_iter = 0

    def start(self, n_components: int | None, init: Any, random_state: Seed) -> None:
        """Set `A` to the caller's matrix, or to a named start that spreads the points by one."""
        X, rng = self.points.X, as_generator(random_state)
        xp, d = namespace(X), X.shape[1]
        k = d
        if n_components is not None:
            k = check_count(n_components, "n_components", high=d, why=f"X has {d} feature(s)")
        if isinstance(init, str):
            what = "The optimiser's memory"
            require_memory((2 * REMEMBERED_STEPS, k, d), X, what, "Lower n_components.")
            A = _named_start(self.points, k, check_choice(init, "init", STARTS), rng)
            self.A = A / (float(squared_norms(X @ A.T).mean()) ** 0.5 or 1.0)
            return
        A = as_points(init, "init", like=X).astype(X.dtype)
        if n_components is not None and len(A) != k:
            raise ValueError(f"init has {len(A)} rows, but n_components is {k}.")
        self.A = A / xp.where(self.weights > 0, self.weights, 1)

    def precondition(self, curvature: Array) -> None:
        """Go on in coordinates in which this d x d matrix is near the identity.

        No mapped point moves, so no loss changes. But correlated columns make a long narrow
        valley, in which a descent stalls, and this makes it round.
        """
        xp = namespace(curvature)
        values, axes = xp.linalg.eigh(curvature)
        if float(values[-1]) > 0:
            roots = xp.sqrt(xp.maximum(values / values[-1], 0) + CURVATURE_RIDGE)
            self.basis = axes / roots
            self.points.X = self.points.X @ self.basis
            self.A = self.A @ axes * roots

    def minimize(self, function: LossAndGradient, description: str) -> None:
        """Run L-BFGS from `A`, and record every step."""
        self._photograph(self.A)
        self.A, self.losses = lbfgs(
            function,
            self.A,
            max_iter=self.max_iter,
            tol=self.tol,
            description=description,
            callback=self._photograph,
            memory=self.memory,
        )
        self.n_iter = len(self.losses) - 1

    def move_to(self, A: Array, loss: float) -> None:
        """Record one map, found by other means than `minimize`."""
        self.A = A
        self.losses.append(loss)
        self._photograph(A)

    def _photograph(self, A: Array) -> None:
        if self.snapshots is not None:
            self.snapshots.append(self._for_original_columns(A))

    def _for_original_columns(self, A: Array) -> Array:
        return (A if self.basis is None else A @ self.basis.T) * self.weights

    def result(self, targets: Array = None) -> MetricFit:
        """The fit, in the caller's units and order of rows."""
        targets = None if targets is None else self.points.to_original(targets)
        A = self._for_original_columns(self.A)
        return MetricFit(A, self.losses, self.snapshots or [], self.n_iter, targets)


def _clip_wild_values(X: Array) -> Array:
    """One wild value would set its column's deviation, and so shrink the rest of it to nothing."""
    xp, tail = namespace(X), max(len(X) // 100, 1)
    ordered = xp.sort(X, axis=0)
    low, high = ordered[tail], ordered[-1 - tail]
    reach = xp.where(high > low, WILD_WIDTHS * (high - low), np.inf).astype(X.dtype)
    return xp.minimum(xp.maximum(X, low - reach), high + reach)


def _column_weights(X: Array, centered: Array, standardize: bool) -> Array:
    """What multiplies each column: zero if it is constant, else one over its deviation, or one."""
    xp = namespace(X)
    low, high = X.min(axis=0), X.max(axis=0)
    # A column that varies only in its last digits is rounding noise, and must not be magnified.
    varies = high - low > 2 * np.finfo(X.dtype).eps * xp.maximum(xp.abs(low), xp.abs(high))
    if not bool(varies.any()):
        raise ValueError("All the points of X are equal, so no distance can tell them apart.")
    if not standardize:
        return varies.astype(X.dtype)
    # Dividing by the range first keeps the squares of a tiny column from underflowing.
    ranges = xp.where(varies, high - low, 1)
    deviations = ranges * (centered / ranges).std(axis=0, dtype=np.float64)
    return (varies / xp.where(varies, deviations, 1)).astype(X.dtype)


def _named_start(points: SortedPoints, k: int, name: str, rng: np.random.Generator) -> Array:
    X = points.X
    d = X.shape[1]
    if name == "identity" or (name == "auto" and k == d):
        return namespace(X).eye(k, d, dtype=X.dtype)
    if name == "random":
        return to_backend(rng.standard_normal((k, d)), X, X.dtype)
    # With more columns than points some direction always splits the classes, and LDA finds it.
    if name == "pca" or (name == "auto" and d >= len(X) >= k):
        return principal_components(X, k).components
    return _discriminant_directions(points, k)


def _discriminant_directions(points: SortedPoints, k: int) -> Array:
    """Fisher's directions: the principal components once the classes have been made round."""
    X, xp = points.X, namespace(points.X)
    require_memory((X.shape[1],) * 2, X, "The covariance of the LDA start", "Use init='pca'.")
    sizes = to_backend(points.sizes, X, X.dtype)
    means = sum_by_index(points.codes, X, len(sizes)) / sizes[:, None]
    residuals = X - means[points.codes]
    total = X.T @ X / len(X)
    variances, axes = xp.linalg.eigh(residuals.T @ residuals / len(X))
    whitening = axes / xp.sqrt(xp.maximum(variances, 0) + LDA_RIDGE * xp.diag(total).mean())
    _, directions = xp.linalg.eigh(whitening.T @ total @ whitening)
    return (whitening @ directions[:, ::-1][:, :k]).T
