"""Read delimited text into tables, a block of lines at a time."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from widemargin.compute.memory import address_space_limit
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
from widemargin.readers.numbers import SPREADSHEET_ERRORS
from widemargin.readers.table import Table
from widemargin.readers.tidying import without_blank_rows, without_repeated_headers

DECIMAL_SAMPLE = 20_000  # cells, from all over a block
# Each column of each block has a fixed cost, so a wide file is read in longer blocks.
WIDE, COLUMN_CHARACTERS, LONGEST_BLOCK = 1000, 2000, 2**25

_MAYBE_MARKED = r"^ *(?:[A-Z]{3} |R\$)?[^a-zA-Z]*\d[.,]\d"
_ERROR = re.compile("|".join(re.escape(each.upper()) for each in SPREADSHEET_ERRORS))
_ERRORS_NOTE = "A spreadsheet's error cells, such as #DIV/0!, are taken as missing values."


class _Block(NamedTuple):
    text: str  # of whole rows
    quoted: bool  # whether its quotes enclose cells, by CSV's rules


class _Ragged(NamedTuple):
    number: int  # of the row in its block, from 1
    width: int
    text: str


def read_delimited(blocks: Iterator[str], dialect: Dialect, expected: Expected) -> Iterator[Table]:
    """Read a table from each block of whole lines. The first must suffice to show the layout."""
    text = next(blocks, "")
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    layout = infer_layout(lines, dialect, expected)
    *above, body = text.split("\n", layout.skipped)
    notes = ["The row below the header holds units, and is left out."] if layout.has_units else []
    known = Table(layout.header, [], dialect.decimal, dialect.dates, notes=notes)
    blocks, width = itertools.chain([body if len(above) == layout.skipped else ""], blocks), None
    del text, body
    threads = 1 if expected.chunked else thread_count(None)  # a stream must not be read ahead
    for cells, (text, quoted) in _cells_of(_whole_rows(blocks, layout), layout, threads):
        if len(cells) == 0:
            continue
        unnamed = layout.width > 1 and not (layout.header and layout.header[-1])
        trailing = unnamed and pc.all(pc.equal(pc.utf8_trim_whitespace(cells[-1]), "")).as_py()
        width = width or layout.width - trailing
        header = layout.header and layout.header[:width]
        table = replace(known, header=header, columns=cells.columns[:width])
        if "#" in text and _ERROR.search(text):
            table = replace(table, notes=[*table.notes, _ERRORS_NOTE])
        table = without_repeated_headers(table)
        if "." in text or ("," in text and (quoted or layout.separator != ",")):
            table = _with_decimal(table, layout.separator)
        yield table
        first_row = known.first_row + len(table)
        known = replace(known, decimal=table.decimal, first_row=first_row, notes=[])


def _cells_of(
    blocks: Iterator[_Block], layout: Layout, threads: int
) -> Iterator[tuple[pa.Table, _Block]]:
    """Split each block into cells, in order."""

    def attempt(block: _Block) -> pa.Table | None:
        with contextlib.suppress(ValueError):  # it is raised below, where its row is known
            lone = layout.width == 1 and layout.header is not None
            return without_blank_rows(_tokenise(block, layout, 0), keep_empty=lone)
        return None

    rows = 0
    with Team(threads) as team:
        while some := list(itertools.islice(blocks, threads)):
            for block, found in zip(some, team.map(attempt, some), strict=True):
                cells = _tokenise(block, layout, rows) if found is None else found
                rows += len(cells)
                yield cells, block


def _with_decimal(table: Table, separator: str) -> Table:
    """Infer the table's decimal mark, unless that is known."""
    if table.decimal is not None:
        return table
    step = 1 + len(table) * len(table.columns) // DECIMAL_SAMPLE
    cells = pa.chunked_array([chunk for column in table.columns for chunk in column.chunks])
    # Short columns are searched as one, because a call costs more than their cells.
    columns = table.columns if len(table) > len(table.columns) else [cells.combine_chunks()]
    sample = set()
    for column in columns:
        marked = column.filter(pc.match_substring_regex(column, _MAYBE_MARKED))
        sample.update(marked[:: step * len(marked) // (len(column) or 1) + 1].to_pylist())
    return replace(table, decimal=infer_decimal(sample, separator))


def _whole_rows(blocks: Iterable[str], layout: Layout) -> Iterator[_Block]:
    """Join blocks so that none ends inside a quoted cell, or has very few rows for its width.

    Where quotes do not keep to CSV's rules they are just text, as in much tab-separated data.
    """
    mark, inside = f"\\x{ord(layout.separator):02x}", '"(?:[^"]|"")*'
    cell = f'(?: *{inside}" *| *(?:[^" {mark}\\n][^{mark}\\n]*)?)'
    before, held = f"^(?:{cell}[{mark}\\n])*", ""
    may_quote = layout.separator != WHOLE_LINE or layout.header is not None
    shortest = min(COLUMN_CHARACTERS * layout.width, LONGEST_BLOCK) if layout.width > WIDE else 0
    for block in itertools.chain(blocks, [None]):
        held += block or ""
        if block is not None and len(held) < shortest:
            continue
        text = pa.scalar(held, pa.large_string()) if may_quote and '"' in held else None
        quoted = text is not None and pc.match_substring_regex(text, f"{before}{cell}$").as_py()
        may_go_on = block is not None and len(held) - len(block) < shortest + LONGEST_ROW
        unfinished = text is not None and not quoted and may_go_on
        if not (unfinished and pc.match_substring_regex(text, f"{before} *{inside}$").as_py()):
            yield _Block(held, quoted)
            held = ""


def _tokenise(block: _Block, layout: Layout, first_row: int) -> pa.Table:
    """Split a block into columns of text, or refuse its first row of another width."""
    body, quoted = block
    if layout.separator == " ":
        body = re.sub(r'("[^"]*")|^ +| +$|( ) +', r"\1\2", body, flags=re.MULTILINE)
    elif quoted and ' "' in body:  # a quote only counts where it opens its cell
        mark = re.escape(layout.separator)
        body = re.sub(f'(?:^|(?<={mark})) *("(?:[^"]|"")*+")', r"\1", body, flags=re.MULTILINE)
    stray = '"' in body and not quoted
    # Arrow is the quicker, but it reserves the size of the whole block for each column.
    wide = layout.width > WIDE or layout.width * len(body) > address_space_limit() / 32
    found = (_split_wide if wide else _split_with_arrow)(_Block(body, quoted), layout)
    if isinstance(found, _Ragged):
        hint = " Some quote in the file is out of place." if stray else ""
        raise ValueError(
            f"Data row {first_row + found.number:,} has {found.width} cells where the others "
            f"have {layout.width}: {found.text[:80]!r}.{hint}"
        )
    if stray:  # whole cells may still be enclosed
        bare = [
            pc.replace_substring_regex(each, '^ *"([^"]*)" *$', r"\1") for each in found.columns
        ]
        return pa.table(bare, names=found.column_names)
    return found


def _split_with_arrow(block: _Block, layout: Layout) -> pa.Table | _Ragged:
    names, ragged = list(map(str, range(layout.width))), []

    def on_ragged(row: Any) -> str:
        if is_filler(row.text):
            return "skip"
        ragged.append(_Ragged(row.number, row.actual_columns, row.text))
        return "error"

    try:
        return arrow_csv.read_csv(
            pa.BufferReader(block.text.encode() + b"\n"),
            arrow_csv.ReadOptions(
                column_names=names, block_size=4 * LONGEST_ROW, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                quote_char=block.quoted and '"',
                newlines_in_values=block.quoted,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ValueError(f"A row is over {LONGEST_ROW:,} characters long.") from error
        return ragged[0]


def _split_wide(block: _Block, layout: Layout) -> pa.Table | _Ragged:
    """Split a block into one array of all its cells, of which each column is a slice."""
    lines = (match[0] for match in re.finditer(".*\n?", block.text))
    quoting: Any = csv.QUOTE_MINIMAL if block.quoted else csv.QUOTE_NONE
    rows = []
    for cells in csv.reader(lines, delimiter=layout.separator, quoting=quoting):
        if len(cells) == layout.width:
            rows.append(pa.array(cells, pa.string()))
        elif not is_filler(text := layout.separator.join(cells)):
            return _Ragged(len(rows) + 1, len(cells), text)
    by_column = np.arange(len(rows) * layout.width).reshape(len(rows), layout.width).T.ravel()
    cells = pa.chunked_array(rows, pa.string()).combine_chunks().take(by_column)
    columns = [cells.slice(place * len(rows), len(rows)) for place in range(layout.width)]
    return pa.table(columns, names=list(map(str, range(layout.width))))
