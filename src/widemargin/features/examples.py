"""Split a training file into fields and targets."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.features.choices import Choices, TaskName
from widemargin.features.embedding import Embedder
from widemargin.features.fields import Fields
from widemargin.features.groups import find_group, group_codes
from widemargin.features.handwriting import SIDE
from widemargin.features.kinds import (
    CATEGORY,
    DATE,
    IDENTIFIER,
    NUMBER,
    TEXT,
    infer_kind,
    note_on_numbers,
)
from widemargin.features.leaks import find_leaks
from widemargin.features.schema import Schema
from widemargin.features.targets import take_target
from widemargin.readers.dates import date_days, date_order
from widemargin.readers.files import Records
from widemargin.readers.libsvm import SparseTable
from widemargin.readers.names import NameIndex, listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table
from widemargin.readers.units import find_units, without_units

DENSE_SHARE = 0.1  # LIBSVM rows with this share of their values filled in are treated as a table
DROPPED, GROUP, WEIGHT = "drop", "group", "weight"  # columns that are not features
_FEATURE_KINDS = (NUMBER, CATEGORY, DATE, TEXT)
_NAMED_KINDS = (DROPPED, *_FEATURE_KINDS, GROUP, WEIGHT)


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


def take_examples(records: Records, choices: Choices) -> Examples:
    """Take the fields and targets. Rows without a target, or of weight 0, are left out."""
    table = records if isinstance(records, Table) else None
    place, column = _target_column(records, choices)
    X, taken, kinds = None, dict[str, list[str]](), dict[int, str]()
    notes = [*records.notes]
    if table:
        units = _units(table, place, choices)
        table = without_units(table, units)
        kinds, values = _column_kinds(table, place, choices)
        schema, taken, X = _table_schema(table, place, kinds, values)
        used = [at for at in sorted(kinds) if kinds[at] in _FEATURE_KINDS]
        schema.units = [units.get(at, "") for at in used] if units else None
        notes += filter(None, (note_on_numbers(table, at, kinds[at]) for at in values))
    elif any(getattr(choices, name) for name in (*_NAMED_KINDS, "time")):
        raise ValueError("It is not a table, so it has no columns to name.")
    elif isinstance(records, SparseTable):
        schema = _sparse_schema(records, choices.handwriting)
    else:
        schema = Schema(np.arange(SIDE**2), SIDE**2)
    schema.handwriting = choices.handwriting or isinstance(records, Pictures)
    if choices.embed is not None:
        if TEXT not in taken:
            raise ValueError("--embed needs a column of text. Name one with --text.")
        schema.embedder = Embedder.fetch(choices.embed)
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
    context = {name: each[kept] for name, each in context.items()}
    rows = np.flatnonzero(kept)
    return Examples(X, y, schema, taken, notes, target.task, rows, normal=target.normal, **context)


def _target_column(records: Records, choices: Choices) -> tuple[int | None, Table | None]:
    """Return the target's place among a table's columns, and the target as a table of its own."""
    if records.labels is not None:
        return None, Table(["label"], [records.labels])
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


def _given_kinds(table: Table, target: int | None, choices: Choices) -> dict[int, str]:
    kinds: dict[int, str] = {}
    for kind in _NAMED_KINDS:
        names = getattr(choices, kind) or ()
        for name in [names] if isinstance(names, str | int) else names:
            place = table.place(str(name))
            if kind in (GROUP, WEIGHT) and kinds.get(place) == DROPPED:
                kinds[place] = kind  # which is no feature either
            if place == target or kinds.setdefault(place, kind) != kind:
                raise ValueError(f"Column {table.names[place]!r} is named for two things.")
    return kinds


def _units(table: Table, target: int | None, choices: Choices) -> dict[int, str]:
    """Return the units of the columns that are not named or declared as anything but numbers."""
    given = _given_kinds(table, target, choices)
    kinds = (table.kinds.get(name, NUMBER) for name in table.names)
    free = [at for at, kind in enumerate(kinds) if at != target and given.get(at, kind) == NUMBER]
    return find_units(table, free)


def _is_documents(table: Table) -> bool:
    return table.labels is not None and table.header == ["file", "text"]


def _column_kinds(
    table: Table, target: int | None, choices: Choices
) -> tuple[dict[int, str], dict[int, Floats | None]]:
    """Return the kind of each column but the target, and the values of inferred numbers."""
    kinds = (
        {0: IDENTIFIER, 1: TEXT} if _is_documents(table) else _given_kinds(table, target, choices)
    )
    others, values = [place for place in range(len(table.columns)) if place != target], {}
    unknown = [place for place in others if place not in kinds]
    for place, found in zip(unknown, table.each(partial(infer_kind, table), unknown), strict=True):
        kind, values[place] = found
        kinds[place] = NUMBER if choices.handwriting and kind != IDENTIFIER else kind
    if len(others) == 1:
        if kinds[others[0]] == IDENTIFIER and table.parse(others[0])[1].any():
            kinds[others[0]] = TEXT  # names or addresses, whose spelling is all there is to learn
    elif choices.split == "auto" and choices.group is None and choices.time is None:
        # A dropped identifier still ties its rows together.
        free = {p: kinds[p] for p in others if p in values or kinds[p] == DROPPED}
        if (group := find_group(table, free, values)) is not None:
            kinds[group] = GROUP
    return kinds, values


def _table_schema(
    table: Table, target: int | None, kinds: Mapping[int, str], values: Mapping[int, Floats | None]
) -> tuple[Schema, dict[str, list[str]], Matrix | None]:
    """Return the schema, the columns by kind and, if all are numbers, their matrix."""
    others, documents = sorted(kinds), _is_documents(table)
    used = [place for place in others if kinds[place] in _FEATURE_KINDS]
    if not used:
        raise ValueError("It has no features beside the target.")
    taken = defaultdict(list)
    for place in others:
        taken[kinds[place]].append(table.names[place] or str(place + 1))
    schema = Schema(
        np.searchsorted(others, used), len(others), target_place=target, documents=documents
    )
    if table.header:
        schema.names, index = [table.header[place] for place in others], NameIndex(table.header)
        schema.target = None if target is None else table.header[target]
        for place in [*used, *([] if target is None else [target])]:
            index.find(table.header[place])  # refuses a name that is used twice
    if any(kinds[place] != NUMBER for place in used):
        schema.kinds = [kinds[place] for place in used]
        orders = (date_order(table, place) for place in used if kinds[place] == DATE)
        schema.dates = next(filter(None, orders), None)
    parsed = [values.get(place) for place in used]
    ready = schema.kinds is None and all(column is not None for column in parsed)
    return schema, dict(taken), np.array(parsed).T if ready else None
