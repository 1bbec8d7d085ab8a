"""Read rows that arrive as JSON values, for a model's schema."""

import base64
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices
from widemargin.features.handwriting import SIDE
from widemargin.features.kinds import CATEGORY, DATE, NUMBER, TEXT
from widemargin.features.schema import Schema, as_pictures
from widemargin.readers.libsvm import LARGEST_INDEX, SparseTable
from widemargin.readers.names import NameIndex
from widemargin.readers.numbers import BLANKS
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table, as_column

_NUMERIC, _WORDS = {int, float, bool, type(None)}, {str, type(None)}
_SAMPLES = {NUMBER: 0, DATE: "2030-01-31", CATEGORY: "a", TEXT: "Some words"}


@dataclass(frozen=True)
class _Columns(Sequence[Any]):
    """The columns of a list of rows, each converted to Arrow only when it is asked for."""

    rows: Sequence[Sequence[Any]]

    def __len__(self) -> int:
        return len(self.rows[0])

    def __getitem__(self, place: Any) -> pa.ChunkedArray:
        return as_column(list(map(itemgetter(place), self.rows)))


class ValueTable(Table):
    """A table that reads plain numbers and texts without Arrow, which is slow on a few rows."""

    columns: _Columns

    def __len__(self) -> int:
        return len(self.columns.rows)

    def numbers(self, places: Sequence[int]) -> Floats:
        """Return these columns as numbers, with NaN for a missing value."""
        values = [row[place] for row in self.columns.rows for place in places]
        if set(map(type, values)) <= _NUMERIC:
            with contextlib.suppress(OverflowError):
                X = np.array(values, np.float64).reshape(len(self), len(places))
                if not np.count_nonzero(np.isinf(X)):
                    return X
        return super().numbers(places)

    def distinct(self, place: int) -> tuple[list[str], Indices]:
        """Return a column's different texts, and each row's place among them."""
        values = list(map(itemgetter(place), self.columns.rows))
        if len(values) == 1 and type(values[0]) is str and values[0].isascii():
            return [values[0].strip(BLANKS)], np.zeros(1, np.intp)
        codes = dict(zip(dict.fromkeys(values), count()))
        if not (set(map(type, codes)) <= _WORDS and "".join(filter(None, codes)).isascii()):
            return super().distinct(place)
        texts = [(value or "").strip(BLANKS) for value in codes]
        return texts, np.fromiter(map(codes.__getitem__, values), np.intp, len(values))


class RowReader:
    """Takes records by column name, arrays, texts, or pictures in base64, as the model needs."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.indexed = not schema.handwriting and (schema.sparse or schema.first_index is not None)
        self.names = [] if self.indexed or schema.handwriting else schema.column_names
        self.kinds = schema.kinds or [NUMBER] * len(self.names)

    def sample(self) -> Any:
        """Return an example of a row that the model can read."""
        if self._schema.handwriting:
            return np.eye(SIDE).tolist()
        return {name: _SAMPLES[kind] for name, kind in zip(self.names, self.kinds, strict=True)}

    def read(self, rows: Sequence[Any]) -> Table | SparseTable | Pictures:
        """Convert rows to records, or raise a ValueError that names the row and the column."""
        take: Callable[[Any], Any] = self._pairs if self.indexed else self._values
        if self._schema.handwriting:
            take = self._picture
        if self.names and (plain := self._plain_values(rows)):
            return ValueTable(self.names, _Columns(plain))
        taken: list[Any] = []
        for number, row in enumerate(rows, 1):
            try:
                taken.append(take(row))
            except ValueError as error:
                raise ValueError(f"Data row {number:,}: {error}") from None
        if self._schema.handwriting:
            return Pictures(taken)
        if not self.indexed:
            return ValueTable(self.names, _Columns(taken))
        indices, values = (np.concatenate(part) for part in zip(*taken, strict=True))
        starts = np.cumsum([0, *(len(row[0]) for row in taken)])
        matrix = sp.csr_array((values, indices, starts), (len(taken), indices.max(initial=0) + 1))
        return SparseTable(matrix, pa.chunked_array([[""] * len(taken)]))

    def as_record(self, row: Any) -> dict[str, Any]:
        """Return the values that the model uses of a valid row, by column name."""
        if self.names:
            return dict(zip(self.names, self._values(row), strict=True))
        return row if isinstance(row, dict) else {"row": row}

    def _plain_values(self, rows: Sequence[Any]) -> Sequence[Sequence[Any]] | None:
        """Return all rows' values at once, if each is a record with the model's very names."""
        if len(self.names) > 1 and set(map(type, rows)) == {dict}:
            with contextlib.suppress(KeyError):
                values = list(map(itemgetter(*self.names), rows))
                if {list, dict}.isdisjoint(map(type, chain.from_iterable(values))):
                    return values
        return None

    def _values(self, row: Any) -> list[Any]:
        """Return one row's values, in the order of `names`."""
        if isinstance(row, dict):
            try:
                values = [row[name] for name in self.names]
            except KeyError:
                index, given = NameIndex(list(row)), list(row.values())
                places = [index.find(name) for name in self.names]
                if None in places:
                    lacking = self.names[places.index(None)]
                    raise ValueError(
                        f"it lacks the column {lacking!r}. Give null for a missing value."
                    ) from None
                values = [given[place or 0] for place in places]
        else:
            row = row if isinstance(row, list) else [row]
            values = [row[place] for place in self._schema.places(None, len(row)).tolist()]
        if not {list, dict}.isdisjoint(kinds := list(map(type, values))):
            name = self.names[kinds.index(list if list in kinds else dict)]
            raise ValueError(f"the column {name!r} must hold one value.")
        return values

    def _pairs(self, row: Any) -> tuple[Indices, Floats]:
        """Return one row's indices and values, numbered as in a LIBSVM file."""
        first, width = 0 if self._schema.first_index == 0 else 1, self._schema.width
        if isinstance(row, list) and len(row) == width:
            row = dict(zip(map(str, range(first, first + width)), row, strict=True))
        if not isinstance(row, dict):
            raise ValueError(f'it must be {width:,} numbers, or an object such as {{"3": 0.5}}.')
        for key, value in row.items():
            if not (
                key.isascii()
                and key.isdecimal()
                and len(key) < 11
                and first <= int(key) <= LARGEST_INDEX
            ):
                raise ValueError(f"the column {key[:60]!r} is not an index from {first}.")
            if type(value) not in (int, float) or not abs(value) < 1e300:
                raise ValueError(f"the column {key!r} must hold a finite number.")
        indices, places = np.unique(np.array(list(map(int, row)), np.intp), return_index=True)
        return indices, np.array(list(row.values()), np.float64)[places]

    def _picture(self, row: Any) -> Any:
        try:
            if isinstance(row, str):
                return base64.b64decode(row.rpartition(",")[2])  # after a data URI's head
            grey = np.array(row, np.float64)
        except (ValueError, TypeError, OverflowError):
            grey = np.empty(())
        if grey.ndim not in (1, 2) or not (grey.size and (np.abs(grey) < 1e30).all()):
            raise ValueError("it must be a PNG or JPEG file in base64, or an array of pixels.")
        return grey if grey.ndim == 2 else as_pictures(grey[None]).sources[0]
