"""What a model remembers of its training file, so that it can read the next one."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from widemargin.compute.arrays import Indices, Matrix
from widemargin.data.files import Records
from widemargin.data.libsvm import SparseTable
from widemargin.data.names import NameIndex, listing


class Schema(TransformerMixin, BaseEstimator):
    """A pipeline's first step: picks the model's features from a file, a DataFrame or an array.

    Parameters
    ----------
    features : ndarray of int
        The places of the model's features among the file's columns other than the target.
    width : int
        The number of those columns.
    names : list of str, optional
        Their names, if the file has a header.
    target : str, optional
        The name of the column of labels.
    target_place : int, optional
        Its place among all of a table's columns.
    spellings : list of str, optional
        Each class as the file writes it, in the order of `classes_`.
    positive : int
        Of two classes, the place of the one to find.
    first_index : int, optional
        Of a LIBSVM file: the index of its first column.
    sparse : bool
        Whether the features go on as a sparse matrix.
    """

    def __init__(
        self,
        features: Indices,
        width: int,
        names: list[str] | None = None,
        target: str | None = None,
        target_place: int | None = None,
        spellings: list[str] | None = None,
        positive: int = 1,
        first_index: int | None = None,
        sparse: bool = False,
    ) -> None:
        self.features, self.width, self.names = features, width, names
        self.target, self.target_place, self.spellings = target, target_place, spellings
        self.positive, self.first_index, self.sparse = positive, first_index, sparse

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """There is nothing to learn."""
        return self

    def transform(self, X: Any) -> Matrix:
        """The model's features. Named columns are matched by name, and others by position."""
        if isinstance(X, SparseTable):
            return self._from_libsvm(X.values)
        if isinstance(X, Records):  # type: ignore[misc,arg-type]
            return self._formed(X.numbers(self._places(X.header, len(X.columns))))
        if isinstance(X, pd.DataFrame):
            named = all(isinstance(name, str) for name in X.columns)
            return self._checked(
                X.iloc[:, self._places(list(X.columns) if named else None, X.shape[1])]
            )
        X = X if sp.issparse(X) else np.asarray(X)
        if X.ndim != 2:
            raise ValueError(f"X must have a row for each sample, but its shape is {X.shape}.")
        if self.first_index is not None and sp.issparse(X):  # as wide as its last value makes it
            return self._checked(_sparse_columns(X.tocsr(), self.features))
        places = self._places(None, X.shape[1])
        return self._checked(_sparse_columns(X.tocsr(), places) if sp.issparse(X) else X[:, places])

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Columns without names go by their number in the file."""
        if self.names is not None:
            return np.array(self.names, dtype=object)[self.features]
        numbers = self._in_table(self.features) + (
            1 if self.first_index is None else self.first_index
        )
        return numbers.astype(str).astype(object)

    @property
    def known_names(self) -> list[str]:
        """What a header is likely to hold."""
        return [*(self.names or []), *([self.target] if self.target else [])]

    def label_cells(self, records: Records, target: str | None = None) -> pa.ChunkedArray:
        """The file's own labels."""
        if isinstance(records, SparseTable):
            return records.labels
        if target is not None:
            place: int | None = records.place(target)
        elif records.header and self.target:
            place = NameIndex(records.header).find(self.target)
        else:
            place = self.target_place if len(records.columns) > self.width else None
        if place is None:
            named = f" named {self.target!r}" if self.target else ""
            raise ValueError(f"It has no column of labels{named}. Name it with --target.")
        return records.columns[place]

    def _places(self, header: Sequence[str] | None, width: int) -> Indices:
        if header is not None and self.names is not None:
            index, wanted = NameIndex(header), [self.names[place] for place in self.features]
            places = [index.find(name) for name in wanted]
            if lacking := [name for name, at in zip(wanted, places, strict=True) if at is None]:
                raise ValueError(
                    f"The model needs the column {listing(lacking)}, "
                    f"but there is only {listing(header)}."
                )
            return np.array(places)
        if width == self.width:
            return self.features
        if width == self.width + 1 and self.target_place is not None:
            return self._in_table(self.features)
        raise ValueError(
            f"There are {width:,} columns, but the model reads {self.width:,} by position."
        )

    def _in_table(self, places: Indices) -> Indices:
        return places if self.target_place is None else places + (places >= self.target_place)

    def _from_libsvm(self, values: Matrix) -> Matrix:
        first = 1 if self.first_index is None else self.first_index
        if first == 1 and values.count_nonzero() and values.indices.min() == 0:
            raise ValueError("Its indices start at 0, but the model's start at 1.")
        if self.first_index is None and values.shape[1] > self.width + 1:
            raise ValueError(
                f"It has index {values.shape[1] - 1:,}, but the model has {self.width:,} columns."
            )
        return self._formed(_sparse_columns(values, self.features + first))

    def _checked(self, X: Any) -> Matrix:
        floats = [np.float64, np.float32]
        return self._formed(
            check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite="allow-nan")
        )

    def _formed(self, X: Matrix) -> Matrix:
        if self.sparse:
            return sp.csr_array(X)
        return X.toarray() if sp.issparse(X) else X


def _sparse_columns(X: Matrix, places: Indices) -> Matrix:
    """X[:, places] for ascending places, in memory that does not grow with X's width."""
    columns = places.searchsorted(X.indices).clip(max=len(places) - 1)
    kept = places[columns] == X.indices
    starts = np.append(0, kept.cumsum())[X.indptr]
    return sp.csr_array((X.data[kept], columns[kept], starts), shape=(X.shape[0], len(places)))
