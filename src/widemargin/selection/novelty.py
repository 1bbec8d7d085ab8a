"""Flag rows that are unlike the training rows, at a chosen rate of false alarms."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats
from widemargin.estimators.base import fitted, with_parameters
from widemargin.selection.answers import Answers
from widemargin.selection.intervals import conformal_quantile
from widemargin.selection.pipelines import final_step
from widemargin.selection.wrapper import Wrapper

CLASSES = ("normal", "novel")


@with_parameters
class NoveltyDetector(Wrapper):
    """Calls a row novel if a one-class SVM scores it below a threshold that is set out of fold.

    Parameters
    ----------
    estimator : OneClassSVM
    false_alarms : float, default=0.01
        The share of new normal rows that may be called novel.
    normal : sequence of str, optional
        The labels that the training file gave its normal rows, for reading later files.
    """

    estimator: Any = field(kw_only=False)
    false_alarms: float = 0.01
    normal: Sequence[str] = ()

    estimator_: Any = fitted()
    threshold_: float = fitted()  # of its `score_samples`

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the estimator to normal rows. Its own threshold holds until `learn_threshold`."""
        self.estimator_ = clone(self.estimator).fit(X, sample_weight=sample_weight)
        self.threshold_ = float(self.estimator_.offset_[0])
        return self

    def learn_threshold(self, scores: Floats, weights: Floats) -> None:
        """Set the threshold from the scores of normal rows by models that had not seen them."""
        # Half a row more gives the nearest rate that the rows allow, and not always a lower one.
        rate = self.false_alarms + 0.5 / max(len(scores), weights.sum())
        self.threshold_ = -conformal_quantile(-scores, weights, max(1 - rate, 1e-9))

    @property
    def classes_(self) -> NDArray[Any]:
        """The two answers, "normal" and "novel"."""
        return np.array(CLASSES)

    def decision_function(self, X: Any) -> Floats:
        """Return scores that rise with a row's novelty, and are positive beyond the threshold."""
        decisions: Floats = self.threshold_ - self._fitted.score_samples(X)
        return decisions

    def predict(self, X: Any) -> NDArray[Any]:
        """Return "normal" or "novel" for each row."""
        return self.classes_[self._answers(X).winners]

    def _answers(self, X: Any) -> Answers:
        return novelty_answers(self, X)

    @property
    def _fitted(self) -> Any:
        if "estimator_" not in vars(self):
            check_is_fitted(self, "estimator_")
        return self.estimator_


def novelty_answers(model: Any, X: Any) -> Answers:
    """Ask any outlier detector, as if it were a classifier whose second class is "novel"."""
    decisions = model.decision_function(X)
    if isinstance(final_step(model), NoveltyDetector):
        novel = decisions > 0
    else:  # scikit-learn's convention is that normal rows are positive
        novel, decisions = decisions <= 0, -decisions
    return Answers(np.array(CLASSES, dtype=object), novel.astype(np.intp), decisions, None)
