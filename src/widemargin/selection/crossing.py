"""Fit copies of a model on folds, and collect what they say of the rows that they have not seen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags

from widemargin.compute.arrays import Floats, Indices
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
        known, new = (_safe_indexing(X, rows) for rows in (train, test))
        if get_tags(model).input_tags.pairwise:
            known, new = (_safe_indexing(rows, train, axis=1) for rows in (known, new))
        params = {
            name: np.asarray(values)[train] if np.shape(values)[:1] == (len(y),) else values
            for name, values in fit_params.items()
        }
        params |= calibration_folds(model, split and split[train])
        fit = clone(model).fit(known, _safe_indexing(y, train), **params)
        if is_classifier(fit) and len(lost := np.setdiff1d(y, fit.classes_)):
            raise ValueError(f"A fold has no training row of the class {lost.tolist()[0]!r}.")
        yield fit, new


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
