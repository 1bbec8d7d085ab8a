"""Tables from data that is already in memory: data frames, arrays and records."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.readers.dialect import Dialect
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column, check_width


def is_frame(data: object) -> bool:
    """Say whether this is a data frame of pandas, Polars, Arrow or a library like them."""
    return isinstance(data, pa.RecordBatch) or nw.dependencies.is_into_dataframe(data)


def table_in_dialect(frame: Any, dialect: Dialect) -> Table:
    """Return a frame's table as that of a file: with a header, and the user's spellings."""
    table = table_of_frame(frame, always_header=True)
    return replace(table, decimal=dialect.decimal, dates=dialect.dates)


def table_of_frame(frame: Any, *, always_header: bool = False) -> Table:
    """Convert any data frame to a table.

    Column names that are not text, such as pandas' default numbers, make a header only if
    `always_header` is set. A column of vectors, such as embeddings, becomes the columns
    `name[0]`, `name[1]` and so on.
    """
    check_width(frame.shape[1])
    if isinstance(frame, pd.DataFrame):  # Arrow would refuse its columns of mixed types
        names, columns = list(frame.columns), [column for _, column in frame.items()]
    else:
        if not isinstance(frame, pa.RecordBatch):
            frame = nw.from_native(frame, eager_only=True).to_arrow()
        names, columns = frame.column_names, frame.columns
    named = always_header or all(isinstance(name, str) for name in names)
    table = _table_of_columns(list(map(str, names)), columns)
    return table if named else replace(table, header=None)


def table_of_rows(rows: Sequence[Mapping[str, Any]], names: list[str]) -> Table:
    """Convert records to a table. A name that a record lacks is a missing value."""
    check_width(len(names))
    return Table(names, [as_column([row.get(name) for row in rows]) for name in names])


def table_of_array(X: NDArray[Any], labels: pa.ChunkedArray | None = None) -> Table | Pictures:
    """Convert an array to a table or, if it has three dimensions, to pictures."""
    if X.ndim == 3 and X.dtype.kind in "buif":
        return Pictures(X, None, labels)
    if X.ndim not in (1, 2):
        raise ValueError(
            f"The rows must be an array of 1, 2 or 3 dimensions, not of shape {X.shape}."
        )
    check_width(X.shape[1] if X.ndim == 2 else 1)
    columns: Any = np.ascontiguousarray(X.reshape(len(X), -1).T) if X.size else []
    return Table(None, [as_column(column) for column in columns], labels=labels)


def _table_of_columns(names: Sequence[str], columns: Sequence[Any]) -> Table:
    header, cells = [], []
    for name, column in zip(names, columns, strict=True):
        if (vectors := _vectors(column)) is None:
            header.append(name)
            cells.append(as_column(column))
        else:
            check_width(len(header) + vectors.shape[1])
            header += [f"{name}[{k}]" for k in range(vectors.shape[1])]
            cells += map(as_column, np.ascontiguousarray(vectors.T))
    return Table(header, cells)


def _vectors(column: Any) -> NDArray[np.float64] | None:
    """Return a column of equally long lists of numbers as a matrix, with NaN for a missing one."""
    if isinstance(column, pd.Series):
        present = column.dropna() if column.dtype.kind == "O" else column[:0]
        if present.empty or not isinstance(present.iloc[0], list | np.ndarray):
            return None
        with contextlib.suppress(pa.ArrowException):
            return _vectors(pa.array(column, from_pandas=True))
        return None
    fixed = pa.types.is_fixed_size_list(column.type)
    if not (fixed or pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return None
    lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    inner = column.type.value_type  # whole numbers in lists of any length are likely to be tags
    if not (pa.types.is_floating(inner) or (fixed and pa.types.is_integer(inner))):
        return None
    if not fixed and (len(lengths) != 1 or lengths == [0]):
        return None
    vectors = np.full((len(column), column.type.list_size if fixed else lengths[0]), np.nan)
    values = np.asarray(pc.list_flatten(column).cast(pa.float64(), safe=False))
    vectors[np.asarray(column.is_valid())] = values.reshape(-1, vectors.shape[1])
    return vectors
