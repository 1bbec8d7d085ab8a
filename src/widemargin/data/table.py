"""Read delimited text into a table whose cells are still text."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from widemargin.compute.arrays import Floats
from widemargin.data.dialect import Dialect
from widemargin.data.layout import Layout, infer_decimal, infer_layout, is_filler
from widemargin.data.names import NameIndex, listing
from widemargin.data.numbers import parse_numbers

MOST_COLUMNS = 200_000
LONGEST_ROW = 2**24  # bytes
DECIMAL_SAMPLE = 100_000  # cells, from all over the file


@dataclass(frozen=True)
class Table:
    """The rows of a delimited file."""

    header: list[str] | None
    columns: list[pa.ChunkedArray]
    decimal: str
    notes: list[str]  # what was left out

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def names(self) -> list[str]:
        """Without a header, the columns are numbered from 1."""
        return self.header or [str(place + 1) for place in range(len(self.columns))]

    def place(self, name: str) -> int:
        """Of a column, by its name or its position from 1."""
        if (place := NameIndex(self.names).find(name)) is not None:
            return place
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        if self.header:
            raise ValueError(f"It has no column {name!r}, only {listing(self.header)}.")
        raise ValueError(
            f"It has no header, so give a column's position from 1 to {len(self.columns)} in place "
            f"of {name!r}. If its first row does hold names, give --header."
        )

    def numbers(self, places: Sequence[int]) -> Floats:
        """These columns, with NaN for a missing value."""
        X = np.empty((len(self), len(places)), order="F")
        for k, place in enumerate(places):
            X[:, k], wrong = parse_numbers(self.columns[place], self.decimal)
            if wrong.any():
                row = int(wrong.argmax())
                cell = self.columns[place][row].as_py()
                marked = re.fullmatch(r"[\d+-]*[.,][\d.,]+", cell)
                raise ValueError(
                    f"Data row {row + 1:,}, column {self.names[place]!r}: {cell[:60]!r} is not a "
                    + (
                        f"number with the decimal mark {self.decimal!r} (see --decimal)."
                        if marked
                        else "finite number."
                    )
                )
        return X


def read_table(text: str, dialect: Dialect, known: Collection[str]) -> Table:
    """`known` are names that the header is likely to have."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    layout = infer_layout(lines, dialect, known)
    if layout.width > MOST_COLUMNS:
        raise ValueError(f"It has {layout.width:,} columns; the limit is {MOST_COLUMNS:,}.")
    *above, body = text.split("\n", layout.skipped)
    if layout.separator == " ":
        body = re.sub(r'("[^"]*")|^ +| +$|( ) +', r"\1\2", body, flags=re.MULTILINE)
    if len(above) < layout.skipped or not body.strip():
        raise ValueError("It has no rows of data.")
    cells, notes = _without_blank_rows(_tokenise(body, layout)), []
    if len(cells) == 0:
        raise ValueError("It has no rows of data.")
    if cells[0][-1].as_py().lower().rstrip(":") in ("total", "totals", "grand total") and (
        len(cells) > 1 and pc.index(cells[0], cells[0][-1]).as_py() == len(cells) - 1
    ):
        cells = cells.slice(0, len(cells) - 1)
        notes.append("The last row holds totals, and is left out.")
    columns, header = cells.columns, layout.header
    if (
        len(columns) > 1
        and not (header and header[-1])
        and not pc.any(pc.not_equal(columns[-1], "")).as_py()
    ):
        columns, header = columns[:-1], header and header[:-1]  # a trailing separator
    rows = np.unique(np.linspace(0, len(cells) - 1, 2 + DECIMAL_SAMPLE // len(columns), dtype=int))
    sample = {cell for column in columns for cell in column.take(rows).to_pylist()}
    return Table(
        header, columns, dialect.decimal or infer_decimal(sorted(sample), layout.separator), notes
    )


def _tokenise(body: str, layout: Layout) -> pa.Table:
    ragged: list[Any] = []

    def judge(row: Any) -> str:
        if is_filler(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(layout.width)]
    try:
        cells = csv.read_csv(
            io.BytesIO(body.encode() + b"\n"),
            csv.ReadOptions(column_names=names, block_size=LONGEST_ROW, use_threads=False),
            csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(
                f"A quote is not closed, or a row is over {LONGEST_ROW:,} bytes."
            ) from error
        row = ragged[0]
        raise ValueError(
            f"Data row {row.number:,} has {row.actual_columns} cells where the others have "
            f"{row.expected_columns}: {row.text[:80]!r}"
        ) from None
    trimmed = [pc.utf8_trim(column, ' \t"\N{NO-BREAK SPACE}') for column in cells.columns]
    return pa.table(trimmed, names=names)


def _without_blank_rows(cells: pa.Table) -> pa.Table:
    blank = np.arange(len(cells))
    for column in cells.columns:
        blank = blank[pc.match_substring_regex(column.take(blank), r"^([-=_]{2,})?$").to_numpy()]
        if len(blank) == 0:
            return cells
    return cells.take(np.delete(np.arange(len(cells)), blank))
