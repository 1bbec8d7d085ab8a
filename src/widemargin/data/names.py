"""When two spellings name the same column."""

import re
import unicodedata
from collections.abc import Sequence


def fold(text: str) -> str:
    """Without differences of case, spacing or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """Equal for `Sepal Length`, `sepal_length` and `sepal-length`."""
    return re.sub(r"(?<=\w)[-_.](?=[^\W\d])|_", "", fold(name))


class NameIndex:
    """Finds columns by name: as written if possible, and otherwise by `name_key`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._places.setdefault(name_key(name), []).append(place)

    def find(self, name: str) -> int | None:
        """The place of this column, if there is one."""
        alike = self._places.get(name_key(name), [])
        places = [place for place in alike if self._names[place] == name] or alike
        if len(places) > 1:
            first, second = places[0] + 1, places[1] + 1
            raise ValueError(f"Columns {first} and {second} are both named {name!r}. Rename one.")
        return places[0] if places else None


def listing(names: Sequence[object], most: int = 12) -> str:
    """For a message."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
