"""Name the training rows that weigh most in a kernel model's answer."""

from typing import Any

import numpy as np

from widemargin.kernels.expansion import kernel_values
from widemargin.models.base import PIECE_VALUES
from widemargin.models.kernel import KernelModel
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import transform, unwrap
from widemargin.training.explain.explanation import check_count
from widemargin.training.explain.scores import contrast, reported
from widemargin.training.explain.shapley import combined_coefficients
from widemargin.training.predict import Predictor


def similar_columns(predictor: Predictor, data: Any, count: int) -> dict[str, Any]:
    """Return the support vectors with the largest terms |β K(x, s)| in each row's score.

    They are given as the columns that `predict --similar` adds: each one's name, and its term.
    """
    steps, svm = unwrap(predictor.estimator)
    model = getattr(svm, "model_", None)
    if not isinstance(model, KernelModel):
        raise ValueError(
            "Only a kernel model's answer is a sum over training rows. For --similar, train with "
            "--kernel rbf."
        )
    provenance = predictor.schema.provenance
    if provenance and len(provenance.support) == 0:
        raise ValueError("A model that was trained in passes does not know its rows for --similar.")
    check_count("--similar", count)
    encoded, support = predictor.encode(predictor.schema.transform(data)), model.support
    X, n = transform(steps, encoded), encoded.shape[0]
    places, sign = np.zeros(n, np.intp), 1.0
    if len(model.intercepts) > 1:
        places = Answers.of(predictor.estimator, encoded).winners
    else:  # a novelty's decision value falls as the SVM's score rises
        sign = np.sign(np.diff(reported(predictor.estimator, np.array([[-9.0], [9.0]]))))[0]
    count = min(count, len(support.indices))
    nearest, terms = np.empty((n, count), np.intp), np.empty((n, count))
    for place in np.unique(places).tolist():
        beta = sign * combined_coefficients(support, contrast(svm, place))
        rows = np.flatnonzero(places == place)
        for some in np.array_split(rows, 1 + len(rows) * len(beta) // PIECE_VALUES):
            piece = X.iloc[some].to_numpy() if hasattr(X, "iloc") else X[some]
            values = kernel_values(model.kernel, piece, support.vectors) * beta
            sizes = np.abs(values)
            for k in range(count):  # a few passes are quicker than a sort
                nearest[some, k] = largest = sizes.argmax(axis=1)
                sizes[np.arange(len(some)), largest] = -1
            terms[some] = np.take_along_axis(values, nearest[some], axis=1)
    names = np.array(provenance.rows_of(support.indices) if provenance else support.indices + 1)
    table: dict[str, Any] = {}
    for k in range(count):
        table[f"similar_{k + 1}"], table[f"weight_{k + 1}"] = names[nearest[:, k]], terms[:, k]
    return table
