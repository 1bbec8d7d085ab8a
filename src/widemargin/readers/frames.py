"""Tables from data that is already in memory: data frames, arrays and records."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column


def is_frame(data: object) -> bool:
    """Say whether this is a data frame of pandas, Polars, Arrow or a library like them."""
    return isinstance(data, pa.RecordBatch) or nw.dependencies.is_into_dataframe(data)


def table_of_frame(frame: Any, *, always_header: bool = False) -> Table:
    """Convert any data frame to a table.

    Column names that are not text, such as pandas' default numbers, make a header only if
    `always_header` is set.
    """
    if isinstance(frame, pd.DataFrame):  # Arrow would refuse its columns of mixed types
        names, columns = list(frame.columns), [column for _, column in frame.items()]
    else:
        if not isinstance(frame, pa.RecordBatch):
            frame = nw.from_native(frame, eager_only=True).to_arrow()
        names, columns = frame.column_names, frame.columns
    named = always_header or all(isinstance(name, str) for name in names)
    return Table(list(map(str, names)) if named else None, list(map(as_column, columns)))


def table_of_rows(rows: Sequence[Mapping[str, Any]], names: list[str]) -> Table:
    """Convert records to a table. A name that a record lacks is a missing value."""
    return Table(names, [as_column([row.get(name) for row in rows]) for name in names])


def table_of_array(X: NDArray[Any], labels: pa.ChunkedArray | None = None) -> Table | Pictures:
    """Convert an array to a table or, if it has three dimensions, to pictures."""
    if X.ndim == 3 and X.dtype.kind in "buif":
        return Pictures(X, None, labels)
    if X.ndim not in (1, 2):
        raise ValueError(
            f"The rows must be an array of 1, 2 or 3 dimensions, not of shape {X.shape}."
        )
    columns: Any = np.ascontiguousarray(X.reshape(len(X), -1).T) if X.size else []
    return Table(None, [as_column(column) for column in columns], labels=labels)
