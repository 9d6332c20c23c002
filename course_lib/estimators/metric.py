"""Metric learning as scikit-learn transformers: put one before a nearest-neighbour classifier."""

from typing import Any, Self

from course_lib.core.validation import Seed
from course_lib.estimators.base import LinearTransformer, flat_labels
from course_lib.metric import MetricFit, fit_lmnn, fit_nca


class _MetricLearner(LinearTransformer):
    """A linear map that is learned from labels."""

    def _keep(self, fit: MetricFit) -> Self:
        self.components_, self.loss_curve_, self.n_iter_ = fit.components, fit.losses, fit.n_iter
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class NCA(_MetricLearner):
    """Neighbourhood components analysis: a map under which a random neighbour is a classmate.

    Parameters
    ----------
    n_components : int, optional
        The dimension of the mapped points. By default that of the data.
    init : {"auto", "identity", "pca", "lda", "random"} or array of shape (n_components, d)
        The first map: see `course_lib.metric.fit_nca`.
    standardize : bool
        Make the result independent of the units of the columns. `transform` takes the original
        columns either way. It also keeps a wild value, such as a 9999 that stands for
        "missing", from deciding its column's weight: the fit sees it clipped.
    max_iter : int
        The most steps of L-BFGS. Fewer steps overfit less.
    tol : float
        Stop once a step changes the loss by less than this share of it.
    random_state : int or Generator, optional
        For ``init="random"``. Nothing else is random.

    Attributes
    ----------
    components_ : array of shape (n_components, d)
        The map A. The Mahalanobis matrix is ``components_.T @ components_``.
    loss_curve_ : list of float
        Minus the expected number of correct picks, at the start and after each step.
    n_iter_ : int
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        init: Any = "auto",
        standardize: bool = True,
        max_iter: int = 50,
        tol: float = 1e-5,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map from the points `X` and their labels `y`."""
        X = self._training_points(X, 2)
        return self._keep(fit_nca(X, flat_labels(y), **self.get_params(deep=False)))


class LMNN(_MetricLearner):
    """Large margin nearest neighbours: a map that clears strangers out of each neighbourhood.

    Parameters
    ----------
    n_components, init, standardize, max_iter, tol, random_state
        As for `NCA`.
    n_neighbors : int
        Target neighbours for each point. A class that is too small uses all that it has.
    mu : float
        The weight of pushing strangers away, above 0 and at most 1. The pull has the rest.

    Attributes
    ----------
    components_ : array of shape (n_components, d)
        The map A, for a margin of one. The Mahalanobis matrix is ``components_.T @ components_``.
    loss_curve_ : list of float
        The loss over all impostors, at the start and then after each step or, from 500 points
        up, after each round of steps.
    n_iter_ : int
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 3,
        mu: float = 0.5,
        init: Any = "auto",
        standardize: bool = True,
        max_iter: int = 200,
        tol: float = 1e-6,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.mu = mu
        self.init = init
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map from the points `X` and their labels `y`."""
        X = self._training_points(X, 2)
        return self._keep(fit_lmnn(X, flat_labels(y), **self.get_params(deep=False)))
