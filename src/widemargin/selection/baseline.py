"""The standing baselines, logistic and ridge regression, given all that the SVM is given."""

import math
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from widemargin.compute.arrays import Floats
from widemargin.estimators.base import with_parameters
from widemargin.estimators.weights import check_weights, class_weights
from widemargin.selection.pipelines import final_step, prefix, unwrap
from widemargin.selection.search import SearchCV
from widemargin.selection.threshold import ThresholdClassifier
from widemargin.solvers.logistic import fit_logistic

_ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


@with_parameters
class Logistic(ClassifierMixin, BaseEstimator):
    """Logistic regression with scikit-learn's objective, which says whether it has converged."""

    C: float = 1.0
    class_weight: Mapping[Any, float] | str | None = None
    tol: float = 1e-4
    max_time: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the optimum, unless `max_time` runs out."""
        deadline = time.monotonic() + (self.max_time or math.inf)
        X, y = validate_data(self, X, y, **_ROWS)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = check_weights(sample_weight, len(codes))
        weights *= class_weights(self.class_weight, self.classes_, codes, weights)[codes]
        # Two opposite columns of weights have half the squared norm of their difference.
        costs = weights * (self.C / 2 if len(self.classes_) == 2 else self.C)
        self.weights_, self.intercepts_, self.converged_ = fit_logistic(
            X, codes, costs, deadline, self.tol
        )
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return each class's logit or, with two classes, the second's log odds."""
        logits = self._logits(X)
        return logits if logits.shape[1] > 2 else logits[:, -1] - logits[:, 0]

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability."""
        return np.asarray(softmax(self._logits(X), axis=1))

    def predict(self, X: Any) -> Any:
        """Return the likeliest class."""
        return self.classes_[self._logits(X).argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _logits(self, X: Any) -> Floats:
        X = validate_data(self, X, reset=False, **_ROWS).astype(self.weights_.dtype, copy=False)
        return np.asarray(X @ self.weights_ + self.intercepts_, np.float64)


def baseline_of(model: Any) -> Any:
    """Return an unfitted copy of a model, with a baseline in the place of its SVM.

    A model with a kernel of the user's own has no features, and gives None.
    """
    kernel = getattr(unwrap(model)[1], "kernel", None)
    if callable(kernel) or kernel == "precomputed":
        return None
    if isinstance(model, Pipeline):
        return clone(model).set_params(**{model.steps[-1][0]: baseline_of(final_step(model))})
    if isinstance(model, ThresholdClassifier):
        return clone(model).set_params(estimator=baseline_of(model.estimator))
    if isinstance(model, SearchCV):
        inner = baseline_of(model.estimator)
        grid = {prefix(inner) + penalty_of(inner): [0.01, 0.1, 1, 10, 100]}
        return clone(model).set_params(estimator=inner, params=grid, n_iter=None, n_jobs=1)
    if is_regressor(model):
        from sklearn.linear_model import Ridge  # slow to import, and seldom needed

        return Ridge()
    return Logistic(class_weight=getattr(model, "class_weight", None))


def penalty_of(baseline: Any) -> str:
    """Name the one parameter of a baseline that is worth tuning."""
    return "alpha" if is_regressor(baseline) else "C"
