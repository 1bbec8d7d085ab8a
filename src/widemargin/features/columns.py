"""Decide how each column of a training table is taken, and make the table's schema."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.features.choices import Choices
from widemargin.features.groups import find_group
from widemargin.features.kinds import (
    CATEGORY,
    DATE,
    IDENTIFIER,
    NUMBER,
    TEXT,
    infer_kind,
    note_on_numbers,
)
from widemargin.features.levels import level_aliases, level_key
from widemargin.features.pretrained import fetch_embedder
from widemargin.features.schema import Schema
from widemargin.readers.dates import date_order
from widemargin.readers.names import NameIndex
from widemargin.readers.table import Table
from widemargin.readers.units import find_units, without_units

DROPPED, GROUP, WEIGHT = "drop", "group", "weight"  # columns that are not features
FEATURE_KINDS = (NUMBER, CATEGORY, DATE, TEXT)
NAMED_KINDS = (DROPPED, *FEATURE_KINDS, GROUP, WEIGHT)  # each is also an option


class Columns(NamedTuple):
    """How a table's columns are taken."""

    table: Table  # without the units after its numbers
    schema: Schema
    kinds: dict[int, str]  # by position, for all but the target
    taken: dict[str, list[str]]  # the names of each kind
    numbers: Matrix | None  # the parsed rows, if inferring the kinds has given them already
    notes: list[str]


def take_columns(table: Table, target: int | None, choices: Choices) -> Columns:
    """Infer the kinds that the user has not named, of all columns but the target."""
    units = _units(table, target, choices)
    table = without_units(table, units)
    kinds, values = _column_kinds(table, target, choices)
    schema, taken, numbers = _table_schema(table, target, kinds, values)
    used = [place for place in sorted(kinds) if kinds[place] in FEATURE_KINDS]
    schema.units = [units.get(place, "") for place in used] if units else None
    notes = [note for place in values if (note := note_on_numbers(table, place, kinds[place]))]
    return Columns(table, schema, kinds, taken, numbers, notes)


def _given_kinds(table: Table, target: int | None, choices: Choices) -> dict[int, str]:
    kinds: dict[int, str] = {}
    for kind in NAMED_KINDS:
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
    used = [place for place in others if kinds[place] in FEATURE_KINDS]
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
        schema.aliases = [
            level_aliases(set(map(level_key, table.distinct(place)[0])))
            for place in used
            if kinds[place] == CATEGORY
        ]
    parsed = [values.get(place) for place in used]
    ready = schema.kinds is None and all(column is not None for column in parsed)
    return schema, dict(taken), np.array(parsed).T if ready else None


def add_embedder(schema: Schema, name: str | None) -> None:
    """Let the sentence-embedding model of this name, if there is one, take the schema's texts."""
    if name is not None:
        if TEXT not in (schema.kinds or ()):
            raise ValueError("--embed needs a column of text. Name one with --text.")
        schema.embedder = fetch_embedder(name)
