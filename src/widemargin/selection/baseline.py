"""The standing baseline: logistic regression, given all that the SVM is given."""

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from widemargin.compute.threads import single_threaded_blas
from widemargin.selection.pipelines import final_step, prefix
from widemargin.selection.search import SearchCV
from widemargin.selection.threshold import ThresholdClassifier

LARGE = 10**6  # values, from which single precision halves the time


class Logistic(LogisticRegression):
    """Its solver's limit on steps is the baseline's affair, and no cause to warn the user."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """As scikit-learn's."""
        if getattr(X, "size", 0) > LARGE:
            X = X.astype(np.float32)
        if sp.issparse(X) and X.shape[1] * len(np.unique(y)) > LARGE / 5:
            # L-BFGS would spend its time on dense vectors of all the weights.
            self.set_params(solver="saga", max_iter=15, random_state=0)
        quiet = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with quiet, single_threaded_blas():  # its small products lose by more threads
            super().fit(X, y, sample_weight)
        return self


def logistic_baseline(model: Any) -> Any:
    """An unfitted copy of a model, with logistic regression in the place of its SVM."""
    if isinstance(model, Pipeline):
        return clone(model).set_params(**{model.steps[-1][0]: logistic_baseline(final_step(model))})
    if isinstance(model, ThresholdClassifier):
        return clone(model).set_params(estimator=logistic_baseline(model.estimator))
    if isinstance(model, SearchCV):
        inner = logistic_baseline(model.estimator)
        prices = {f"{prefix(inner)}C": [0.01, 0.1, 1, 10, 100]}
        return clone(model).set_params(estimator=inner, params=prices, n_iter=None, n_jobs=1)
    if callable(kernel := getattr(model, "kernel", None)) or kernel == "precomputed":
        raise ValueError("The logistic baseline needs features, not a kernel of your own.")
    return Logistic(max_iter=300, class_weight=getattr(model, "class_weight", None))
