"""Split a training file into fields and targets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.features.choices import Choices, TaskName
from widemargin.features.columns import GROUP, NAMED_KINDS, WEIGHT, add_embedder, take_columns
from widemargin.features.fields import Fields
from widemargin.features.groups import group_codes
from widemargin.features.handwriting import SIDE
from widemargin.features.kinds import (
    IDENTIFIER,
)
from widemargin.features.leaks import find_leaks
from widemargin.features.outliers import describe_wild_values
from widemargin.features.schema import Schema
from widemargin.features.targets import take_target
from widemargin.readers.dates import date_days
from widemargin.readers.files import Records
from widemargin.readers.libsvm import SparseTable
from widemargin.readers.names import listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table

DENSE_SHARE = 0.1  # LIBSVM rows with this share of their values filled in are treated as a table


@dataclass(frozen=True)
class Examples:
    """Rows to train on, and how they were taken from their file."""

    X: Matrix | Fields
    y: NDArray[Any]  # labels, quantities, or 1 where a row is novel
    schema: Schema
    taken: Mapping[str, list[str]]  # the columns of each kind, among them those left out
    notes: list[str]
    task: TaskName
    rows: Indices  # each example's number among the file's data rows, from 0
    weights: Floats | None = None
    groups: Indices | None = None
    times: Floats | None = None  # of the column that the user named
    normal: Sequence[str] = ()  # the labels of a novelty model's normal rows
    total_rows: int | None = None  # of the files, if these are only a sample of them
    identifiers: Table | None = None  # of all the file's rows
    pictures: Pictures | None = None  # of all rows, while their features are still to be chosen


def take_examples(records: Records, choices: Choices) -> Examples:
    """Take the fields and targets. Rows without a target, or of weight 0, are left out."""
    table = records if isinstance(records, Table) else None
    if table is not None and len(table) == 0:
        raise ValueError("It has no rows of data.")
    place, column = _target_column(records, choices)
    X, taken, kinds = None, dict[str, list[str]](), dict[int, str]()
    notes = [*records.notes]
    if table:
        table, schema, kinds, taken, X, on_columns = take_columns(table, place, choices)
        notes += on_columns
    elif any(getattr(choices, name) for name in (*NAMED_KINDS, "time")):
        raise ValueError("It is not a table, so it has no columns to name.")
    elif isinstance(records, SparseTable):
        schema = _sparse_schema(records, choices.handwriting)
    else:
        schema = Schema(np.arange(SIDE**2), SIDE**2)
    schema.handwriting = choices.handwriting or isinstance(records, Pictures)
    add_embedder(schema, choices.embed)
    X = schema.transform(records) if X is None or schema.handwriting else X
    target = take_target(column, Fields.of(X), choices)
    schema.spellings, schema.positive = target.spellings, target.positive
    context = _context(table, kinds, choices) if table else {}
    kept = target.known & (context.get("weights", 1) > 0)
    if not kept.any():
        raise ValueError("Every row has the weight 0.")
    X, y = X if kept.all() else X[kept], target.values[kept[target.known]]
    notes += target.notes
    if target.task == "classify":
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < len(target.spellings):
            raise ValueError("Every row of one class has the weight 0.")
        notes += find_leaks(Fields.of(X), schema.get_feature_names_out(), codes, target.spellings)
    notes += describe_wild_values(Fields.of(X).numbers, schema.get_feature_names_out())
    schema.profile = schema.summarise(X, table)
    context = {name: each[kept] for name, each in context.items()}
    rows = np.flatnonzero(kept)
    context["identifiers"] = _identifiers(records, kinds)
    if isinstance(records, Pictures) and not choices.handwriting:
        context["pictures"] = records
    return Examples(X, y, schema, taken, notes, target.task, rows, normal=target.normal, **context)


def _target_column(records: Records, choices: Choices) -> tuple[int | None, Table | None]:
    """Return the target's place among a table's columns, and the target as a table of its own."""
    if records.labels is not None:
        return None, Table(None, [records.labels])
    if isinstance(records, Table) and choices.target:
        place = records.place(choices.target)
        return place, replace(
            records, header=[records.names[place]], columns=[records.columns[place]]
        )
    if choices.task == "novelty" and choices.positive is None:
        return None, None
    if isinstance(records, Table):
        raise ValueError(f"Name its column of labels with --target: {listing(records.names)}.")
    raise ValueError("It has no labels: an IDX file needs its labels file beside it, and .npz a y.")


def _context(table: Table, kinds: Mapping[int, str], choices: Choices) -> dict[str, Any]:
    """Return those of the rows' weights, groups and times that there are."""
    places, context = {kind: place for place, kind in kinds.items()}, dict[str, Any]()
    if WEIGHT in places:
        context["weights"] = row_weights(table, places[WEIGHT])
    if GROUP in places:
        context["groups"] = group_codes(table, places[GROUP])
    if choices.time is not None:
        values, words = table.parse(place := table.place(str(choices.time)))
        context["times"] = date_days(table, place, None) if words.any() else values
    return context


def _identifiers(records: Records, kinds: Mapping[int, str]) -> Table | None:
    """Return the columns, or the files' names, by which a user knows the rows."""
    if isinstance(records, Pictures) and records.names is not None:
        return Table(["file"], [records.names])
    places = sorted(place for place, kind in kinds.items() if kind in (IDENTIFIER, GROUP))
    if not (places and isinstance(records, Table)):
        return None
    return Table([records.names[at] for at in places], [records.columns[at] for at in places])


def row_weights(table: Table, place: int) -> Floats:
    """Read a column of weights, and name a cell that is none."""
    weights = table.numbers([place])[:, 0]
    if not (sound := weights >= 0).all():
        table.refuse(int(sound.argmin()), place, "weight, which is a number from 0")
    return weights


def _sparse_schema(records: SparseTable, pixels: bool) -> Schema:
    indices = np.unique(records.values.indices).astype(np.intp)
    if len(indices) == 0:
        raise ValueError("It has no features.")
    first = min(int(indices[0]), 1)
    width = int(indices[-1]) + 1 - first
    if pixels:  # the last ones may be blank in every picture
        if (width := (math.isqrt(width - 1) + 1) ** 2) > 10 * len(indices):
            raise ValueError("Its indices are too scattered to be the pixels of a picture.")
        return Schema(np.arange(width), width, first_index=first)
    sparse = records.values.nnz < DENSE_SHARE * len(records) * len(indices)
    return Schema(indices - first, width, first_index=first, sparse=sparse)
