"""Judge any fitted model on labelled rows, or set two against each other."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_outlier_detector, is_regressor
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import column_or_1d

from widemargin.estimators.folds import Fold
from widemargin.estimators.weights import check_weights
from widemargin.selection.answers import Answers
from widemargin.selection.baseline import baseline_of
from widemargin.selection.crossing import cross_fits
from widemargin.selection.evaluation import (
    ClassifierEvaluation,
    Comparison,
    Evaluation,
    NoveltyEvaluation,
    RegressorEvaluation,
)
from widemargin.selection.intervals import Dependence
from widemargin.selection.novelty import CLASSES, novelty_answers
from widemargin.selection.pipelines import final_step, prefix, unwrap


def evaluate(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    confidence: float = 0.95,
) -> Any:
    """Return a model's metrics with confidence intervals and, of a classifier, its curves.

    Parameters
    ----------
    model : classifier, regressor or novelty detector
        Fitted on other rows, unless `cv` is given.
    X, y
        Labelled rows. For a novelty detector, a novel row's label is "novel", True or −1.
    cv : int or splitter, optional
        Fit copies of the model on these folds and judge their held-out answers, with logistic or
        ridge regression on the same features and folds as the `baseline`. A kernel of your
        own has no features, and so no baseline.
    groups : array, optional
        The intervals count these groups in place of rows. They also go to the splitter.
    sample_weight : array, optional
        A weight of k counts as k copies of the row, in the metrics and in the fits of `cv`.
    pos_label : optional
        Of two classes, the one that precision, recall and F1 describe. By default it is the
        second, or that of a `ThresholdClassifier`. With many classes they are plain means.
    confidence : float, default=0.95

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, evaluate
    >>> result = evaluate(SVC(), *load_iris(return_X_y=True), cv=5)
    >>> f"{result.metrics['accuracy']:.2f}", result.against_baseline.differences["accuracy"].verdict
    ('0.97 (0.92 to 0.99)', 'no clear difference')
    """
    X, labels, groups = indexable(X, column_or_1d(y), groups)
    weights = check_weights(sample_weight, len(labels))
    if cv is None:
        rows, answers, converged = np.arange(len(labels)), [_answers(model, X)], True
    else:
        if is_outlier_detector(final_step(model)):
            raise ValueError("cv is for classifiers and regressors. Fit the detector first.")
        splitter = check_cv(cv, labels, classifier=not is_regressor(model))
        folds = list(splitter.split(X, labels, groups))
        rows = np.concatenate([test for _, test in folds])
        if len(np.unique(rows)) < len(rows):
            raise ValueError("cv holds some rows out twice, which would narrow the intervals.")
        params = {} if sample_weight is None else {f"{prefix(model)}sample_weight": weights}
        answers, converged = [_out_of_fold(model, X, labels, folds, params)[0]], True
        if (baseline := baseline_of(model)) is not None:
            theirs, converged = _out_of_fold(baseline, X, labels, folds, params)
            answers.append(theirs)
    counted = weights[rows] > 0
    rows, answers = rows[counted], [each[counted] for each in answers]
    kind: type[Evaluation] = RegressorEvaluation if is_regressor(model) else ClassifierEvaluation
    if is_outlier_detector(final_step(model)):
        kind, labels = NoveltyEvaluation, _novelty_labels(labels)
    units = None if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    return kind.of(
        answers,
        labels[rows],
        weights=None if sample_weight is None else weights[rows],
        pos_label=pos_label,
        confidence=confidence,
        dependence=Dependence(None if units is None else units[rows]),
        baseline_finished=converged,
    )


def compare(
    first: Any,
    second: Any,
    X: Any,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    confidence: float = 0.95,
) -> Comparison:
    """Say whether two fitted models really differ, from their answers on the same new rows.

    The result's `differences` has an interval, a p-value and a verdict for each metric. The other
    parameters are those of `evaluate`.
    """
    options: dict[str, Any] = {"groups": groups, "sample_weight": sample_weight}
    one = evaluate(first, X, y, pos_label=pos_label, confidence=confidence, **options)
    label = getattr(one, "pos_label", None)
    if label not in np.asarray(getattr(second, "classes_", ())).tolist():
        label = None
    other = evaluate(second, X, y, pos_label=label, confidence=confidence, **options)
    if type(one) is not type(other):
        raise ValueError("The two models are for different tasks.")
    return Comparison(one, other)


def _out_of_fold(
    model: Any, X: Any, y: Any, folds: list[Fold], params: dict[str, Any]
) -> tuple[Any, bool]:
    """Return the model's out-of-fold answers, and whether all of its fits converged."""
    parts, converged = [], True
    for fit, new in cross_fits(model, X, y, folds, params):
        parts.append(_answers(fit, new))
        converged &= getattr(unwrap(fit)[1], "converged_", True)
    return np.concatenate(parts) if is_regressor(model) else Answers.joined(parts), converged


def _answers(model: Any, X: Any) -> Any:
    if is_regressor(model):
        return np.asarray(model.predict(X), np.float64)
    if is_outlier_detector(final_step(model)):
        return novelty_answers(model, X)
    return Answers.of(model, X)


def _novelty_labels(y: Any) -> Any:
    """Spell scikit-learn's −1 and 1, flags of novel rows, or the two words, as those words."""
    present = set(pd.unique(y).tolist())
    if present <= set(CLASSES):
        return y
    if y.dtype == np.bool_ or (present <= {0, 1} and 0 in present):
        return np.array(CLASSES)[y.astype(np.intp)]
    if present <= {-1, 1}:
        return np.array(CLASSES)[(y == -1).astype(np.intp)]
    raise ValueError('y must hold "novel" and "normal", or True and False, or −1 and 1.')
