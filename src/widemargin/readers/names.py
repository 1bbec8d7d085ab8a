"""When two spellings name the same column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property


def fold(text: str) -> str:
    """Without differences of case, spacing or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """Equal for `Sepal Length`, `sepal_length` and `sepal-length`."""
    return re.sub(r"(?<=\w)[-_.](?=[^\W\d])|_", "", fold(name))


class NameIndex:
    """Finds columns by name: as written if possible, and otherwise by `name_key`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact, self._names = _places_of(names), names

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        return _places_of(map(name_key, self._names))

    def find(self, name: str) -> int | None:
        """The place of this column, if there is one."""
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
    """For a message."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
