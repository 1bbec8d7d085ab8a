"""Parse cells as dates."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from widemargin.compute.arrays import Floats
from widemargin.readers.dialect import DateOrder
from widemargin.readers.numbers import MISSING
from widemargin.readers.table import Table

_CLOCK = r"(?:(?:T|,? +)\d\d?:\d\d[\d:.]* ?(?:[AP]M)? ?(?:Z|UTC|GMT|[+-]\d\d:?\d?\d?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"(?:\d\d){1,2}"
_EITHER = re.compile(rf"(\d\d?)([./-]) ?(\d\d?)\2 ?({_YEAR})({_CLOCK})", re.I | re.A)
_PLAIN = re.compile(
    rf"(?:\d{{4}}([./-])\d\d?\1\d\d?|\d{{4}}-\d\d|(?:[a-z]{{3,9}},? )?"
    rf"(?:{_DAY}[ /-]?{_MONTH},?[ /-]?{_YEAR}|{_MONTH}[ -]{_DAY},?[ -]{_YEAR})){_CLOCK}",
    re.I | re.A,
)


def looks_like_date(cell: str) -> bool:
    """Say whether a cell is a date in any of the usual spellings that name a year."""
    return len(cell) < 64 and bool(_PLAIN.fullmatch(cell) or _EITHER.fullmatch(cell))


def date_order(table: Table, place: int, fallback: DateOrder | None = None) -> DateOrder | None:
    """Infer the order of a column's dates like 01/02/2030, or return None if none needs one."""
    found = [match for cell in table.distinct(place)[0] if (match := _EITHER.fullmatch(cell))]
    if not (found := [match for match in found if int(match[1]) != int(match[3])]):
        return None
    day_first, month_first = (sum(int(match[k]) > 12 for match in found) for k in (1, 3))
    if table.dates is None and (day_first or month_first or found[0][2] == "."):
        return "dmy" if day_first >= month_first else "mdy"
    if table.dates is None and fallback is None:
        raise ValueError(
            f"Column {table.names[place]!r}: {found[0][0]!r} could have the day or the month "
            "first. Give --dates dmy or --dates mdy."
        )
    return table.dates or fallback


def date_days(table: Table, place: int, fallback: DateOrder | None) -> Floats:
    """Return a column's dates as days since 1970 in UTC, with NaN for a missing date."""
    cells, codes = table.distinct(place)
    dates = _parse(cells, date_order(table, place, fallback))
    wrong = dates.isna() & np.array([cell.lower() not in MISSING for cell in cells])
    if wrong.any():
        table.refuse(int(wrong[codes].argmax()), place, "date like the others (see --dates)")
    seconds = (dates.as_unit("s") - pd.Timestamp(0, unit="s", tz="UTC")).total_seconds()
    days: Floats = seconds.to_numpy() / 86400
    return days[codes]


def _parse(cells: Sequence[str], order: DateOrder | None) -> pd.DatetimeIndex:
    def unambiguous(cell: str) -> str | None:
        if match := _EITHER.fullmatch(cell):
            day, month = map(int, (match[3], match[1]) if order == "mdy" else (match[1], match[3]))
            year = int(match[4])
            if len(match[4]) == 2:
                year += 1900 if year >= 69 else 2000
            return f"{year:04}-{month:02}-{day:02}{match[5]}" if month <= 12 else None
        return cell if looks_like_date(cell) or re.fullmatch(r"[12]\d{7}", cell) else None

    return pd.to_datetime(list(map(unambiguous, cells)), "coerce", format="mixed", utc=True)
