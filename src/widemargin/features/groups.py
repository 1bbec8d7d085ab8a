"""Find the column that says whose rows are whose, such as a customer's or a patient's."""

import re
from collections.abc import Mapping

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.features.kinds import CATEGORY, DATE, FEW_VALUES, TEXT, is_key_name
from widemargin.features.likeness import MOST_COLUMNS, likeness, neighbours_within
from widemargin.readers.names import fold, name_key
from widemargin.readers.numbers import MISSING
from widemargin.readers.table import Table

FEWEST_INDIVIDUALS = 10  # with fewer, a column such as `user` is more likely a category
REPEATING = 0.05  # of the rows must repeat an earlier value
ALIKE = 0.5  # the mean correlation of the numbers within a level that marks it as an individual
_INDIVIDUAL = re.compile(
    r"(account|client|customer|cust|device|employee|household|member|participant|patient|person"
    r"|player|session|speaker|student|subject|user|writer)(id|no|nr|nbr|num|number|key|code|name|#)?"
)


def group_codes(table: Table, place: int) -> Indices:
    """Number a column's values in order of appearance. Each missing one gets its own number."""
    cells, codes = table.distinct(place)
    numbers: dict[str, int] = {}
    merged = np.array([numbers.setdefault(fold(cell), len(numbers)) for cell in cells])[codes]
    missing = np.array([fold(cell) in MISSING for cell in cells])[codes]
    return np.where(missing, len(numbers) + np.arange(len(codes)), merged)


def find_group(
    table: Table, kinds: Mapping[int, str], values: Mapping[int, Floats | None]
) -> int | None:
    """Return the place of a repeating identifier among these columns; of several, the coarsest.

    It is known by its name or, failing that, by many levels whose rows resemble each other.
    """
    numbers = {place: column for place, column in values.items() if column is not None}
    found = []
    for place, kind in kinds.items():
        name = table.names[place]
        individual = bool(_INDIVIDUAL.fullmatch(name_key(name)))
        named = individual or is_key_name(name)
        if kind in (DATE, TEXT) or not (named or kind == CATEGORY):
            continue
        if place in numbers and np.nansum(numbers[place] % 1):
            continue
        levels = set(map(fold, table.distinct(place)[0])).difference(MISSING)
        if len(levels) < (FEWEST_INDIVIDUALS if individual else FEW_VALUES):
            continue
        codes = group_codes(table, place)
        count = np.count_nonzero(np.bincount(codes))
        repeats = 1 - count / len(codes)
        others = [column for other, column in numbers.items() if other != place]
        if repeats >= REPEATING if named else repeats >= 0.5 and _alike_within(codes, others):
            found.append((not individual, count, place))
    return min(found)[-1] if found else None


def _alike_within(codes: Indices, columns: list[Floats]) -> bool:
    if len(columns) < 2:  # one number that follows a category is only a property of its levels
        return False
    first, second = (
        np.column_stack([column[rows] for column in columns[:MOST_COLUMNS]])
        for rows in neighbours_within(codes)
    )
    return bool(likeness(first, second).mean() > ALIKE)
