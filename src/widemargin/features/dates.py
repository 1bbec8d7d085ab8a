"""Turn dates into numbers: the time itself, and its place in the year, the week and the day."""

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.readers.dates import date_days
from widemargin.readers.dialect import DateOrder
from widemargin.readers.table import Table

PARTS = ("time", "month sin", "month cos", "weekday sin", "weekday cos", "hour sin", "hour cos")


def date_features(table: Table, place: int, fallback: DateOrder | None) -> Floats:
    """Return a column for each of `PARTS`, with NaN for a missing date."""
    days, codes = np.unique(date_days(table, place, fallback), return_inverse=True)
    whole = np.floor(days)
    months = np.nan_to_num(whole).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    weekdays = whole + 3  # day 0 was a Thursday
    turns = 2 * np.pi * np.array([months % 12 / 12, weekdays % 7 / 7, days % 1])
    turns[:, np.isnan(days)] = np.nan
    waves = np.stack([np.sin(turns), np.cos(turns)], axis=1).reshape(6, -1).round(12)
    return np.column_stack([days, *waves])[codes]
