"""Infer how a delimited file is laid out: its separator, its header row and its decimal mark."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from widemargin.readers.dialect import DecimalMark, Dialect, Expected
from widemargin.readers.names import name_key
from widemargin.readers.numbers import MISSING
from widemargin.readers.table import check_width

SEPARATORS = "\t;|, "  # on a tie the earlier wins: it is the less likely to be part of a value
WHOLE_LINE = "\x01"  # the separator of a file in which each line is one cell
SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 2**20
TOP_ROWS = 20  # among which a header is looked for
TITLE_ROWS = 5  # or, in a file of one column, where it could be mistaken for a row
LONGEST_ROW = 2**24  # characters

# This is a number with a point or a comma in it, perhaps between a currency and a unit.
_MARKED = re.compile(
    r"^(?:[^a-zA-Z\d]*|\s*[A-Z]{3} |\s*R\$ ?)"
    r"(\d[\d'\s]*[.,][\d.,'\s]*\d)\s?\S{0,12}\s*$"
)
_NUMBER = re.compile(r"[+\-−]?[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?")
_EITHER_MARK = re.compile(r"[1-9]\d?\d?[.,]\d\d\d")
_WRITTEN_WITH = {
    mark: re.compile(rf"(\d*|[1-9]\d?\d?([{other}'\s]\d\d\d)+)([{mark}]\d+)?")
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
    has_units: bool = False  # whether the last of those lines gives the columns' units


def infer_layout(lines: Iterable[str], dialect: Dialect, expected: Expected) -> Layout:
    """Infer a file's layout from its first lines."""
    sample, size, known = [], 0, {name_key(name) for name in expected.names}
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    for line in itertools.islice(lines, SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > SAMPLE_CHARACTERS and len(sample) > TOP_ROWS:
            break
    given = {"tab": "\t", "\\t": "\t"}.get(dialect.separator or "", dialect.separator)
    if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
        raise ValueError(f"--separator takes one character or 'tab', not {given!r}.")
    splits = {separator: _split(sample, separator) for separator in given or SEPARATORS}
    if given is None and (alone := _lone_column(splits, known, dialect, expected)):
        return alone
    separator = max(splits, key=lambda separator: _score(splits[separator], separator))
    if not (rows := splits[separator]):
        raise ValueError("It has no rows.")
    width = _usual_width(rows)
    check_width(width - 1 if rows[-1].cells[-1] == "" else width)  # less a trailing separator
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
    header = (top + [""] * width)[:width]
    if below and _is_units(below[0], below[1:]):
        return Layout(separator, width, header, rows[first + 1].last_line, has_units=True)
    return Layout(separator, width, header, end)


def infer_decimal(cells: Iterable[str], separator: str) -> DecimalMark | None:
    """Infer the decimal mark of these cells, if any has one. `1,234` alone could have either."""
    votes, doubtful = Counter[str](), ""
    for cell in (match[1] for cell in cells if (match := _MARKED.match(cell))):
        if _EITHER_MARK.fullmatch(cell):
            doubtful = max(doubtful, cell, key=lambda cell: ("," in cell, bool(cell)))
        else:
            votes.update(mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(cell))
    if votes:
        return "," if votes[","] > votes["."] else "."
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


def _lone_column(
    splits: dict[str, list[_Row]], known: set[str], dialect: Dialect, expected: Expected
) -> Layout | None:
    """Return the layout of a file whose lines are one cell each, or None if they are not."""
    tops = [rows[:TOP_ROWS] for mark, rows in splits.items() if mark != " " and rows]
    if not tops or any(
        len(row.cells) > 1 and _named(row.cells, known) for row in itertools.chain(*tops)
    ):
        return None
    for place, row in enumerate([] if dialect.header is False else splits[","][:TITLE_ROWS]):
        unsplit = place == 0 and all(len(top[0].cells) == 1 for top in tops)
        if _named(row.cells, known) or (unsplit and dialect.header and expected.lone_text):
            return Layout(WHOLE_LINE, 1, row.cells, row.last_line)
    if not expected.lone_text or dialect.header:
        return None
    labelled = (all(len(row.cells) == 2 for row in splits[mark]) for mark in ";|," if splits[mark])
    if any(labelled) or (splits["\t"] and _usual_width(splits["\t"]) > 1):
        return None
    return Layout(WHOLE_LINE, 1, None, 0)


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
    return len(known.intersection(map(name_key, filter(_is_word, cells)))) if known else 0


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(map(_is_number, cells)) > sum(map(_is_word, cells))


def _is_units(row: list[str], below: Sequence[list[str]]) -> bool:
    """Say whether a row has only words that no other has, mostly above columns of numbers."""
    if any(re.fullmatch(r"\W*\d[\d.,]*\W*", cell) or _is_number(cell) for cell in row):
        return False
    columns = zip(row, *(cells for cells in below if len(cells) >= len(row)), strict=False)
    words = [(word, cells) for word, *cells in columns if _is_word(word)]
    if any(word in cells for word, cells in words):
        return False
    return sum(_mostly_numbers(cells) for _, cells in words) > len(words) / 2


def _first_row(rows: Sequence[list[str]], width: int, known: set[str]) -> int:
    """Find the header or, without one, the first row of data, below any titles and notes."""
    above = list(itertools.takewhile(lambda row: sum(map(_is_number, row)) <= len(row) / 2, rows))
    named = [(_named(cells, known), sum(map(bool, cells))) for cells in above[:TOP_ROWS]]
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
    if any(_is_word(name) and _mostly_numbers(cells) for name, *cells in columns):
        return True
    return not numbers and not any(name in cells for name, *cells in columns)
