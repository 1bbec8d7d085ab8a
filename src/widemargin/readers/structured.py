"""Read the formats that mark their own structure: Parquet, JSON Lines, .npz and IDX."""

import json
import math
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.memory import memory_limit
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.frames import table_of_array, table_of_frame, table_of_rows
from widemargin.readers.names import NameIndex, listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import CHUNK_VALUES, Table, as_column, check_width

_FEATURES = ("x", "xtrain", "data", "features", "images")
_LABELS = ("y", "ytrain", "labels", "target")


def read_parquet(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a Parquet file in batches, without any unnamed pandas index."""
    from pyarrow import parquet

    source, first = parquet.ParquetFile(file, pre_buffer=False), 0
    names = [name for name in source.schema_arrow.names if not name.startswith("__index_level_")]
    check_width(len(names))
    width = _values_per_row(source.metadata)
    if not expected.chunked:
        check_size(8 * source.metadata.num_rows * width)
    for batch in source.iter_batches(1 + CHUNK_VALUES // width, columns=names):
        table = table_of_frame(batch)
        yield replace(table, decimal=dialect.decimal, dates=dialect.dates, first_row=first)
        first += len(batch)


def _values_per_row(metadata: Any) -> int:
    """Estimate a Parquet file's width from its first rows, counting each number of a vector."""
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    return int(max(1, group.num_columns, values // (group.num_rows or 1)))


def read_json_lines(blocks: Iterable[str], dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a JSON object from each line. A key that a row lacks is a missing value."""
    names: dict[str, None] = {}
    line_count = first = 0
    for block in blocks:
        rows = []
        for line in block.removesuffix("\n").split("\n"):
            line_count += 1
            try:
                rows += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError):
                rows.append(None)
            if rows and not isinstance(rows[-1], dict):
                raise ValueError(
                    f"Line {line_count:,} is not one JSON object: {line[:60]!r}. JSON Lines has a "
                    "record on each line, and no array around them."
                )
        for row in rows:
            names |= dict.fromkeys(row)
        check_width(len(names))
        check_size(8 * len(rows) * len(names))
        table = table_of_rows(rows, list(names))
        yield replace(table, decimal=dialect.decimal, dates=dialect.dates, first_row=first)
        first += len(rows)


def read_npz(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table | Pictures]:
    """Read the arrays X and y, or others of the usual names."""
    check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    with np.lib.npyio.NpzFile(file) as arrays:
        X, y = _first_array(arrays, _FEATURES), _first_array(arrays, _LABELS)
        if X is None or X.ndim == 0 or not (y is None or y.size == len(X)):
            raise ValueError(
                f"It needs the rows as X and one label each as y, but has {listing(arrays.files)}."
            )
    yield table_of_array(X, None if y is None else as_column(y.ravel()))


def _first_array(arrays: Any, names: Iterable[str]) -> NDArray[Any] | None:
    places = map(NameIndex(arrays.files).find, names)
    return next((arrays[arrays.files[place]] for place in places if place is not None), None)


def read_idx(file: BinaryIO, dimensions: int) -> NDArray[np.uint8]:
    """Read MNIST's format, in which pictures have 3 dimensions and their labels have 1."""
    head = struct.Struct(f">{1 + dimensions}I")
    magic, *shape = head.unpack(file.read(head.size).ljust(head.size))
    if magic != 0x800 + dimensions:
        raise ValueError(f"It is not an IDX file of {'pictures' if dimensions > 1 else 'labels'}.")
    check_size(math.prod(shape))
    if len(values := file.read(math.prod(shape))) < math.prod(shape):
        raise ValueError("It ends before its last picture or label.")
    return np.frombuffer(values, np.uint8).reshape(shape)


def check_size(size: int) -> None:
    """Refuse content that would unpack to more bytes than this process may use."""
    if size > memory_limit():
        raise ValueError(f"It unpacks to {size / 2**30:,.1f} GB, which is more than the memory.")
