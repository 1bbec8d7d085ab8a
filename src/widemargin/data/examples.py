"""Split a training file into features and labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix
from widemargin.data.files import Records
from widemargin.data.labels import Labels
from widemargin.data.libsvm import SparseTable
from widemargin.data.names import NameIndex, listing, name_key
from widemargin.data.scaling import scaling_steps
from widemargin.data.schema import Schema
from widemargin.data.table import Table

DENSE_SHARE = 0.1  # LIBSVM rows with this share of their values filled in are treated as a table
_ROW_NAMES = re.compile(r"|id|rowid|unnamed:0")


@dataclass(frozen=True)
class Examples:
    """Labelled rows, and how they were taken from their file."""

    X: Matrix
    y: NDArray[Any]
    schema: Schema
    notes: list[str]

    @property
    def steps(self) -> list[tuple[str, Any]]:
        """The unfitted preprocessing that suits them."""
        return scaling_steps(self.X)


def take_examples(
    records: Records, target: str | None, drop: Sequence[str] = (), *, exact_labels: bool = False
) -> Examples:
    """`target` and `drop` name a table's columns, or number them from 1."""
    notes = list(records.notes)
    if isinstance(records, SparseTable):
        if drop:
            raise ValueError("--drop needs a table, but this is a LIBSVM file.")
        schema, cells = _sparse_schema(records), records.labels
        X = schema.transform(records)
    else:
        if target is None:
            raise ValueError(f"Name its column of labels with --target: {listing(records.names)}.")
        place = records.place(target)
        X, schema = _table_features(records, place, {records.place(name) for name in drop}, notes)
        cells = records.columns[place]
    labels = Labels.of(cells, exact=exact_labels)
    if len(labels.spellings) < 2:
        raise ValueError(
            f"Training needs two classes or more, but it has {listing(labels.spellings) or 'none'}."
        )
    schema.spellings = [labels.spellings[k] for k in labels.values.argsort()]
    labelled = labels.codes >= 0
    X = X if labelled.all() else X[labelled]
    return Examples(X, labels.values[labels.codes[labelled]], schema, notes + labels.notes)


def _sparse_schema(records: SparseTable) -> Schema:
    indices = np.unique(records.values.indices).astype(np.intp)
    if len(indices) == 0:
        raise ValueError("It has no features.")
    first = min(int(indices[0]), 1)
    sparse = records.values.nnz < DENSE_SHARE * len(records) * len(indices)
    return Schema(indices - first, int(indices[-1]) + 1 - first, first_index=first, sparse=sparse)


def _table_features(
    table: Table, target: int, dropped: set[int], notes: list[str]
) -> tuple[Floats, Schema]:
    # Row numbers give the label away whenever a file is sorted by it.
    identifiers = [
        at for at, name in enumerate(table.names) if _ROW_NAMES.fullmatch(name_key(name))
    ]
    left_out = {target, *dropped, *identifiers}
    places = np.array(
        [place for place in range(len(table.columns)) if place not in left_out], np.intp
    )
    try:
        X = table.numbers(places)
    except ValueError as error:
        raise ValueError(f"{error} Features must be numbers; --drop leaves a column out.") from None
    counting = (X[-1] - X[0] == len(X) - 1) & (len(X) >= 20) & (len(places) > 1)
    counting[counting] = (np.diff(X[:, counting], axis=0) == 1).all(axis=0)
    empty = np.isnan(X).all(axis=0)
    for reason, some in (
        ("identifiers", [*identifiers, *places[counting]]),
        ("empty", places[empty]),
    ):
        if shown := [
            table.names[at] or int(at) + 1 for at in some if at != target and at not in dropped
        ]:
            notes.append(f"Left out as {reason}: column {listing(shown)}.")
    if (counting | empty).any():
        X, places = X[:, ~(counting | empty)], places[~(counting | empty)]
    if len(places) == 0:
        raise ValueError("It has no features beside the target.")
    schema = Schema(places - (places > target), len(table.columns) - 1, target_place=target)
    if table.header:
        schema.names = table.header[:target] + table.header[target + 1 :]
        schema.target, index = table.header[target], NameIndex(table.header)
        for place in (target, *places):
            index.find(table.header[place])  # refuses a name that is used twice
    return np.ascontiguousarray(X), schema
