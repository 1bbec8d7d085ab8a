"""The preprocessing that `train` gives a table, as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Matrix
from widemargin.compute.matrices import dense
from widemargin.estimators.base import fitted, with_parameters
from widemargin.estimators.weights import check_weights
from widemargin.features.choices import Choices
from widemargin.features.columns import add_embedder, take_columns
from widemargin.features.encoder import Encoder
from widemargin.features.schema import Schema
from widemargin.readers.dialect import DateOrder
from widemargin.readers.frames import is_frame, table_of_array, table_of_frame, table_of_rows
from widemargin.readers.table import Table


@with_parameters
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a table of numbers, categories, dates and texts into features for any estimator.

    Each column's kind is inferred, and identifiers are left out, as `widemargin train` does. It
    takes a pandas, Polars or Arrow frame, a list of records or an array. New rows are matched by
    column name, and may have missing values and unseen levels.

    Parameters
    ----------
    drop, number, category, date, text : sequence of str or int
        Columns to leave out, or to take as that kind, by name or by position from 1.
    dates : {"dmy", "mdy"}, optional
        The order of dates such as 01/02/2030, if the table does not show it.
    embed : str, optional
        Turn texts into sentence embeddings with this ONNX model: a folder, or a name on the
        Hugging Face hub.
    sparse_output : bool, optional
        By default the features are sparse if there are texts or over 500 levels, unless
        `set_output` asks for a data frame.

    Attributes
    ----------
    columns_ : dict
        The names of the columns of each kind, among them those left out.

    Examples
    --------
    >>> import pandas as pd
    >>> from widemargin import TableEncoder
    >>> table = pd.DataFrame({"age": [30, None, 50], "plan": ["basic", "Gold", "gold"]})
    >>> TableEncoder().set_output(transform="pandas").fit_transform(table)
       age  age is missing  plan = basic  plan = gold
    0 -1.0             0.0           1.0          0.0
    1  0.0             1.0           0.0          1.0
    2  1.0             0.0           0.0          1.0
    """

    drop: Sequence[str | int] = ()
    number: Sequence[str | int] = ()
    category: Sequence[str | int] = ()
    date: Sequence[str | int] = ()
    text: Sequence[str | int] = ()
    dates: DateOrder | None = None
    embed: str | None = None
    sparse_output: bool | None = None

    columns_: dict[str, list[str]] = fitted()
    schema_: Schema = fitted()
    encoder_: Encoder = fitted()
    n_features_in_: int = fitted()

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Infer the columns' kinds, and learn their scales, levels and words. `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Matrix:
        """Fit, and return the features of the same rows."""
        return self._formatted(self._fit(X, sample_weight))

    def transform(self, X: Any) -> Matrix:
        """Return the features of new rows."""
        check_is_fitted(self)
        return self._formatted(self.encoder_.transform(self.schema_.transform(X)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the features after the columns that it was fitted on."""
        check_is_fitted(self)
        return np.asarray(self.encoder_.get_feature_names_out(self.schema_.get_feature_names_out()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> Matrix:
        table = replace(_as_table(X), dates=self.dates)
        names = ("drop", "number", "category", "date", "text")
        choices = Choices(split="random", **{name: getattr(self, name) for name in names})
        columns = take_columns(table, None, choices)
        schema, encoder = columns.schema, Encoder()
        add_embedder(schema, self.embed)
        parsed = schema.transform(table) if columns.numbers is None else columns.numbers
        weights = None if sample_weight is None else check_weights(sample_weight, len(table))
        if weights is None or weights.all():
            features = encoder.fit_transform(parsed, None, weights)
        else:
            features = encoder.fit(parsed[weights > 0], None, weights[weights > 0]).transform(
                parsed
            )
        self.columns_, self.schema_, self.encoder_ = columns.taken, schema, encoder
        self.n_features_in_ = len(table.columns)
        return features

    def _formatted(self, features: Matrix) -> Matrix:
        own = getattr(self, "_sklearn_output_config", {})
        as_frame = own.get("transform", get_config()["transform_output"]) != "default"
        if self.sparse_output is None:
            return dense(features) if as_frame else features
        return sp.csr_array(features) if self.sparse_output else dense(features)


def _as_table(X: Any) -> Table:
    if sp.issparse(X):
        raise ValueError("TableEncoder takes a table, and not a sparse matrix.")
    if is_frame(X):
        table: Any = table_of_frame(X)
    elif isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        table = table_of_rows(X, list({name: None for row in X for name in row}))
    else:
        table = table_of_array(X if isinstance(X, np.ndarray) else np.array(X, object))
    if not isinstance(table, Table) or len(table) == 0:
        raise ValueError("TableEncoder needs a table of one row or more.")
    return table
