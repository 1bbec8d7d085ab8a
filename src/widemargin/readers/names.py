"""Match names that differ only in how they are written."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property


def fold(text: str) -> str:
    """Remove differences of case, spacing and Unicode form from a text."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """Return a key that `Sepal Length`, `sepal_length` and `sepal-length` share."""
    return re.sub(r"(?<=\w)[-_.](?=[^\W\d])|_", "", fold(name))


class NameIndex:
    """An index finds a column by its exact name or, failing that, by its `name_key`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact, self._names = _places_of(names), names

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        return _places_of(map(name_key, self._names))

    def find(self, name: str) -> int | None:
        """Return the position of the column with this name, or None if there is none."""
        places = self._exact.get(name) or self._alike.get(name_key(name), [])
        if len(places) > 1:
            first, second = places[0] + 1, places[1] + 1
            raise ValueError(f"Columns {first} and {second} are both named {name!r}. Rename one.")
        return places[0] if places else None


def _places_of(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return places


def listing(names: Sequence[object], most: int = 12) -> str:
    """Quote the first few names for a message, and count the rest."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
