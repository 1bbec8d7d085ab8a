"""The commands' explanations and checks, for Python. Each takes what the model itself takes."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from widemargin.features.fields import Fields
from widemargin.features.profile import TYPICAL_ROWS, Change
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import naming
from widemargin.training.explain.explainer import Explainer
from widemargin.training.explain.explanation import Explanation
from widemargin.training.explain.similar import similar_columns
from widemargin.training.predict import Predictor

EXPLAINED_ROWS = 1000  # fix a mean share to within a few percent


def explain(
    model: Any, data: Any, *, max_rows: int | None = EXPLAINED_ROWS, background: Any = None
) -> Explanation:
    """Split each row's score among the original columns, by Shapley values.

    Parameters
    ----------
    model : fitted estimator or Pipeline
    data : data frame, records, array or path
        It needs no labels.
    max_rows : int or None, default=1000
        Longer data is sampled at random.
    background : optional
        Rows to compare with, in the same forms. By default they are the typical training rows
        that `train` stores, or for any other model a sample of `data`.

    Examples
    --------
    >>> import widemargin
    >>> from sklearn.datasets import load_iris
    >>> flowers = load_iris(as_frame=True).frame
    >>> model = widemargin.train(flowers, "target", kernel="rbf", C=1, gamma=0.2).model
    >>> sorted(list(widemargin.explain(model, flowers).importance)[:2])
    ['petal length (cm)', 'petal width (cm)']
    """
    predictor = Predictor.of(model)
    records = _records(predictor, data)
    if background is None and predictor.schema.profile is None:
        background = records
    return _explainer(predictor, background).explain(records, max_rows)


def reasons(model: Any, data: Any, count: int = 3, *, background: Any = None) -> pd.DataFrame:
    """Return each row's largest shares of its score, as `widemargin predict --reasons` does."""
    predictor = Predictor.of(model)
    explainer = _explainer(predictor, background)
    return pd.DataFrame(explainer.explain(_records(predictor, data)).reason_columns(count))


def similar(model: Any, data: Any, count: int = 3) -> pd.DataFrame:
    """Return the training rows that weigh most in each row's score, under a kernel model."""
    predictor = Predictor.of(model)
    return pd.DataFrame(similar_columns(predictor, _records(predictor, data), count))


def input_changes(model: Any, data: Any) -> list[Change]:
    """Return how the columns of these rows are unlike those that `train` saw.

    Each change has a `column`, a `kind` and a `message`. A model without a profile has none.
    """
    predictor = Predictor.of(model)
    parsed, profile = predictor.schema.transform(data), predictor.schema.profile
    return [] if profile is None else profile.changes(parsed)


def beyond_reach(model: Any, data: Any) -> np.ndarray:
    """Mark the rows that no support vector is near, whose answer is the intercept's alone."""
    predictor = Predictor.of(model)
    outputs = predictor.outputs(data)
    return np.asarray(outputs.get("beyond_reach", np.zeros(len(outputs["prediction"]))), np.bool_)


def _records(predictor: Predictor, data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        with naming(path := Path(data)):
            return predictor.read(path, Dialect())
    return predictor.schema.records(data)


def _explainer(predictor: Predictor, background: Any) -> Explainer:
    if background is None:
        return Explainer(predictor)
    parsed = predictor.schema.transform(background)
    rows = np.random.default_rng(0).permutation(Fields.of(parsed).shape[0])[: 4 * TYPICAL_ROWS]
    return Explainer(predictor, parsed[rows])
