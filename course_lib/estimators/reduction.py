"""Estimators for random projection and PCA."""

from numbers import Integral
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from course_lib.core.backend import Array
from course_lib.core.validation import Seed, as_points, check_number
from course_lib.estimators.base import LinearTransformer
from course_lib.reduction.pca import coordinates, solve_pca
from course_lib.reduction.projection import gaussian_matrix, jl_dimension


class GaussianRandomProjection(LinearTransformer):
    """Multiply the points by a random Gaussian matrix, which roughly keeps every distance.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes `~course_lib.reduction.jl_dimension` for the training points.
    eps, delta : float
        With "auto", each squared distance stays within a factor of 1 ± `eps`, with probability
        at least 1 - `delta`. scikit-learn's "auto" is smaller, and promises only 1/n.
    random_state : int, optional

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features_in_)
    n_components_ : int
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        delta: float = 0.01,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.delta = delta
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Draw the matrix. Only the shape of `X` matters."""
        X = self._training_points(X)
        m: Any = self.n_components
        if m == "auto" and (m := jl_dimension(len(X), self.eps, self.delta)) > X.shape[1]:
            raise ValueError(
                f"For {len(X):,} points and eps={self.eps}, the JL dimension is {m:,}, which "
                f"exceeds the input's {X.shape[1]:,}. Raise eps, or set n_components."
            )
        self.components_ = gaussian_matrix(m, X, self.random_state)
        self.n_components_ = len(self.components_)
        return self


class PCA(LinearTransformer):
    """Principal component analysis: keep the directions of most variance.

    Parameters
    ----------
    n_components : int or float, optional
        How many to keep, or the share of the variance to keep, between 0 and 1. All by default.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features_in_)
    explained_variance_ : array of shape (n_components_,)
        Divided by n - 1, as in scikit-learn. The book's functions divide by n.
    explained_variance_ratio_ : array of shape (n_components_,)
        All zero if the points are all equal.
    mean_ : array of shape (n_features_in_,)
    n_components_ : int
    """

    def __init__(self, n_components: int | float | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: None = None) -> Self:
        """Find the principal components of the rows of `X`."""
        X = self._training_points(X, min_rows=2)
        wanted: Any = self.n_components
        by_share = wanted is not None and not isinstance(wanted, Integral)
        if by_share:
            check_number(wanted, "n_components, unless it is an integer,", 0, 1)
        k = min(X.shape) if by_share or wanted is None else wanted
        (components, variances, self.mean_), total = solve_pca(X, k)
        shares = variances / (total or 1.0)
        if by_share:
            k = min(k, int((shares.cumsum() < wanted).sum()) + 1)
        self.n_components_ = int(k)
        self.components_ = components[:k]
        self.explained_variance_ = variances[:k] * (len(X) / (len(X) - 1))
        self.explained_variance_ratio_ = shares[:k]
        return self

    def transform(self, X: Any) -> Array:
        """The coordinates of the rows of `X` along the components."""
        X = self._new_points(X, "components_", scan=False)
        return coordinates(X, self.components_, self.explained_variance_, self.mean_)

    def inverse_transform(self, X: Any) -> Array:
        """The points whose coordinates along the components are the rows of `X`."""
        check_is_fitted(self, "components_")
        return as_points(X, like=self.components_.T) @ self.components_ + self.mean_
