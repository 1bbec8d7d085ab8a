"""Write tables as CSV that a spreadsheet shows as it is."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA, _NUMBER = r"^([\t\r]|\s*[=@+-])", r"^[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_csv(chunks: Iterable[pa.Table], file: BinaryIO) -> None:
    """Write chunks as one CSV, with an apostrophe before text that would run as a formula."""
    for number, table in enumerate(chunks):
        if number == 0:
            file.write(",".join(_cells(pa.array(table.column_names)).to_pylist()).encode() + b"\n")
        lines = pc.binary_join_element_wise(*map(_cells, table.columns), ",")
        file.write("\n".join(lines.to_pylist()).encode() + b"\n")
        file.flush()


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = column.cast(pa.string())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return cells
    runs = pc.and_not(*(pc.match_substring_regex(cells, form) for form in (_FORMULA, _NUMBER)))
    cells = pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    # Some spreadsheets split at semicolons and tabs, which would start a new cell.
    return pc.if_else(pc.match_substring_regex(cells, r'[,;"\t\r\n]'), quoted, cells).fill_null("")
