"""Fit copies of a model on folds, and collect what they say of the rows that they have not seen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.matrices import count_rows
from widemargin.estimators.calibration import calibrated
from widemargin.estimators.folds import Fold, Split
from widemargin.selection.answers import Answers

CALIBRATION_ROWS = 2500  # out of fold, they fix a sigmoid


def calibration_rows(split: Split) -> float:
    """Return the number of out-of-fold rows that a calibrator needs."""
    return float(CALIBRATION_ROWS * max(1, (split.strata.max() + 1) / 10))


def calibration_folds(model: Any, split: Split | None) -> dict[str, list[Fold]]:
    """Return the `fit` parameter that a calibrated SVM needs if its rows are not independent."""
    if split is None or split.kind == "random" or not getattr(model, "probability", False):
        return {}
    folds = split.folds(calibration_rows(split))
    return {"folds": folds} if folds else {}


def calibrate_on(svm: Any, fits: Sequence[tuple[Any, Any]], y: Any, weights: Floats | None) -> None:
    """Give probabilities to a fitted SVM and to its folds' fits, each paired with its test rows.

    `y` and `weights` are those of all the test rows, in that order.
    """
    scores = np.concatenate([fit.problem_scores(X) for fit, X in fits])
    codes = svm.classes_.searchsorted(y)
    weights = svm.class_weight_[codes] * (1.0 if weights is None else weights)
    coding = calibrated(svm.coding_, scores, codes, weights, svm.class_totals_, svm.calibration)
    for each in (svm, *(fit for fit, _ in fits)):
        each.probability, each.coding_ = True, coding


def rows_for(model: Any, X: Any, rows: Indices, train: Indices) -> Any:
    """Return these rows of X or, of a precomputed kernel, their columns for the training rows."""
    part = _safe_indexing(X, rows)
    return _safe_indexing(part, train, axis=1) if get_tags(model).input_tags.pairwise else part


def fit_on_rows(model: Any, X: Any, y: Any, train: Indices, params: Mapping[str, Any]) -> Any:
    """Fit a copy of the model on these rows, with their part of any parameter that has all rows."""

    def part(name: str, value: Any) -> Any:
        if hasattr(value, "__array__") and not hasattr(value, "shape"):
            value = np.asarray(value)
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        by_row = name != "folds" and shape[:1] == (count_rows(X),)
        return _safe_indexing(value, train) if by_row else value

    targets = None if y is None else _safe_indexing(y, train)
    params = {name: part(name, value) for name, value in params.items()}
    return clone(model).fit(rows_for(model, X, train, train), targets, **params)


def cross_fits(
    model: Any,
    X: Any,
    y: Any,
    folds: Sequence[Fold],
    fit_params: Mapping[str, Any],
    split: Split | None = None,
) -> Iterator[tuple[Any, Any]]:
    """Yield each fold's fitted copy of the model, with the part of X that it is to be tested on."""
    for train, test in folds:
        params = {**fit_params, **calibration_folds(model, split and split[train])}
        fit = fit_on_rows(model, X, y, train, params)
        if is_classifier(fit) and len(lost := np.setdiff1d(y, fit.classes_)):
            raise ValueError(f"A fold has no training row of the class {lost.tolist()[0]!r}.")
        yield fit, rows_for(model, X, test, train)


def cross_answers(
    model: Any,
    X: Any,
    y: Any,
    folds: Sequence[Fold],
    fit_params: Mapping[str, Any],
    split: Split | None = None,
) -> tuple[Indices, Answers]:
    """Return the test rows of all folds, and a classifier's out-of-fold answers for them."""
    parts = [Answers.of(*each) for each in cross_fits(model, X, y, folds, fit_params, split)]
    return np.concatenate([test for _, test in folds]), Answers.joined(parts)
