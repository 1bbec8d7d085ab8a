"""Leave out the rows of a table that hold no data: blank rows, repeated headers and totals."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.readers.numbers import BLANKS
from widemargin.readers.table import Table

_TOTALS = ("total", "totals", "grand total", "sum")
_LEADING_COLUMNS = 3  # that are searched for a row's sign of being no data


def without_blank_rows(cells: pa.Table, *, keep_empty: bool) -> pa.Table:
    """Leave out the rows in which every cell is blank or a rule.

    `keep_empty` keeps the rows written as `""`, which in a file of one column are missing values.
    """
    form = r"^[\s\xa0]+$" if keep_empty else r"^[\s\xa0]*([-=_]{2,})?\s*$"
    blank = np.arange(len(cells))
    for column in cells.columns:
        empty = pc.match_substring_regex(column.take(blank), form)
        if len(blank := blank[empty.to_numpy()]) == 0:
            return cells
    return cells.take(np.delete(np.arange(len(cells)), blank))


def without_repeated_headers(table: Table) -> Table:
    """Leave out the rows that repeat the header, as where files were joined end to end."""
    names = [name.lower() for name in table.header or ()]
    words = [place for place, name in enumerate(names) if any(map(str.isalpha, name))]
    rows, known = np.arange(len(table) if words else 0), pa.array([names[at] for at in words])
    for place in words[:_LEADING_COLUMNS]:
        cells = pc.utf8_lower(pc.utf8_trim(table.columns[place].take(rows), BLANKS))
        rows = rows[pc.is_in(cells, known).to_numpy()]
    if len(rows) == 0:
        return table
    suspects, repeats = table.rows(rows), []
    columns = (pc.utf8_lower(suspects.text(place)).to_pylist() for place in range(len(names)))
    for row, *cells in zip(rows, *columns, strict=True):
        if cells == names:
            repeats.append(row)
        elif sorted(cells) == sorted(names):
            raise ValueError(
                f"Data row {table.first_row + row + 1:,} repeats the header in another order. "
                "Give the files that were joined there one by one."
            )
    if not repeats:
        return table
    kept = table.rows(np.delete(np.arange(len(table)), repeats))
    return replace(kept, notes=[*table.notes, "Rows that repeat the header are left out."])


def without_totals(chunks: Iterable[Any]) -> Iterator[Any]:
    """Leave out a last row of totals. Only a chunk that ends in one waits for the next."""
    previous, held = None, None
    for chunk in chunks:
        if held is not None:
            yield held
        held = chunk if _ends_in_totals(chunk, previous) else None
        if held is None:
            yield chunk
        previous = chunk
    if held is not None:
        notes = [*held.notes, "The last row holds totals, and is left out."]
        yield replace(held.between(0, len(held) - 1), notes=notes)


def _ends_in_totals(table: Any, previous: Table | None) -> bool:
    """Say whether the last row begins with a word for totals that its column has only there."""
    if not isinstance(table, Table) or table.labels is not None or len(table.columns) < 2:
        return False
    if len(table) == 1 and previous is None:
        return False
    for place, column in enumerate(table.columns[:_LEADING_COLUMNS]):
        if last := Table(None, [column[-1:]]).text(0)[0].as_py():
            if last.lower().rstrip(":") not in _TOTALS:
                return False
            parts = [table] if previous is None else [table, previous]
            columns = (part.text(place) for part in parts if place < len(part.columns))
            return bool(sum(pc.sum(pc.equal(cells, last)).as_py() for cells in columns) == 1)
    return False
