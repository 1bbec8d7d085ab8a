"""What a model remembers of its training file, so that it can read the next one."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from sklearn.utils import Tags, check_array

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import dense
from widemargin.features.dates import PARTS, date_features
from widemargin.features.embedding import Embedder
from widemargin.features.fields import Fields
from widemargin.features.handwriting import SIDE, normalised
from widemargin.features.kinds import CATEGORY, DATE, NUMBER, TEXT
from widemargin.features.levels import SPELT_ROWS, as_written, level_key
from widemargin.features.photographs import PHOTOGRAPH_PARTS, photograph_features
from widemargin.features.profile import Profile
from widemargin.features.provenance import Provenance
from widemargin.features.step import Step
from widemargin.readers.dialect import DateOrder, Dialect, Expected
from widemargin.readers.files import Records, naming, read_records
from widemargin.readers.frames import is_frame, table_of_array, table_of_frame
from widemargin.readers.libsvm import SparseTable
from widemargin.readers.names import NameIndex, listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table
from widemargin.readers.units import without_units

REGIONS = (
    *("top left", "top", "top right"),
    *("left", "middle", "right"),
    *("bottom left", "bottom", "bottom right"),
)


@dataclass(eq=False, repr=False)
class Schema(Step):
    """A pipeline's first step, which parses the model's columns from a file, frame or array.

    Parameters
    ----------
    features : ndarray of int
        The positions of the model's columns among all but the target.
    width : int
        The number of columns other than the target.
    names : list of str, optional
        Their names, if the file has a header.
    kinds : list of str, optional
        The kind of each of the model's columns, unless all are numbers.
    target, target_place : optional
        The name of the column of labels, and its place among all of a table's columns.
    spellings : list of str, optional
        Each class as the file writes it, in the order of `classes_`.
    positive : int
        The position of the positive class, if there are two.
    first_index : int, optional
        The index of the first column, if the training file was in LIBSVM's format.
    sparse : bool
        Whether the numbers go on as a sparse matrix.
    dates : {"dmy", "mdy"}, optional
        The order of the training file's dates, for a later file that does not show its own.
    embedder : Embedder, optional
        The sentence embedding that stands in for bags of words.
    handwriting : bool
        Whether a row is a picture.
    documents : bool
        Whether a row was a file of text.
    photographs : bool
        Whether pictures get general features in place of the steps for handwriting.
    aliases : list of dict, optional
        For each category, the keys of cells that stand for another level.
    units : list of str, optional
        For each of the model's columns, any unit that followed all of its numbers in training.
    profile : Profile, optional
        The distribution of each training column, for noticing changed input.
    provenance : Provenance, optional
        How the model was made.
    """

    features: Indices
    width: int
    names: list[str] | None = None
    kinds: list[str] | None = None
    target: str | None = None
    target_place: int | None = None
    spellings: list[str] | None = None
    positive: int = 1
    first_index: int | None = None
    sparse: bool = False
    dates: DateOrder | None = None
    embedder: Embedder | None = None
    handwriting: bool = False
    documents: bool = False
    photographs: bool = False
    aliases: list[dict[str, str]] | None = None
    units: list[str] | None = None
    profile: Profile | None = None
    provenance: Provenance | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, since a schema is complete when it is made."""
        return self

    def transform(self, X: Any) -> Matrix | Fields:
        """Return the parsed rows, as a matrix if all columns are numbers.

        Named columns are matched by name, and others by position. X may also be a path, or a list
        of records, texts or pictures.
        """
        if isinstance(X, str | os.PathLike):
            with naming(path := Path(X)):
                return self.transform(read_records(path, Dialect(), self.expected))
        X = self.records(X)
        if self.units and isinstance(X, Table):
            places = self.places(X.header, len(X.columns)).tolist()
            X = without_units(X, {at: u for at, u in zip(places, self.units, strict=True) if u})
        if isinstance(X, Pictures) and not self.handwriting:
            raise ValueError("It holds pictures, but the model was not trained on pictures.")
        if self.handwriting:
            pictures = X if isinstance(X, Pictures) else as_pictures(self._pixels(X))
            describe = photograph_features if self.photographs else normalised
            return Fields.of_vectors(describe(pictures))
        if self.kinds is None:
            return self._numbers(X)
        if not isinstance(X, Table):
            raise ValueError(
                "It holds numbers alone, but the model needs a table with other columns."
            )
        return self._fields(X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the parsed numbers, the parts of dates, the categories and the texts, in order."""
        if self.kinds is None:
            return np.array([] if self.handwriting else self.column_names, dtype=object)
        numbers, dates, categories, texts = self._by_kind(self.column_names)
        numbers += [f"{name} ({part})" for name in dates for part in PARTS]
        return np.array(numbers + categories + ([] if self.embedder else texts), dtype=object)

    @property
    def column_names(self) -> list[str]:
        """The names of the model's columns. Those without names go by their number in the file."""
        if self.names is not None:
            return [self.names[place] for place in self.features.tolist()]
        first = 1 if self.first_index is None else self.first_index
        return list(map(str, (self._in_table(self.features) + first).tolist()))

    def parts(self) -> list[str]:
        """Name what an explanation can point to: the columns, or the parts of a picture."""
        if not self.handwriting:
            return self.column_names
        return list(PHOTOGRAPH_PARTS) if self.photographs else list(REGIONS)

    def sources(self, n_vectors: int = 0) -> Indices:
        """Return the place in `parts` of each parsed number, category, text and vector entry."""
        if self.photographs:
            return np.arange(len(PHOTOGRAPH_PARTS)).repeat(list(PHOTOGRAPH_PARTS.values()))
        if self.handwriting:
            thirds = np.arange(SIDE) * 3 // SIDE
            return np.add.outer(3 * thirds, thirds).ravel()
        if self.kinds is None:
            return np.arange(len(self.features))
        numbers, dates, categories, texts = self._by_kind(range(len(self.kinds)))
        entries = n_vectors // len(texts) if self.embedder else 1
        blocks = numbers, np.repeat(dates, len(PARTS)), categories, np.repeat(texts, entries)
        return np.concatenate(blocks).astype(np.intp)

    def summarise(self, X: Matrix | Fields, table: Table | None = None) -> Profile:
        """Return the profile of parsed training rows. Their `table` spells the levels."""
        fields, names = Fields.of(X), self.parts()
        sources = self.sources(fields.vectors.shape[1])
        profile = Profile.of(fields, names, self.kinds or [NUMBER] * len(names), sources)
        if table is None or not profile.levels:
            return profile
        places = self._by_kind(self.places(table.header, len(table.columns)).tolist())[2]
        sample = table.rows(np.arange(0, len(table), 1 + len(table) // SPELT_ROWS))
        written = [
            as_written(levels, *sample.distinct(place))
            for levels, place in zip(profile.levels, places, strict=True)
        ]
        return replace(profile, written_levels=written)

    @property
    def expected(self) -> Expected:
        """What a reader can expect of a file for this model."""
        names = (*(self.names or ()), *([self.target] if self.target else ()))
        return Expected(names, self.kinds == [TEXT], self.documents)

    def label_column(self, records: Records, target: str | None = None) -> Table:
        """Return `label_cells` as a table of one column."""
        name, cells = target or self.target or "label", self.label_cells(records, target)
        return Table([name], [cells], getattr(records, "decimal", None))

    def label_cells(self, records: Records, target: str | None = None) -> pa.ChunkedArray:
        """Return the records' labels, from the column `target` if one is named."""
        place = None
        if isinstance(records, Table) and target is not None:
            place = records.place(target)
        elif records.labels is not None:
            return records.labels
        elif isinstance(records, Table) and records.header and self.target:
            place = NameIndex(records.header).find(self.target)
        elif isinstance(records, Table) and len(records.columns) > self.width:
            place = self.target_place
        if place is None or not isinstance(records, Table):
            named = f" named {self.target!r}" if self.target else ""
            raise ValueError(f"It has no column of labels{named}. Name it with --target.")
        return records.text(place)

    def places(self, header: Sequence[str] | None, width: int) -> Indices:
        """Return the positions of the model's columns in a table of this header and width."""
        if self.kinds == [TEXT] and (width == 1 or header == ["file", "text"]):
            return np.array([width - 1])
        if header is not None and self.names is not None:
            index, wanted = NameIndex(header), self.column_names
            places = [index.find(name) for name in wanted]
            if lacking := [name for name, at in zip(wanted, places, strict=True) if at is None]:
                raise ValueError(
                    f"The model needs the column {listing(lacking)}, "
                    f"but there is only {listing(header)}."
                )
            return np.array(places)
        if width in (self.width, len(self.features)):
            return self.features if width == self.width else np.arange(width)
        if width == self.width + 1 and self.target_place is not None:
            return self._in_table(self.features)
        raise ValueError(
            f"There are {width:,} columns, but the model reads {self.width:,} by position."
        )

    def records(self, X: Any) -> Any:
        """Convert Python data to a table or pictures, or to a matrix if it is plain numbers."""
        if isinstance(X, Table | SparseTable | Pictures):
            return X
        first: Any = X[0] if isinstance(X, list | tuple) and X else None
        if is_frame(X):
            return table_of_frame(X)
        if isinstance(first, dict):
            return table_of_frame(pd.DataFrame(X))
        if self.handwriting and (
            isinstance(first, str | bytes | os.PathLike) or np.ndim(first) in (2, 3)
        ):
            return Pictures(
                [each if isinstance(each, bytes | np.ndarray) else Path(each) for each in X]
            )
        if sp.issparse(X):
            return X.tocsr()
        X = np.asarray(X, dtype=object if self.kinds else None)
        if X.ndim == 2 and self.kinds is None and X.dtype.kind in "buif":
            return X
        if X.ndim < 2 and len(self.features) > 1:
            raise ValueError(f"X must have a row for each sample, but its shape is {X.shape}.")
        return table_of_array(X)

    def _pixels(self, X: Any) -> Floats:
        if (
            isinstance(X, Table)
            and X.header is None
            and math.isqrt(len(X.columns)) ** 2 == len(X.columns)
        ):
            return X.numbers(range(len(X.columns)))
        return dense(X if isinstance(X, np.ndarray) else self._numbers(X))

    def _numbers(self, X: Any) -> Matrix:
        if isinstance(X, Table):
            X = X.numbers(self.places(X.header, len(X.columns)).tolist())
        elif isinstance(X, SparseTable):
            X = self._from_libsvm(X.values)
        else:
            # The last value of a LIBSVM row sets its width.
            ragged = self.first_index is not None and sp.issparse(X)
            places = self.features if ragged else self.places(None, X.shape[1])
            X = _sparse_columns(X, places) if sp.issparse(X) else X[:, places]
            X = check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")
        return sp.csr_array(X) if self.sparse else dense(X)

    def _fields(self, table: Table) -> Fields:
        numbers, dates, categories, texts = self._by_kind(
            self.places(table.header, len(table.columns)).tolist()
        )
        blocks = [table.numbers(numbers), *(date_features(table, at, self.dates) for at in dates)]
        words = np.empty((len(table), len(categories) + len(texts)), object)
        for k, place in enumerate(categories + texts):
            cells, codes = table.distinct(place)
            if k < len(categories):
                aliases = (self.aliases or [])[k]
                cells = [aliases.get(key, key) for key in map(level_key, cells)]
            words[:, k] = np.array(cells, object)[codes]
        values = np.concatenate(blocks, axis=1) if dates else blocks[0]
        levels, prose = words[:, : len(categories)], words[:, len(categories) :]
        if self.embedder is None:
            return Fields(values, levels, prose, np.empty((len(words), 0), np.float32))
        return Fields(
            values, levels, prose[:, :0], np.hstack([self.embedder(each) for each in prose.T])
        )

    def _by_kind(self, values: Sequence[Any]) -> list[list[Any]]:
        groups: dict[str, list[Any]] = {NUMBER: [], DATE: [], CATEGORY: [], TEXT: []}
        for kind, value in zip(self.kinds or (), values, strict=True):
            groups[kind].append(value)
        return list(groups.values())

    def _in_table(self, places: Indices) -> Indices:
        return places if self.target_place is None else places + (places >= self.target_place)

    def _from_libsvm(self, values: Matrix) -> Matrix:
        first = 1 if self.first_index is None else self.first_index
        if first == 1 and values.count_nonzero() and values.indices.min() == 0:
            raise ValueError("Its indices start at 0, but the model's start at 1.")
        if self.first_index is None and values.shape[1] > self.width + 1:
            raise ValueError(
                f"It has index {values.shape[1] - 1:,}, but the model has {self.width:,} columns."
            )
        return _sparse_columns(values, self.features + first)


def as_pictures(pixels: Floats) -> Pictures:
    """Fold each row of pixels into a square picture."""
    side = math.isqrt(pixels.shape[1])
    if side * side != pixels.shape[1] or side < 2:
        raise ValueError(f"Its {pixels.shape[1]:,} columns are not the pixels of a square picture.")
    return Pictures(pixels.reshape(len(pixels), side, side))


def _sparse_columns(X: Matrix, places: Indices) -> Matrix:
    """Return X[:, places] for ascending places, in memory that does not grow with X's width."""
    columns = places.searchsorted(X.indices).clip(max=len(places) - 1)
    kept = places[columns] == X.indices
    starts = np.append(0, kept.cumsum())[X.indptr]
    return sp.csr_array((X.data[kept], columns[kept], starts), shape=(X.shape[0], len(places)))
