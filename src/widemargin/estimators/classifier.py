"""What the classifiers share: labels, class weights, and scores into classes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.calibration import Calibration
from widemargin.estimators.chunked import lazy
from widemargin.estimators.folds import out_of_fold
from widemargin.estimators.multiclass import Contests, check_labels, encode, places_of, sides, tally
from widemargin.estimators.weights import class_weights
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import Solution
from widemargin.solvers.reuse import Refits

ENOUGH_MISTAKES = 50  # out of fold, they fix a sigmoid to well within 1% of its log loss


def is_on(probability: bool | str) -> bool:
    """Whether that parameter asks for probabilities."""
    return probability != "deprecated" and bool(probability)  # scikit-learn's default is that word


def _asked_for_probabilities(estimator: "Classifier") -> bool:
    if not is_on(estimator.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class Classifier(ClassifierMixin, SupportVectorMachine):
    """Two classes, one-vs-one or one-vs-rest."""

    class_weight: Mapping[Any, float] | str | None
    multi_class: str
    probability: bool
    calibration_: Calibration
    class_totals_: Floats

    @lazy
    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores of shape (n_samples,) for two classes, else (n_samples, n_classes).

        With two classes, a positive score means `classes_[1]`. With `probability`, the scores
        are the log odds of that class, or each class's log probability. Without it they are
        those of `raw_decision_function`.
        """
        return self._scores(X, lambda scores: self._shaped(scores, self._calibrated))

    @lazy
    def raw_decision_function(self, X: ArrayLike) -> Floats:
        """The margins f(x), whether or not the model is calibrated.

        One-vs-one, a class's score is its number of votes, plus a fraction from its pairs'
        scores that breaks ties; `decision_function_shape="ovo"` gives the pairs' own scores.
        """
        return self._scores(X, lambda scores: self._shaped(scores, False))

    @available_if(_asked_for_probabilities)
    @lazy
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`."""
        check_is_fitted(self, "intercept_")
        if not self._calibrated:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._scores(X, lambda scores: self.log_probabilities(self._per_class(scores, True)))

    @available_if(_asked_for_probabilities)
    @lazy
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's probability, in the order of `classes_`. It needs `probability=True`."""
        probabilities: Floats = np.exp(self.predict_log_proba(X))
        return probabilities

    @staticmethod
    def log_probabilities(decisions: Floats) -> Floats:
        """`predict_log_proba`, from the scores by class that a calibrated model has given."""
        if decisions.ndim > 1:
            return decisions
        logs: Floats = -np.logaddexp(0, np.column_stack([decisions, -decisions]))
        return logs

    @lazy
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the highest score for each row."""
        winners = self._scores(X, self._winners)
        return self.classes_[winners]  # type: ignore[no-any-return]

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that `predict` gets right."""
        found = self.predict(X)
        alike = type(y) is type(found) is np.ndarray and y.shape == found.shape
        if alike and sample_weight is None and y.dtype.kind == found.dtype.kind in "iubU":
            return float(np.count_nonzero(found == y) / len(y))  # the checks outlast a small fit
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def classify(self, X: ArrayLike) -> tuple[Indices, Floats]:
        """Each row's place in `classes_` and its scores by class, from one pass over X."""

        def both(scores: Floats) -> Floats:
            return np.column_stack(
                [self._winners(scores), self._per_class(scores, self._calibrated)]
            )

        table = self._scores(X, both)
        return table[:, 0].astype(np.intp), table[:, 1:] if table.shape[1] > 2 else table[:, 1]

    def margin_violations(self, X: ArrayLike, y: ArrayLike) -> Indices:
        """The positions of the rows with y·f(x) < 1 − tol in any binary problem of theirs.

        These lie inside the margin or on the wrong side of it.
        """
        scores = self._scores(X)
        margins = self._margins(scores, self._codes_of(y, len(scores)))
        return np.flatnonzero(margins < 1 - self.tol)

    def _codes_of(self, y: Any, n_rows: int) -> Indices:
        """Each label's place in `classes_`."""
        labels, classes = check_labels(y, n_rows), self.classes_
        if (codes := places_of(labels, classes)) is not None:
            return codes
        stray = next(label for label in labels.tolist() if label not in classes.tolist())
        raise ValueError(f"y has the label {stray!r}, which is not among the classes {classes}.")

    @property
    def _paired(self) -> bool:
        return self.multi_class == "ovo" and len(self.classes_) > 2

    def _margins(self, scores: Floats, codes: Indices) -> Floats:
        """Each row's smallest y·f(x)."""
        positive, negative = sides(len(self.classes_), self._paired).T
        own = codes[:, None]
        against = np.where((own == negative) | (negative < 0), -scores, np.inf)
        margins: Floats = np.where(own == positive, scores, against).min(axis=1)
        return margins

    @property
    def _calibrated(self) -> bool:
        return "calibration_" in vars(self)

    def _shaped(self, scores: Floats, calibrated: bool) -> Floats:
        return self._per_class(scores, calibrated)

    def _per_class(self, scores: Floats, calibrated: bool) -> Floats:
        if calibrated:
            return self.calibration_.decisions(scores)
        if len(self.classes_) == 2:
            return scores[:, 0]
        return tally(scores, len(self.classes_)) if self._paired else scores

    def _winners(self, scores: Floats) -> Indices:
        scores = self._per_class(scores, self._calibrated)
        winners: Indices = (
            scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.intp)
        )
        return winners

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        if not is_on(self.probability):
            return self._fit_margins(X, y, weights, settings)
        settings = replace(settings, inherited=replace(settings.inherited, memory=Refits()))
        solutions = self._fit_margins(X, y, weights, settings)
        codes, refit = self.classes_.searchsorted(y), copy.copy(self)
        if hasattr(self, "gamma_"):
            refit.gamma = self.gamma_
        refit.class_weight, taught = None, weights * self.class_weight_[codes]

        def score(kept: Floats, rows: Indices) -> Floats:
            refit._fit_margins(
                X, y, refit._balanced_as(kept, taught, codes), replace(settings, report=None)
            )
            scores = refit._scores_within(settings.inherited.workspace, rows, settings.threads)
            return refit._scores_of_rows(X, rows) if scores is None else scores

        contests, isotonic = sides(len(self.classes_), self._paired), self.calibration == "isotonic"
        wanted = math.inf if isotonic else ENOUGH_MISTAKES
        rows, scores = out_of_fold(codes, taught, score, refit._winners, wanted, settings.seed)
        totals = np.bincount(codes, taught, len(self.classes_))
        self.calibration_ = Calibration.fit(
            scores, codes[rows], taught[rows], contests, totals, isotonic
        )
        return solutions

    def _fit_margins(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings
    ) -> list[Solution]:
        raise NotImplementedError

    def _balanced_as(self, kept: Floats, weights: Floats, codes: Indices) -> Floats:
        """The weights for a fit on the `kept` part of `weights`."""
        return kept

    def _scores_of_rows(self, X: Matrix, rows: Indices) -> Floats:
        """For some of the checked training rows."""
        if callable(getattr(self, "kernel", None)):  # its input may not be one that can be sliced
            return self._checked_scores(X)[rows]
        return self._checked_scores(X[rows])

    def _contests(self, y: NDArray[Any], weights: Floats) -> Contests:
        self.classes_, codes = encode(y)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weights)
        if self.class_weight is not None:
            weights = weights * self.class_weight_[codes]
        self.class_totals_ = np.bincount(codes, weights, len(self.classes_))
        return Contests(codes, weights, len(self.classes_), self._paired)

    def _keep_boundaries(self, contests: Contests, solutions: Sequence[Solution]) -> None:
        self.intercept_ = contests.spread_intercepts(np.array([s.intercepts[0] for s in solutions]))
        with np.errstate(divide="ignore"):
            widths = 2 / np.sqrt([solution.squared_norm for solution in solutions])
        self.margin_ = contests.spread(widths, np.inf)
