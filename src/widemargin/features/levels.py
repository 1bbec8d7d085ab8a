"""Read a category's cells as levels, whatever their case and spacing."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.readers.labels import label_key
from widemargin.readers.names import fold
from widemargin.readers.numbers import MISSING, SPREADSHEET_ERRORS

MOST_WRITTEN, SPELT_ROWS = 200, 5000  # levels whose spelling is kept, and the rows that give it
YES, NO = ("yes", "true", "1"), ("no", "false", "0")
# These stand for a missing value, unless training met them as levels.
AMBIGUOUS = ("none", "--", "–", "—")
USUAL_ALIASES: Mapping[str, str] = {
    key: "" for key in (*AMBIGUOUS, *SPREADSHEET_ERRORS) if key != "#n/a"
}


@lru_cache(2**14)
def level_key(cell: str) -> str:
    """Return a key that all spellings of a level share. It is empty for a missing value."""
    folded = fold(cell)
    return "" if folded in MISSING and folded not in USUAL_ALIASES else label_key(cell)


def as_written(keys: Sequence[str], cells: Sequence[str], codes: Indices) -> list[str]:
    """Spell the first levels as a column most often does, given its `Table.distinct`."""
    spellings = {level_key(cells[k]): cells[k] for k in np.bincount(codes).argsort(kind="stable")}
    return [spellings.get(key, key) for key in keys[:MOST_WRITTEN]]


def level_aliases(keys: Collection[str]) -> dict[str, str]:
    """Return the keys that stand for another level, given the keys of a training column.

    In a column of yes and no, `true` and `1` are yes, however the training file wrote it.
    """
    aliases = {key: "" for key in USUAL_ALIASES if not (key in AMBIGUOUS and key in keys)}
    if set(keys) <= {*YES, *NO, "", *USUAL_ALIASES}:
        for spellings in (YES, NO):
            level = next((each for each in spellings if each in keys), spellings[0])
            aliases |= {each: level for each in spellings if each != level}
    return aliases
