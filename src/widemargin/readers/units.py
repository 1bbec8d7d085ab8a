"""Read columns of measurements that carry their unit in every cell, such as `3750 g`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.readers.numbers import MISSING
from widemargin.readers.table import Table

_UNIT = r"(?![eE][+-]?\d)(?:[^\W\d_]|[°\"'‰])[^\s,\\]{0,11}"  # which is no exponent
_MEASUREMENT = re.compile(rf"[+\-−]?[\d.,'\s]*\d\s?({_UNIT})")
_FIRST_CELLS = 1000  # among which a column must have a value, to be tried for a unit


def find_units(table: Table, places: Iterable[int]) -> dict[int, str]:
    """Return the unit of each of these columns in which every value is a number and that unit."""
    units = {}
    for place in places:
        if unit := _first_unit(table.columns[place]):
            bare = without_units(Table(None, [table.text(place)], table.decimal), {0: unit})
            changed = pc.not_equal(bare.columns[0], table.text(place)).to_numpy()
            values, wrong = bare.parse(0)
            if not wrong.any() and (changed | np.isnan(values)).all():
                units[place] = unit
    return units


def without_units(table: Table, units: Mapping[int, str]) -> Table:
    """Remove these columns' units. A cell with another unit is then still not a number."""
    if not units:
        return table
    columns = list(table.columns)
    for place, unit in units.items():
        ending = rf"(\d)[\s\pZ]?\Q{unit}\E$"
        columns[place] = pc.replace_substring_regex(table.text(place), ending, r"\1")
    fields: dict[str, Any] = vars(table) | {"columns": columns}
    return Table(**fields)  # not `replace`: a subclass may hold its columns otherwise


def _first_unit(cells: pa.ChunkedArray) -> str | None:
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    for cell in cells[:_FIRST_CELLS]:
        if (text := (cell.as_py() or "").strip()).lower() not in MISSING:
            match = _MEASUREMENT.fullmatch(text)
            return match[1] if match else None
    return None
