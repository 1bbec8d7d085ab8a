"""Read a category's cells as levels, whatever their case and spacing."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from widemargin.readers.labels import label_key
from widemargin.readers.names import fold
from widemargin.readers.numbers import MISSING

YES, NO = ("yes", "true", "1"), ("no", "false", "0")
# Programs write None for a missing value, and so it is one unless training met it as a level.
USUAL_ALIASES: Mapping[str, str] = {"none": ""}


@lru_cache(2**14)
def level_key(cell: str) -> str:
    """Return a key that all spellings of a level share. It is empty for a missing value."""
    folded = fold(cell)
    return "" if folded in MISSING and folded != "none" else label_key(cell)


def level_aliases(keys: Collection[str]) -> dict[str, str]:
    """Return the keys that stand for another level, given the keys of a training column.

    In a column of yes and no, `true` and `1` are yes, however the training file wrote it.
    """
    aliases = {} if "none" in keys else dict(USUAL_ALIASES)
    if set(keys) <= {*YES, *NO, "", "none"}:
        for spellings in (YES, NO):
            level = next((each for each in spellings if each in keys), spellings[0])
            aliases |= {each: level for each in spellings if each != level}
    return aliases
