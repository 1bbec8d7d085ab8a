"""Infer how a delimited file is laid out: its separator, its header row and its decimal mark."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.names import name_key
from widemargin.readers.numbers import MISSING

SEPARATORS = "\t;|, "  # on a tie the earlier wins: it is the less likely to be part of a value
WHOLE_LINE = "\x01"  # the separator of a file in which each line is one cell
SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 2**20
LONGEST_ROW = 2**24  # characters

_NUMBER = re.compile(r"[+\-−]?[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?")
_EITHER_MARK = re.compile(r"[+\-−]?[1-9]\d?\d?[.,]\d\d\d")
_WRITTEN_WITH = {
    mark: re.compile(rf"[+\-−]?(\d*|[1-9]\d?\d?([{other}'\s]\d\d\d)+)([{mark}]\d+([eE].*)?)?")
    for mark, other in (".,", ",.")
}


class _Row(NamedTuple):
    last_line: int  # counted from 1; a quoted cell may span several
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """A layout says where the cells of a delimited file are."""

    separator: str
    width: int
    header: list[str] | None
    skipped: int  # lines before the first row of data


def infer_layout(lines: Iterable[str], dialect: Dialect, expected: Expected) -> Layout:
    """Infer a file's layout from its first lines."""
    sample, size, known = [], 0, {name_key(name) for name in expected.names}
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    for line in itertools.islice(lines, SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > SAMPLE_CHARACTERS and len(sample) > 20:
            break
    given = {"tab": "\t", "\\t": "\t"}.get(dialect.separator or "", dialect.separator)
    if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
        raise ValueError(f"--separator takes one character or 'tab', not {given!r}.")
    splits = {separator: _split(sample, separator) for separator in given or SEPARATORS}
    separator = max(splits, key=lambda separator: _score(splits[separator], separator))
    rows = splits[separator]
    if not rows:
        raise ValueError("It has no rows.")
    width = _usual_width(rows)
    if expected.lone_text and given is None:
        named = known & {name_key(cell) for row in rows[:20] for cell in row.cells}
        alike = separator != " " and all(len(cells) == 2 for _, cells in rows)
        if not (named or alike or (separator == "\t" and width > 1) or dialect.header):
            return Layout(WHOLE_LINE, 1, None, 0)
    first = _first_row([cells for _, cells in rows], width, known)
    (end, top), below = rows[first], [cells for _, cells in rows[first + 1 :]]
    if not (_is_header(top, below, known) if dialect.header is None else dialect.header):
        return Layout(separator, width, None, rows[first - 1].last_line if first else 0)
    if len(top) == width - 1 and any(cells[-1] for cells in below):
        top = ["", *top]  # R leaves out the name of its column of row names
    if any(top[width:]) or (len(top) < width and any(any(cells[len(top) :]) for cells in below)):
        raise ValueError(
            f"Its header has {len(top)} names, but its rows have {width} cells. "
            f"If {separator!r} is not what separates them, give --separator."
        )
    return Layout(separator, width, (top + [""] * width)[:width], end)


def infer_decimal(cells: Iterable[str], separator: str) -> str | None:
    """Infer the decimal mark of these cells, if any has one. `1,234` alone could have either."""
    votes, doubtful = Counter[str](), ""
    for cell in cells:
        cell = cell.strip(" $€£¥%")
        if _EITHER_MARK.fullmatch(cell):
            doubtful = max(doubtful, cell, key=lambda cell: ("," in cell, bool(cell)))
        elif "." in cell or "," in cell:
            votes.update(mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(cell))
    if votes:
        return max(".,", key=votes.__getitem__)
    if doubtful and (separator == ";" or (separator != "," and "," in doubtful)):
        raise ValueError(
            f"{doubtful!r} could have a decimal mark or a thousands separator. "
            "Name the decimal mark with --decimal."
        )
    return "." if doubtful else None


def is_filler(line: str) -> bool:
    """Say whether a line of the wrong width is blank, a rule or a comment."""
    return line.startswith("#") or not line.strip(SEPARATORS + '"-=_\N{NO-BREAK SPACE}')


def _split(lines: Sequence[str], separator: str) -> list[_Row]:
    """Split lines into rows of cells, leaving out blank rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            if "".join(cells).strip("-=_ \t"):
                rows.append(_Row(reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:  # one endless cell: this is not the separator
        return []
    return rows


def _usual_width(rows: Sequence[_Row]) -> int:
    counts = Counter(len(row.cells) for row in reversed(rows))  # on a tie, trust the later rows
    return max(counts, key=counts.__getitem__)


def _score(rows: Sequence[_Row], separator: str) -> float:
    """Score a separator by about the share of rows that it splits alike."""
    if not rows:
        return -1.0
    width = _usual_width(rows)
    if width == 1:
        return 0.01 if separator == "," else 0.0
    share = sum(len(cells) == width for _, cells in rows) / len(rows)
    return share if share > 0.5 and separator != " " else share / 2


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_number(cell) and cell.lower() not in MISSING


def _named(cells: list[str], known: set[str]) -> int:
    return len(known.intersection(name_key(cell) for cell in cells if _is_word(cell)))


def _first_row(rows: Sequence[list[str]], width: int, known: set[str]) -> int:
    """Find the header or, without one, the first row of data, below any titles and notes."""
    above = list(itertools.takewhile(lambda row: sum(map(_is_number, row)) <= len(row) / 2, rows))
    named = [(_named(cells, known), sum(map(bool, cells))) for cells in above[:20]]
    if named and max(named)[0]:
        return named.index(max(named))
    for place, cells in enumerate(rows):
        filled = sum(map(bool, cells))
        if place == len(above) or (abs(len(cells) - width) <= 1 and filled > width / 2):
            return place
    return 0


def _is_header(top: list[str], below: Sequence[list[str]], known: set[str]) -> bool:
    if _named(top, known):
        return True
    numbers = [cell for cell in top if _is_number(cell)]
    counting = [str(k) for k in range(len(numbers) + 1)]
    if len(numbers) > 2 and numbers in (counting[:-1], counting[1:]):
        return True  # pandas names its columns 0, 1, 2, ...
    columns = list(zip(top, *(cells for cells in below if len(cells) >= len(top)), strict=False))
    for name, *cells in columns:
        if _is_word(name) and sum(map(_is_number, cells)) > sum(map(_is_word, cells)):
            return True
    return not numbers and not any(name in cells for name, *cells in columns)
