"""What estimators that wrap another one share."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from widemargin.selection.pipelines import transform, unwrap

Method = TypeVar("Method", bound=Callable[..., Any])


def delegated(method: Method) -> Method:
    """Give the wrapper this method only if the estimator inside has it."""
    return cast(Method, available_if(lambda self: hasattr(self._inside, method.__name__))(method))


class Wrapper(MetaEstimatorMixin, BaseEstimator):
    """Subclasses have an `estimator`, and provide its fitted form as `_fitted`."""

    @delegated
    def decision_function(self, X: Any) -> Any:
        """Ask the fitted estimator inside."""
        return self._fitted.decision_function(X)

    @available_if(lambda self: hasattr(unwrap(self)[1], "raw_decision_function"))
    def raw_decision_function(self, X: Any) -> Any:
        """Ask the fitted estimator inside."""
        steps, svm = unwrap(self)
        return svm.raw_decision_function(transform(steps, X))

    @delegated
    def predict_proba(self, X: Any) -> Any:
        """Ask the fitted estimator inside."""
        return self._fitted.predict_proba(X)

    @delegated
    def predict_log_proba(self, X: Any) -> Any:
        """Ask the fitted estimator inside."""
        return self._fitted.predict_log_proba(X)

    @delegated
    def score_samples(self, X: Any) -> Any:
        """Ask the fitted estimator inside."""
        return self._fitted.score_samples(X)

    @property
    def classes_(self) -> Any:
        """This is the fitted inner estimator's."""
        return self._fitted.classes_

    @property
    def n_features_in_(self) -> Any:
        """This is the fitted inner estimator's."""
        return self._fitted.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """This is the fitted inner estimator's."""
        return self._fitted.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return copy.deepcopy(get_tags(self.estimator))

    @property
    def _inside(self) -> Any:
        return getattr(self, "_fitted", self.estimator)
