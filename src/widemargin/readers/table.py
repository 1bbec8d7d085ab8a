"""A table holds rows in named columns, with the cells still as their file has them."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.threads import Team, thread_count
from widemargin.readers.dialect import DateOrder
from widemargin.readers.names import NameIndex, listing
from widemargin.readers.numbers import BLANKS, parse_numbers

Result = TypeVar("Result")

MOST_COLUMNS = 200_000
CHUNK_VALUES = 2**21  # in one chunk of a format that is not read by blocks of text
THREADED_ROWS = 10_000


@dataclass(frozen=True)
class Table:
    """A table's columns hold text, or the types that a binary format gives them."""

    header: list[str] | None
    columns: Sequence[Any]  # chunked Arrow arrays
    decimal: str | None = None  # None while no cell has shown it
    dates: DateOrder | None = None
    labels: pa.ChunkedArray | None = None  # where the format holds them apart from the columns
    first_row: int = 0  # of its file, if it is a chunk
    notes: list[str] = field(default_factory=list)
    kinds: Mapping[str, str] = field(default_factory=dict)  # that the file declares, by name

    def __post_init__(self) -> None:
        check_width(len(self.columns))

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def names(self) -> list[str]:
        """Return the columns' names, which without a header are their positions from 1."""
        return self.header or [str(place + 1) for place in range(len(self.columns))]

    def place(self, name: str) -> int:
        """Return the index of the column that has this name, or this position from 1."""
        if (place := NameIndex(self.names).find(name)) is not None:
            return place
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return int(name) - 1
        if self.header:
            raise ValueError(f"It has no column {name!r}, only {listing(self.header)}.")
        raise ValueError(
            f"It has no header, so give a column's position from 1 to {len(self.columns)} in place "
            f"of {name!r}. If its first row does hold names, give --header."
        )

    def text(self, place: int) -> pa.ChunkedArray:
        """Return a column's cells as trimmed text, which is empty where there is no value."""
        cells = self.columns[place]
        try:
            return pc.utf8_trim(pc.fill_null(cells.cast(pa.large_string()), ""), BLANKS)
        except pa.ArrowException:
            raise ValueError(
                f"Column {self.names[place]!r} holds {cells.type}, not values."
            ) from None

    def distinct(self, place: int) -> tuple[list[str], Indices]:
        """Return a column's different texts, and each row's index among them."""
        return distinct(self.text(place))

    def parse(self, place: int) -> tuple[Floats, Flags]:
        """Return a column's numbers, NaN where missing, and flags for cells that are no number."""
        cells = self.columns[place]
        if pa.types.is_temporal(cells.type):
            return np.full(len(cells), np.nan), np.asarray(cells.is_valid())
        values, wrong = parse_numbers(cells, self.decimal or ".")
        if wrong.any():  # a column that was pasted in from elsewhere may have the other mark
            others, still_wrong = parse_numbers(cells, "." if self.decimal == "," else ",")
            return (values, wrong) if still_wrong.any() else (others, still_wrong)
        return values, wrong

    def numbers(self, places: Sequence[int]) -> Floats:
        """Return these columns as a matrix, with NaN for a missing value. Refuse other text."""
        X = np.empty((len(self), len(places)), order="F")

        def fill(k: int) -> int | None:
            X[:, k], wrong = self.parse(places[k])
            return int(wrong.argmax()) if wrong.any() else None

        for place, row in zip(places, self.each(fill, range(len(places))), strict=True):
            if row is not None:
                marked = re.fullmatch(r"[\d+-]*[.,][\d.,]+", self.text(place)[row].as_py())
                wanted = f"number with the decimal mark {self.decimal or '.'!r} (see --decimal)"
                self.refuse(row, place, wanted if marked else "finite number")
        return X

    def each(self, function: Callable[[int], Result], places: Sequence[int]) -> list[Result]:
        """Apply a function to the indices of some columns, on threads if they are long."""
        with Team(thread_count(None) if len(self) >= THREADED_ROWS else 1) as team:
            return team.map(function, places)

    def refuse(self, row: int, place: int, wanted: str) -> NoReturn:
        """Raise a ValueError which says that one cell is not what was wanted."""
        raise ValueError(
            f"Data row {self.first_row + row + 1:,}, column {self.names[place]!r}: "
            f"{self.text(place)[row].as_py()[:60]!r} is not a {wanted}."
        )

    def pieces(self, size: int) -> list["Table"]:
        """Split the table into runs of `size` rows, which share its memory."""
        return [self.between(at, at + size) for at in range(0, len(self), size)]

    def between(self, start: int, stop: int) -> "Table":
        """Return the rows from `start` up to `stop`, which share the table's memory."""
        columns = [each[start:stop] for each in self.columns]
        return replace(self, columns=columns, first_row=self.first_row + start)

    def rows(self, chosen: NDArray[Any]) -> "Table":
        """Return the rows at these positions."""
        labels = None if self.labels is None else self.labels.take(chosen)
        return replace(self, columns=[each.take(chosen) for each in self.columns], labels=labels)


def check_width(columns: int) -> None:
    """Refuse a table of too many columns. Readers call this before they build them."""
    if columns > MOST_COLUMNS:
        raise ValueError(f"It has {columns:,} columns; the limit is {MOST_COLUMNS:,}.")


def distinct(cells: pa.ChunkedArray) -> tuple[list[str], Indices]:
    """Return the different texts of these cells, and each cell's index among them."""
    encoded = cells.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def as_column(values: Any) -> pa.ChunkedArray:
    """Convert values to a column of their own type or, if they are mixed or nested, of text.

    Durations become seconds.
    """
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
        cells = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if pa.types.is_duration(cells.type):
            return pc.divide(cells, pa.scalar(1, pa.duration("s")))
        if str(cells.type).endswith(("binary", "_view")):
            return cells.cast(pa.large_string())
        opaque = isinstance(cells.type, pa.BaseExtensionType | pa.FixedSizeBinaryType)  # as a UUID
        if not (opaque or pa.types.is_nested(cells.type)):
            return cells
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = values.to_pylist()
    texts = ("" if value is None else str(value).encode(errors="replace") for value in values)
    return pa.chunked_array([list(texts)], pa.large_string())
