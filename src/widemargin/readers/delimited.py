"""Read delimited text into tables, a block of lines at a time."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from widemargin.compute.threads import Team, thread_count
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.layout import (
    LONGEST_ROW,
    WHOLE_LINE,
    Layout,
    infer_decimal,
    infer_layout,
    is_filler,
)
from widemargin.readers.table import Table

DECIMAL_SAMPLE = 20_000  # cells, from all over a block


def read_delimited(blocks: Iterator[str], dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a table from each block of whole lines. The first must suffice to show the layout."""
    text = next(blocks, "")
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    layout = infer_layout(lines, dialect, expected)
    *above, body = text.split("\n", layout.skipped)
    known = Table(layout.header, [], dialect.decimal, dialect.dates)
    blocks, width = itertools.chain([body if len(above) == layout.skipped else ""], blocks), None
    del text, body
    threads = 1 if expected.chunked else thread_count(None)  # a stream must not be read ahead
    for cells in _cells_of(_whole_rows(blocks, layout.separator), layout, threads):
        if len(cells) == 0:
            continue
        unnamed = layout.width > 1 and not (layout.header and layout.header[-1])
        trailing = unnamed and pc.all(pc.equal(pc.utf8_trim_whitespace(cells[-1]), "")).as_py()
        width = width or layout.width - trailing
        table = replace(
            known, header=layout.header and layout.header[:width], columns=cells.columns[:width]
        )
        yield (table := _with_decimal(table, layout.separator))
        known = replace(known, decimal=table.decimal, first_row=known.first_row + len(table))


def _cells_of(
    blocks: Iterator[tuple[str, bool]], layout: Layout, threads: int
) -> Iterator[pa.Table]:
    """Split each block into cells, in order, but several at a time."""

    def attempt(block: tuple[str, bool]) -> pa.Table | None:
        with contextlib.suppress(ValueError):  # it is raised below, where its row is known
            return _without_blank_rows(_tokenise(*block, layout, 0))
        return None

    rows = 0
    with Team(threads) as team:
        while some := list(itertools.islice(blocks, threads)):
            for block, found in zip(some, team.map(attempt, some), strict=True):
                cells = _tokenise(*block, layout, rows) if found is None else found
                rows += len(cells)
                yield cells


def _with_decimal(table: Table, separator: str) -> Table:
    """Infer the table's decimal mark, unless that is known."""
    if table.decimal is not None:
        return table
    step, sample = 1 + len(table) * len(table.columns) // DECIMAL_SAMPLE, set()
    for column in table.columns:
        marked = column.filter(pc.match_substring_regex(column, r"^[^a-zA-Z]*\d[.,]\d"))
        sample.update(marked[:: step * len(marked) // len(table) + 1].to_pylist())
    return replace(table, decimal=infer_decimal(sorted(cell.strip() for cell in sample), separator))


def _whole_rows(blocks: Iterable[str], separator: str) -> Iterator[tuple[str, bool]]:
    """Join blocks so that none ends inside a quoted cell, and say if its quotes enclose cells.

    Where quotes do not keep to CSV's rules they are just text, as in much tab-separated data.
    """
    mark, inside = f"\\x{ord(separator):02x}", '"(?:[^"]|"")*'
    cell = f'(?: *{inside}" *| *(?:[^" {mark}\\n][^{mark}\\n]*)?)'
    before, held = f"^(?:{cell}[{mark}\\n])*", ""
    for block in blocks:
        held += block
        text = (
            pa.scalar(held, pa.large_string()) if '"' in held and separator != WHOLE_LINE else None
        )
        quoted = text is not None and pc.match_substring_regex(text, f"{before}{cell}$").as_py()
        unfinished = text is not None and not quoted and len(held) - len(block) < LONGEST_ROW
        if not (unfinished and pc.match_substring_regex(text, f"{before} *{inside}$").as_py()):
            yield held, quoted
            held = ""
    yield held, False


def _tokenise(body: str, quoted: bool, layout: Layout, first_row: int) -> pa.Table:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if is_filler(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    names, separator = [str(place) for place in range(layout.width)], layout.separator
    if separator == " ":
        body = re.sub(r'("[^"]*")|^ +| +$|( ) +', r"\1\2", body, flags=re.MULTILINE)
    elif quoted and ' "' in body:  # Arrow only sees a quote that opens its cell
        mark = re.escape(separator)
        body = re.sub(f'(?:^|(?<={mark})) *("(?:[^"]|"")*+")', r"\1", body, flags=re.MULTILINE)
    try:
        cells = csv.read_csv(
            pa.BufferReader(body.encode() + b"\n"),
            csv.ReadOptions(column_names=names, block_size=4 * LONGEST_ROW, use_threads=False),
            csv.ParseOptions(
                delimiter=separator,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"A row is over {LONGEST_ROW:,} characters long.") from error
        row = ragged[0]
        stray = " Some quote in the file is out of place." if '"' in body and not quoted else ""
        raise ValueError(
            f"Data row {first_row + row.number:,} has {row.actual_columns} cells where the others "
            f"have {row.expected_columns}: {row.text[:80]!r}.{stray}"
        ) from None
    if '"' in body and not quoted:  # whole cells may still be enclosed
        unquoted = (
            pc.replace_substring_regex(each, '^ *"([^"]*)" *$', r"\1") for each in cells.columns
        )
        return pa.table(list(unquoted), names=names)
    return cells


def _without_blank_rows(cells: pa.Table) -> pa.Table:
    blank = np.arange(len(cells))
    for column in cells.columns:
        empty = pc.match_substring_regex(column.take(blank), r"^[\s\xa0]*([-=_]{2,})?\s*$")
        if len(blank := blank[empty.to_numpy()]) == 0:
            return cells
    return cells.take(np.delete(np.arange(len(cells)), blank))
