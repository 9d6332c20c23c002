"""What the estimators share: scikit-learn's bookkeeping, on arrays that may live on a GPU."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from course_lib.core.backend import Array, to_host
from course_lib.core.validation import as_points, require_same_device


class Estimator(BaseEstimator):
    """Validates points as the mathematics does, and remembers their width and column names."""

    n_features_in_: int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "fit" in vars(cls):
            cls.fit = _all_or_nothing(cls.fit)

    def _training_points(self, X: Any, min_rows: int = 1, *, scan: bool = True) -> Array:
        points = as_points(X, min_rows=min_rows, scan=scan)
        self._match_columns(X, points, reset=True)
        return points

    def _new_points(self, X: Any, fitted: str, *, scan: bool = True) -> Array:
        """`X`, checked against the training data. `fitted` names an array that `fit` stored."""
        if not hasattr(self, fitted):
            check_is_fitted(self, fitted)
        points = as_points(X, scan=scan)
        self._match_columns(X, points, reset=False)
        require_same_device(points, getattr(self, fitted), "X")
        return points

    def _match_columns(self, X: Any, points: Array, reset: bool) -> None:
        """A data frame's column names must match too. An array has only its width."""
        if reset:
            self.n_features_in_ = points.shape[1]
        named = hasattr(X, "columns")
        # scikit-learn takes longer over this than a small query takes, so ask it only if need be.
        if named or hasattr(self, "feature_names_in_") or points.shape[1] != self.n_features_in_:
            validate_data(self, X if named else points, reset=reset, skip_check_array=True)


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `fit` that fails, or is interrupted, leave the estimator as it was."""

    @wraps(fit)
    def fit_or_restore(self: Estimator, *arguments: Any, **options: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return fit_or_restore


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An estimator that maps points to `_n_features_out` new coordinates, keeping float32."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LinearTransformer(Transformer):
    """A transformer that multiplies by its fitted matrix ``components_``."""

    components_: Array

    def transform(self, X: Any) -> Array:
        """``X @ components_.T``, in the precision of `X`."""
        X = self._new_points(X, "components_")
        return X @ self.components_.T.astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def flat_labels(y: Any) -> Any:
    """`y`, or its only column if it is a table, with scikit-learn's warning."""
    labels = np.asarray(to_host(y))
    return column_or_1d(labels, warn=True) if labels.shape[1:] == (1,) else y
