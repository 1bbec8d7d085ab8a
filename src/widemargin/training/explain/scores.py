"""How the scores of an SVM's binary problems become the number that a user sees."""

from typing import Any

import numpy as np
import pandas as pd

from widemargin.compute.arrays import Floats
from widemargin.models.coding import REST
from widemargin.selection.novelty import NoveltyDetector
from widemargin.selection.pipelines import unwrap
from widemargin.selection.scaled import ScaledRegressor


def problem_scores(svm: Any, X: Any) -> Floats:
    """Return [row, problem]. An estimator without binary problems has its decision values."""
    if hasattr(svm, "feature_names_in_"):
        X = pd.DataFrame(X, columns=svm.feature_names_in_)
    if hasattr(svm, "problem_scores"):
        return np.asarray(svm.problem_scores(X))
    scores = np.asarray(getattr(svm, "decision_function", svm.predict)(X))
    return scores.reshape(len(scores), -1)


def reported(estimator: Any, scores: Floats) -> Floats:
    """Return the decision values, or a regressor's predictions, for these problem scores."""
    svm = unwrap(estimator)[1]
    if isinstance(estimator, ScaledRegressor):
        return estimator.scale_.back(scores[:, 0])
    if isinstance(estimator, NoveltyDetector):
        return np.asarray(estimator.threshold_ - svm.offset_ - scores[:, 0])
    if hasattr(svm, "coding_"):
        return np.asarray(svm.coding_.decisions(scores))
    return scores[:, 0] if scores.shape[1] == 1 else scores


def contrast(svm: Any, place: int) -> Floats:
    """Return the problems' weights in the score of the class at this place.

    One problem is its own score. Among pairs, a class's score is its mean margin.
    """
    count = len(getattr(svm, "classes_", ()))
    if count <= 2:
        return np.ones(1)
    if not hasattr(svm, "coding_") or svm.coding_.sides[0, 1] == REST:
        return np.asarray(np.arange(count) == place, np.float64)
    return np.asarray((svm.coding_.sides == place) @ np.array([1.0, -1.0]) / (count - 1))
