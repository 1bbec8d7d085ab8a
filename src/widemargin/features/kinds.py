"""Infer what a table's column holds."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from widemargin.compute.arrays import Floats
from widemargin.features.text import UNSPACED
from widemargin.readers.dates import looks_like_date
from widemargin.readers.names import fold, name_key
from widemargin.readers.numbers import MISSING
from widemargin.readers.table import Table

NUMBER, CATEGORY, DATE, TEXT = "number", "category", "date", "text"
IDENTIFIER, EMPTY = "identifier", "empty"  # which are left out

FEW_VALUES = 20  # a column with no more is a category, if it is not all numbers or dates
MOSTLY = 0.9
SAMPLE_ROWS = 2000
_ANSWERS = ("yes", "no", "true", "false")
_ROW_NAME = re.compile(r"|id|rowid|uuid|unnamed:0")
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
_DECORATED = re.compile(r"[^\w\s]{0,3} ?\d[\d.,' ]*[^\d\s]{0,12}")  # such as `<5` or `3 kg`
_TOKEN = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")


def infer_kind(table: Table, place: int) -> tuple[str, Floats | None]:
    """Return the column's kind and, if that is `NUMBER`, its values."""
    name, (values, wrong) = table.names[place], table.parse(place)
    filled = np.count_nonzero(~np.isnan(values) | wrong)
    if filled == 0:
        return EMPTY, None
    if _ROW_NAME.fullmatch(name_key(name)):
        return IDENTIFIER, None
    if name in table.kinds and not _KEY_NAME.search(name):
        return table.kinds[name], None
    if not wrong.any() and not _KEY_NAME.search(name):
        if _answers_yes_or_no(table.columns[place], values):
            return CATEGORY, None
        if len(table.columns) > 2 and _counts_rows(values):
            return IDENTIFIER, None
        return NUMBER, values
    cells = [cell for cell in table.distinct(place)[0] if cell.lower() not in MISSING]
    sample, unique = cells[:: 1 + len(cells) // 2000], len(cells) > MOSTLY * filled
    if _KEY_NAME.search(name):
        return (IDENTIFIER if unique else CATEGORY), None
    if sum(map(looks_like_date, sample)) >= MOSTLY * len(sample) > 0:
        return DATE, None
    numbers = np.unique(values[~np.isnan(values)])
    measured = len(numbers) > FEW_VALUES or (numbers != numbers.round()).any()
    if np.isinf(values).any() or (measured and wrong.sum() <= max((1 - MOSTLY) * filled, 1)):
        try:  # a slip among numbers must not turn them all into categories
            table.numbers([place])
        except ValueError as error:
            raise ValueError(
                f"{error} Mend it, or give the column to --category or --drop."
            ) from None
    words = np.mean([len(_TOKEN.findall(cell)) for cell in sample])
    if words >= 2.5 and (len(cells) > filled / 2 or (len(cells) > FEW_VALUES and words >= 6)):
        return TEXT, None
    return (IDENTIFIER if unique and len(cells) > FEW_VALUES else CATEGORY), None


def note_on_numbers(table: Table, place: int, kind: str) -> str | None:
    """Point out a column that looks like numbers, but that was inferred to be another kind."""
    name = table.names[place]
    if kind not in (CATEGORY, IDENTIFIER, TEXT) or name in table.kinds or is_key_name(name):
        return None
    top = replace(table, header=[name], columns=[table.columns[place][:SAMPLE_ROWS]])
    (values, wrong), (cells, codes) = top.parse(0), top.distinct(0)
    digits = np.array([_DECORATED.fullmatch(cell) is not None for cell in cells])[codes]
    # Among few values, `1st` and `2nd` are levels. Among many, `3 kg` and `90 g` are amounts.
    numbers = digits if len(cells) > FEW_VALUES else digits & ~wrong
    if numbers.sum() <= np.count_nonzero(~np.isnan(values) | wrong) / 2:
        return None
    if not (wrong := table.parse(place)[1]).any():
        return None
    row = int(wrong.argmax())
    taken = {CATEGORY: "taken as a category", IDENTIFIER: "left out", TEXT: "taken as text"}[kind]
    return (
        f"Column {name!r} is mostly numbers, but data row {row + 1:,} has "
        f"{table.text(place)[row].as_py()[:40]!r}, so it is {taken}. Mend such cells, or name "
        "its kind with --category or --drop."
    )


def is_key_name(name: str) -> bool:
    """Say whether a column is named like `id` or `customer_id`."""
    return bool(_ROW_NAME.fullmatch(name_key(name)) or _KEY_NAME.search(name))


def _answers_yes_or_no(cells: pa.ChunkedArray, values: Floats) -> bool:
    """Say whether 0s and 1s were written as words, so that a later row may hold a third word."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return False
    if not ((values == 0) | (values == 1) | np.isnan(values)).all():
        return False
    return any(fold(str(cell)) in _ANSWERS for cell in cells.unique().to_pylist())


def _counts_rows(values: Floats) -> bool:
    """Say whether these are row numbers, which give away the label that a file is sorted by."""
    spanned = (
        len(values) >= FEW_VALUES and float(values.max()) - float(values.min()) == len(values) - 1
    )
    return bool(spanned and (np.diff(np.sort(values)) == 1).all())
