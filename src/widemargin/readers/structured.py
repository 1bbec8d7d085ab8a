"""Read the formats that mark their own structure: Excel, Parquet, JSON Lines, .npz and IDX."""

import csv
import io
import json
import math
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.memory import memory_limit
from widemargin.readers.delimited import read_delimited
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.frames import table_of_array, table_of_frame, table_of_rows
from widemargin.readers.names import NameIndex, listing, name_key
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column

CHUNK_VALUES = 2**21
_FEATURES = ("x", "xtrain", "data", "features", "images")
_LABELS = ("y", "ytrain", "labels", "target")


def read_excel(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a sheet as delimited text, because it has titles and blank rows as text files do."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(file)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
    }
    filled = [name for name, sheet in sheets.items() if sheet.height > 1]
    if dialect.sheet is not None:
        place = NameIndex(filled).find(dialect.sheet)
        if place is None:
            raise ValueError(
                f"It has no sheet {dialect.sheet!r} with data, only {listing(filled)}."
            )
        filled = [filled[place]]
    known = set(map(name_key, expected.names))
    tops = {name: chain.from_iterable(sheets[name].to_python(nrows=20)) for name in filled}
    named = [name for name in filled if known & {name_key(str(cell)) for cell in tops[name]}]
    if len(filled := named or filled) > 1:
        raise ValueError(f"It has the sheets {listing(filled)}. Name one with --sheet.")
    text, mark = io.StringIO(), dialect.decimal or "."

    def written(cell: Any) -> Any:
        return repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else cell

    for name in filled:
        csv.writer(text, lineterminator="\n").writerows(
            map(written, row) for row in sheets[name].to_python()
        )
    plain = replace(dialect, separator=",", decimal=mark)
    return read_delimited(iter([text.getvalue()]), plain, expected)


def read_parquet(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a Parquet file in batches, without any unnamed pandas index."""
    from pyarrow import parquet

    source, first = parquet.ParquetFile(file, pre_buffer=False), 0
    names = [name for name in source.schema_arrow.names if not name.startswith("__index_level_")]
    if not expected.chunked:
        _check_size(8 * source.metadata.num_rows * len(names))
    for batch in source.iter_batches(1 + CHUNK_VALUES // (len(names) or 1), columns=names):
        table = table_of_frame(batch)
        yield replace(table, decimal=dialect.decimal, dates=dialect.dates, first_row=first)
        first += len(batch)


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
                raise ValueError(f"Line {line_count:,} is not one JSON object: {line[:60]!r}.")
        for row in rows:
            names |= dict.fromkeys(row)
        _check_size(8 * len(rows) * len(names))
        table = table_of_rows(rows, list(names))
        yield replace(table, decimal=dialect.decimal, dates=dialect.dates, first_row=first)
        first += len(rows)


def read_npz(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table | Pictures]:
    """Read the arrays X and y, or others of the usual names."""
    _check_size(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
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
    _check_size(math.prod(shape))
    if len(values := file.read(math.prod(shape))) < math.prod(shape):
        raise ValueError("It ends before its last picture or label.")
    return np.frombuffer(values, np.uint8).reshape(shape)


def _check_size(size: int) -> None:
    if size > memory_limit():
        raise ValueError(f"It unpacks to {size / 2**30:,.1f} GB, which is more than the memory.")
