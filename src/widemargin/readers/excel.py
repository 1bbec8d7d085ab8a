"""Read a sheet of an Excel or OpenDocument workbook."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from widemargin.readers.delimited import read_delimited
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.layout import TOP_ROWS, infer_decimal
from widemargin.readers.names import NameIndex, listing, name_key
from widemargin.readers.table import Table


def read_excel(file: BinaryIO, dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a sheet as delimited text, because it has titles and blank rows as text files do."""
    sheet = _chosen_sheet(CalamineWorkbook.from_filelike(file), dialect.sheet, expected)
    rows = [row for row in sheet.iter_rows(preserve_errors=True) if row.count("") < len(row)]
    # Numbers that were typed as text have a decimal mark, with which the true ones are written.
    typed = {cell for row in rows[:: 1 + len(rows) // 1000] for cell in row if type(cell) is str}
    text, mark = io.StringIO(), dialect.decimal or infer_decimal(typed, ",") or "."

    def written(cell: Any) -> Any:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        return cell.value if isinstance(cell, CellError) else cell

    csv.writer(text, lineterminator="\n").writerows(map(written, row) for row in rows)
    plain = replace(dialect, separator=",", decimal=mark)
    return read_delimited(iter([text.getvalue()]), plain, expected)


def _chosen_sheet(book: CalamineWorkbook, wanted: str | None, expected: Expected) -> Any:
    """Return the wanted sheet, or else the one visible sheet that has the expected columns."""
    if wanted is not None:
        if (place := NameIndex(book.sheet_names).find(wanted)) is None:
            raise ValueError(f"It has no sheet {wanted!r}, only {listing(book.sheet_names)}.")
        return book.get_sheet_by_index(place, load_merged_cells=False)
    visible = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    sheets = (book.get_sheet_by_name(each.name, load_merged_cells=False) for each in visible)
    filled = [sheet for sheet in sheets if sheet.height > 1]
    known = set(map(name_key, expected.names))

    def has_columns(sheet: Any) -> bool:
        top = chain.from_iterable(sheet.to_python(nrows=TOP_ROWS))
        return not known.isdisjoint(name_key(str(cell)) for cell in top)

    found = list(filter(has_columns, filled)) or filled
    if not found:
        raise ValueError(f"No visible sheet has data. Its sheets are {listing(book.sheet_names)}.")
    if len(found) > 1:
        names = listing([sheet.name for sheet in found])
        raise ValueError(f"It has the sheets {names}. Name one with --sheet.")
    return found[0]
