"""Find wild values, such as 9999 for "unknown", which would ruin the scaling of their column.

A value is wild if an empty gap several times as wide as the range of the other values parts it
from them. A long tail has no such gap, and is left alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.compute.arrays import Floats, Matrix

MOST_WILD = 0.05  # of a column's values at either end; more are a population of their own
GAP = 3.0  # times the range of the other values
MARGIN = 0.5  # of that range: wild values are clipped this far outside it, so they stay distinct
SCREENED_ROWS = 2000  # whose quantiles pick the columns that are worth sorting
MOST_NAMED = 5


@dataclass(frozen=True)
class WildColumn:
    """A column's wild values, and the limits to which the column is clipped."""

    place: int
    values: Floats
    low: float  # infinite at an end without wild values
    high: float


@np.errstate(over="ignore", invalid="ignore")  # numbers that large are refused when scaled
def find_wild_columns(X: Matrix, copies: Floats | None = None) -> list[WildColumn]:
    """Return the columns of a dense matrix that have wild values, counting rows by `copies`."""
    if not isinstance(X, np.ndarray) or X.size == 0:
        return []
    sample = np.sort(X[:: 1 + len(X) // SCREENED_ROWS], axis=0).astype(np.float64)
    last = np.maximum(np.count_nonzero(~np.isnan(sample), axis=0) - 1, 0)
    columns, tail = np.arange(X.shape[1]), np.ceil(1.5 * MOST_WILD * last).astype(np.intp)
    low, high = sample[tail, columns], sample[last - tail, columns]
    beyond = np.fmax(np.fmax.reduce(X) - high, low - np.fmin.reduce(X))
    suspects = np.flatnonzero((high > low) & (beyond > GAP * (high - low)))
    copies = np.ones(len(X)) if copies is None else copies
    found = (_wild_column(place, X[:, place], copies) for place in suspects.tolist())
    return [column for column in found if len(column.values)]


def describe_wild_values(X: Matrix, names: Sequence[str]) -> Iterator[str]:
    """Yield a note on the columns that have wild values, if there are any."""
    columns = find_wild_columns(X)
    parts = [
        f"{len(each.values):,} in {names[each.place]!r}, such as {max(each.values, key=abs):g}"
        for each in columns[:MOST_NAMED]
    ]
    if len(columns) > MOST_NAMED:
        parts.append(f"and some in {len(columns) - MOST_NAMED:,} more columns")
    if parts:
        yield (
            f"Some values lie far outside the rest of their column: {'; '.join(parts)}. "
            "They do not set its scale. If they mean 'unknown', leave those cells empty."
        )


def _wild_column(place: int, column: Floats, copies: Floats) -> WildColumn:
    order = column.argsort()[: np.count_nonzero(~np.isnan(column))]
    values, copies = column[order].astype(np.float64), copies[order]
    # A column that is mostly one value, such as 0, has only its other values to go by.
    median = values[copies.cumsum().searchsorted(copies.sum() / 2, "right")]
    most = MOST_WILD * (1 + copies[values != median].sum())
    lowest, highest = (each.cumsum().searchsorted(most, "right") for each in (copies, copies[::-1]))
    above = _count_wild(values[len(values) - highest - 1 :], values[lowest])
    below = _count_wild(-values[lowest::-1], -values[-1 - highest])
    tame = values[below : len(values) - above]
    margin = MARGIN * (tame[-1] - tame[0])
    return WildColumn(
        place,
        np.concatenate([values[:below], values[len(values) - above :]]),
        low=tame[0] - margin if below else -np.inf,
        high=tame[-1] + margin if above else np.inf,
    )


def _count_wild(tail: Floats, start: float) -> int:
    """Count the values above the first wide gap in an ascending tail of a range from `start`."""
    ranges = tail[:-1] - start
    wide = (np.diff(tail) > GAP * ranges) & (ranges > 0)
    return len(wide) - int(wide.argmax()) if wide.any() else 0
