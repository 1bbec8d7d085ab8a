"""Split a training file into fields and labels."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Matrix
from widemargin.features.choices import Choices
from widemargin.features.embedding import Embedder
from widemargin.features.fields import Fields
from widemargin.features.handwriting import SIDE
from widemargin.features.kinds import CATEGORY, DATE, EMPTY, IDENTIFIER, NUMBER, TEXT, infer_kind
from widemargin.features.leaks import find_leaks
from widemargin.features.schema import Schema
from widemargin.readers.dates import date_order
from widemargin.readers.files import Records
from widemargin.readers.labels import Labels
from widemargin.readers.libsvm import SparseTable
from widemargin.readers.names import NameIndex, listing
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table

DENSE_SHARE = 0.1  # LIBSVM rows with this share of their values filled in are treated as a table
DROPPED = "drop"


@dataclass(frozen=True)
class Examples:
    """Labelled rows, and how they were taken from their file."""

    X: Matrix | Fields
    y: NDArray[Any]
    schema: Schema
    taken: Mapping[str, list[str]]  # the columns of each kind, among them those left out
    notes: list[str]


def take_examples(records: Records, choices: Choices) -> Examples:
    """Rows without a label are left out."""
    table = records if isinstance(records, Table) else None
    target = (
        table.place(choices.target) if table and (choices.target and table.labels is None) else None
    )
    cells = records.labels if table is None or target is None else table.text(target)
    if cells is None and table:
        raise ValueError(f"Name its column of labels with --target: {listing(table.names)}.")
    if cells is None:
        raise ValueError(
            "It has no labels: an IDX file needs its labels file beside it, and .npz a y."
        )
    labels = Labels.of(cells, exact=choices.exact_labels)
    if len(labels.spellings) < 2:
        hint = " A folder needs a subfolder for each class." * (not labels.spellings)
        found = listing(labels.spellings) or "none"
        raise ValueError(f"Training needs two classes or more, but it has {found}.{hint}")
    X, taken = None, dict[str, list[str]]()
    if table:
        schema, taken, X = _table_schema(table, target, choices)
    elif any(getattr(choices, kind) for kind in (DROPPED, NUMBER, CATEGORY, DATE, TEXT)):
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
    order, labelled = labels.values.argsort(), labels.codes >= 0
    schema.spellings = [labels.spellings[k] for k in order]
    X, codes = X if labelled.all() else X[labelled], labels.codes[labelled]
    leaks = find_leaks(Fields.of(X), schema.get_feature_names_out(), codes, labels.spellings)
    return Examples(X, labels.values[codes], schema, taken, [*records.notes, *labels.notes, *leaks])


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
    for kind in (DROPPED, NUMBER, CATEGORY, DATE, TEXT):
        names = getattr(choices, kind)
        for name in [names] if isinstance(names, str) else names:
            place = table.place(str(name))
            if place == target or kinds.setdefault(place, kind) != kind:
                raise ValueError(f"Column {table.names[place]!r} is named for two things.")
    return kinds


def _table_schema(
    table: Table, target: int | None, choices: Choices
) -> tuple[Schema, dict[str, list[str]], Matrix | None]:
    """Also the columns by kind and, if all are numbers, their matrix."""
    documents = table.labels is not None and table.header == ["file", "text"]
    kinds = {0: IDENTIFIER, 1: TEXT} if documents else _given_kinds(table, target, choices)
    others, values = [place for place in range(len(table.columns)) if place != target], {}
    unknown = [place for place in others if place not in kinds]
    for place, found in zip(unknown, table.each(partial(infer_kind, table), unknown), strict=True):
        kind, values[place] = found
        kinds[place] = NUMBER if choices.handwriting and kind != IDENTIFIER else kind
    if len(others) == 1 and kinds[others[0]] == IDENTIFIER and table.parse(others[0])[1].any():
        kinds[others[0]] = TEXT  # names or addresses, whose spelling is all there is to learn from
    used = [place for place in others if kinds[place] not in (DROPPED, IDENTIFIER, EMPTY)]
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
