"""What the classifiers share: labels in, binary problems to solve, and scores back as classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.base import (
    Fit,
    SupportVectorMachine,
    TrainingSet,
    fitted,
    warn,
    with_parameters,
)
from widemargin.estimators.calibration import calibrated
from widemargin.estimators.chunked import lazy
from widemargin.estimators.folds import calibration_split
from widemargin.estimators.multiclass import BinaryProblems, check_labels, encode, places_of
from widemargin.estimators.weights import class_weights
from widemargin.models.base import Model
from widemargin.models.calibrator import Calibrator, log_probabilities
from widemargin.models.coding import ClassCoding, Scheme
from widemargin.models.kernel import KernelModel
from widemargin.solvers.batch import Settings
from widemargin.solvers.reuse import Refits, WarmStart

ENOUGH_MISTAKES = 50  # out of fold, they fix a sigmoid to well within 1% of its log loss
ENOUGH_OF_A_CLASS = 25


def is_on(probability: bool | str) -> bool:
    """Say whether that parameter asks for probabilities."""
    return probability != "deprecated" and bool(probability)  # scikit-learn's default is that word


def _asked_for_probabilities(estimator: "Classifier") -> bool:
    if not is_on(estimator.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@with_parameters
class Classifier(ClassifierMixin, SupportVectorMachine):
    """A subclass solves the binary problems in `_solve_problems`; `coding_` reads their scores."""

    multi_class: Scheme = "ovr"
    class_weight: Mapping[Any, float] | str | None = None
    probability: bool = False
    calibration: str = "sigmoid"
    random_state: int | np.random.RandomState | None = None

    coding_: ClassCoding = fitted()
    class_weight_: Floats = fitted()
    class_totals_: Floats = fitted()  # each class's weight in training
    margin_: Floats = fitted()
    pending_: Any = fitted()  # the rows of the latest updates: see `updates.updating.Pending`

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        return self.coding_.classes

    @property
    def calibration_(self) -> Calibrator:
        """The map from scores to probabilities, if the model has one."""
        if self.coding_.calibrator is None:
            raise AttributeError("calibration_ is only available when fitted with probability=True")
        return self.coding_.calibrator

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        folds: Sequence[tuple[Indices, Indices]] | None = None,
    ) -> Self:
        """Find the optimum, and prove it.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Or (n_samples, n_samples) for a precomputed kernel. It is never changed.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A weight of k acts as k copies of the row.
        folds : list of (training rows, test rows), optional
            With `probability`, the folds to calibrate on, for rows that come in groups or in
            time order. By default they are stratified and random.
        """
        warn(self.fit_from(WarmStart(), X, y, sample_weight, folds))
        return self

    @lazy
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores of shape (n_samples,) for two classes, else (n_samples, n_classes).

        With two classes, a positive score means `classes_[1]`. With `probability`, the scores
        are the log odds of that class, or each class's log probability. Without it they are
        those of `raw_decision_function`.
        """
        coding = self.present_coding()
        if not self._by_pair():
            return self.problem_scores(X, coding.decisions)
        if coding.calibrator is None:
            return self.problem_scores(X)
        logs, (first, second) = self.problem_scores(X, coding.decisions), coding.sides.T
        return np.asarray(logs[:, first] - logs[:, second])

    @lazy
    def raw_decision_function(self, X: ArrayLike) -> Floats:
        """Return the margins f(x), whether or not the model is calibrated.

        One-vs-one, a class's score is its number of votes, plus a fraction from its pairs'
        scores that breaks ties; `decision_function_shape="ovo"` gives the pairs' own scores.
        """
        coding = self.present_coding()
        return self.problem_scores(X, None if self._by_pair() else coding.raw_decisions)

    @available_if(_asked_for_probabilities)
    @lazy
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithm of `predict_proba`."""
        if (coding := self.present_coding()).calibrator is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return log_probabilities(self.problem_scores(X, coding.decisions))

    @available_if(_asked_for_probabilities)
    @lazy
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's probability, in the order of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    @lazy
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the highest score for each row."""
        coding = self.present_coding()
        return coding.classes.take(self.problem_scores(X, coding.winners))

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows that `predict` gets right."""
        found = self.predict(X)
        alike = type(y) is type(found) is np.ndarray and y.shape == found.shape
        if alike and sample_weight is None and y.dtype.kind == found.dtype.kind in "iubU":
            return float(np.count_nonzero(found == y) / len(y))  # the checks outlast a small fit
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def classify(self, X: ArrayLike) -> tuple[Indices, Floats]:
        """Return each row's place in `classes_` and its scores by class, from one pass over X."""
        coding = self.present_coding()

        def both(scores: Floats) -> Floats:
            decisions = coding.decisions(scores)
            return np.column_stack([coding.winners(scores, decisions), decisions])

        table = self.problem_scores(X, both)
        return table[:, 0].astype(np.intp), table[:, 1:] if table.shape[1] > 2 else table[:, 1]

    def margin_violations(self, X: ArrayLike, y: ArrayLike) -> Indices:
        """Return the positions of the rows with y·f(x) < 1 − tol in any binary problem of theirs.

        These lie inside the margin or on the wrong side of it.
        """
        scores = self.problem_scores(X)
        margins = self.coding_.margins(scores, known_codes(y, len(scores), self.classes_))
        return np.flatnonzero(margins < 1 - self.tol)

    def present_coding(self) -> ClassCoding:
        """Return `coding_`. As in scikit-learn, `break_ties` may be set after the fit."""
        if "model_" not in vars(self):
            check_is_fitted(self)
        coding = self.coding_
        wanted = bool(getattr(self, "break_ties", coding.break_ties))
        return coding if wanted == coding.break_ties else replace(coding, break_ties=wanted)

    def _by_pair(self) -> bool:
        return self.coding_.paired and getattr(self, "decision_function_shape", "ovr") == "ovo"

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        classes, codes = encode(data.y)
        coding = ClassCoding(classes, self.multi_class, bool(getattr(self, "break_ties", True)))
        self.class_weight_ = class_weights(self.class_weight, classes, codes, data.weights)
        problems = BinaryProblems(coding, codes, data.weights, self.class_weight_)
        if is_on(self.probability):
            settings = replace(settings, warm_start=replace(settings.warm_start, memory=Refits()))
        fit = self._solve_problems(data, problems, settings)
        if is_on(self.probability):
            unquoted = replace(settings.warm_start, quoted=False)
            coding = self._calibrate(
                data, problems, replace(settings, report=None, warm_start=unquoted)
            )
        assert fit.margins is not None
        self.coding_, self.class_totals_, self.margin_ = coding, problems.totals, fit.margins
        return fit

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        raise NotImplementedError

    def _calibrate(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> ClassCoding:
        """Return the coding with a calibrator that is fitted to out-of-fold scores."""
        coding, codes, n_classes = problems.coding, problems.codes, problems.n_classes

        def score(kept: Floats, rows: Indices) -> Floats:
            factors = np.ones(n_classes)
            if hasattr(self, "nu"):  # each class keeps its total, so that ν stays feasible
                totals = np.bincount(codes, kept, n_classes)
                np.divide(problems.totals, totals, out=factors, where=totals > 0)
            fit = self._solve_problems(data, BinaryProblems(coding, codes, kept, factors), settings)
            return _training_scores(fit.model, data.X, rows, settings)

        weights, parts, mistakes = problems.weights, [], 0
        may_stop = data.folds is None and self.calibration != "isotonic"
        needed = np.minimum(np.bincount(codes, weights > 0), ENOUGH_OF_A_CLASS)
        for train, test in data.folds or calibration_split(codes, weights, settings.seed):
            if len(rows := test[weights[test] > 0]) == 0:
                continue
            scores = score(weights * np.bincount(train, minlength=len(codes)), rows)
            parts.append((rows, scores))
            mistakes += int(np.count_nonzero(coding.winners(scores) != codes[rows]))
            needed -= np.bincount(codes[rows], minlength=len(needed))
            if may_stop and mistakes >= ENOUGH_MISTAKES and needed.max() <= 0:
                break
        rows, scores = map(np.concatenate, zip(*parts, strict=True))
        totals = problems.totals
        return calibrated(coding, scores, codes[rows], weights[rows], totals, self.calibration)


def _training_scores(model: Model, X: Any, rows: Indices, settings: Settings) -> Floats:
    """Score some of the rows X that a model was just fitted on, reusing that fit's kernel."""
    matrix, scores = settings.warm_start.shared.matrix, None
    if matrix is not None and isinstance(model, KernelModel):
        scores = model.training_scores(matrix, rows, settings.tol, settings.threads)
    return model.scores(_safe_indexing(X, rows), settings.threads) if scores is None else scores


def known_codes(y: Any, n_rows: int, classes: NDArray[Any]) -> Indices:
    """Return each label's place among a fitted model's classes, or name one that is not there."""
    labels = check_labels(y, n_rows)
    if (codes := places_of(labels, classes)) is not None:
        return codes
    stray = next(label for label in labels.tolist() if label not in classes.tolist())
    raise ValueError(f"y has the label {stray!r}, which is not among the classes {classes}.")
