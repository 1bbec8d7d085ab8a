"""Read what is to be predicted: classes, quantities, or which rows are novel."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.features.choices import Choices, TaskName
from widemargin.features.fields import Fields
from widemargin.features.kinds import CATEGORY, FEW_VALUES, MOSTLY
from widemargin.features.likeness import SIGNIFICANT, neighbours_within, pair_likeness, thinned
from widemargin.readers.labels import (
    MOST_CLASSES,
    Labels,
    find_label,
    label_key,
    respell,
    usual_positive,
)
from widemargin.readers.names import listing
from widemargin.readers.table import Table
from widemargin.selection.novelty import CLASSES

FEW_FRACTIONS = 10  # values such as 1.5 and 2.5 are classes if there are no more of them
_TAG_SEPARATOR = re.compile(r"[;,|]")
_PADDED = re.compile(r"0\d+")


@dataclass(frozen=True)
class Target:
    """A file's targets, as the task that they call for takes them."""

    task: TaskName
    known: Flags  # the rows that have one
    values: NDArray[Any]  # for those rows: labels, numbers, or 1 where a row is novel
    spellings: list[str] = field(default_factory=list)  # of the classes, in sorted order
    positive: int = 1  # of two classes, the place of the one to find
    normal: list[str] = field(default_factory=list)  # the labels of a novelty model's normal rows
    notes: list[str] = field(default_factory=list)


def take_target(column: Table | None, fields: Fields, choices: Choices) -> Target:
    """Read a table's only column as the target of these rows. Novelty needs none."""
    if choices.task == "novelty":
        if column is None or (choices.target is None and choices.positive is None):
            count = fields.shape[0]
            return Target("novelty", np.ones(count, np.bool_), np.zeros(count, np.intp), [*CLASSES])
        return novelty_target(Labels.of(column.text(0)), choices.positive)
    assert column is not None
    if column.header is None and not choices.exact_labels:
        _refuse_tags(column)  # in labels that a file brings, a comma is never a decimal mark
    if choices.task == "regress":
        return quantity_target(column)
    declared = column.kinds.get(column.names[0]) == CATEGORY
    declared |= column.header is None and choices.exact_labels
    if choices.task is None and not declared and (count := _count_of_quantities(column, fields)):
        target = quantity_target(column)
        target.notes.append(
            f"The target is a number with {count:,} ordered values, so this is regression. "
            "--task classify takes them as classes."
        )
        return target
    return _class_target(column, choices)


def quantity_target(column: Table) -> Target:
    """Read a table's only column as numbers, and name a cell that is none."""
    values = column.numbers([0])[:, 0]
    known = ~np.isnan(values)
    if not known.any():
        raise ValueError("None of its rows has a target.")
    lacking = np.count_nonzero(~known)
    notes = [f"Rows without a target are left out: {lacking:,}."] if lacking else []
    return Target("regress", known, values[known], notes=notes)


def novelty_target(labels: Labels, positive: str | None, normal: Sequence[str] = ()) -> Target:
    """Decide which labels mark novel rows: `positive`, or all but those known to be `normal`."""
    spellings, known = labels.spellings, labels.codes >= 0
    if not known.any():
        raise ValueError("None of its rows has a label.")
    keys = [label_key(each) for each in spellings]
    if positive is not None:
        if (novel := respell([str(positive)], spellings)[0]) not in spellings:
            raise ValueError(f"--positive names no label of {listing(spellings)}.")
        usual = [each for each in spellings if each != novel]
    elif set(keys) & (normal_keys := {CLASSES[0], *map(label_key, normal)}):
        usual = [each for each, key in zip(spellings, keys, strict=True) if key in normal_keys]
    elif set(keys) == {"-1", "1"}:  # some mark the normal rows with 1, and some the novel ones
        usual = spellings[:1]
    elif len(spellings) == 2:
        usual = [spellings[1 - usual_positive(spellings, np.bincount(labels.codes[known]))]]
    else:
        usual = [] if keys == [CLASSES[1]] else spellings[:1]  # the commonest
    is_novel = np.array([each not in usual for each in spellings], np.intp)
    notes = [*labels.notes]
    if positive is None and usual and not set(keys) <= set(CLASSES):
        notes.append(
            f"Rows labelled {listing(usual)} count as normal, and any others as novel; "
            "--positive names the novel label."
        )
    values = is_novel[labels.codes[known]]
    return Target("novelty", known, values, [*CLASSES], normal=usual, notes=notes)


def _class_target(column: Table, choices: Choices) -> Target:
    if not choices.exact_labels:
        _refuse_tags(column)
    labels = Labels.of(column.text(0), exact=choices.exact_labels)
    if len(labels.spellings) < 2:
        hint = (
            "--task novelty learns from one class."
            if labels.spellings
            else "A folder needs a subfolder for each class."
        )
        found = listing(labels.spellings) or "none"
        raise ValueError(f"Training needs two classes or more, but it has {found}. {hint}")
    known, order = labels.codes >= 0, labels.values.argsort()
    codes, spellings = labels.codes[known], [labels.spellings[k] for k in order]
    positive = 1
    if choices.positive is not None:
        positive = find_label(str(choices.positive), spellings)
    elif len(spellings) == 2:
        positive = usual_positive(spellings, np.bincount(codes)[order])
    return Target("classify", known, labels.values[codes], spellings, positive, notes=labels.notes)


def _refuse_tags(column: Table) -> None:
    """Labels are lists if most of their parts also occur in other labels."""
    labels = column.rows(thinned(np.arange(len(column)))).distinct(0)[0]
    parts = {each: {label_key(part) for part in _TAG_SEPARATOR.split(each)} for each in labels}
    lists = [each for each in labels if len(parts[each]) > 1]
    uses = Counter(part for tags in set(map(frozenset, parts.values())) for part in tags)
    shared = [uses[part] > 1 for each in lists for part in parts[each]]
    if shared and np.mean(shared) > 2 / 3:
        raise ValueError(
            f"Labels such as {lists[0]!r} are lists of tags, and a multi-label target cannot be "
            "trained. Train a model for each tag, or give --exact-labels to make each list a class."
        )


def _count_of_quantities(column: Table, fields: Fields) -> int:
    """Return the number of different values if they are quantities, and 0 if they are classes."""
    values, wrong = column.parse(0)
    rows = np.flatnonzero(~np.isnan(values) & ~wrong)
    levels, codes = np.unique(values[rows], return_inverse=True)
    if len(levels) < 3 or wrong.mean() > 1 - MOSTLY:
        return 0
    mostly_unique = len(levels) > min(len(rows) / 2, MOST_CLASSES)
    if (levels % 1).any():
        ordered = len(levels) > FEW_FRACTIONS or mostly_unique
    elif len(levels) <= FEW_VALUES or any(map(_PADDED.fullmatch, column.distinct(0)[0])):
        ordered = False
    else:
        ordered = mostly_unique or _is_ordered(levels, codes, rows, fields)
    return len(levels) if ordered else 0


def _is_ordered(levels: Floats, codes: Indices, rows: Indices, fields: Fields) -> bool:
    """Rows of neighbouring quantities are as alike as rows of one; rows of two codes are not."""
    first, second = neighbours_within(codes)
    same = pair_likeness(fields, rows[first], rows[second])
    telling = same * math.sqrt(len(first)) > SIGNIFICANT
    if not telling.any():
        if same.mean() * math.sqrt(len(first) * len(same)) < SIGNIFICANT:
            # The features say nothing, but codes usually count up from 0 or 1.
            return not (levels[0] in (0, 1) and levels[-1] - levels[0] == len(levels) - 1)
        telling[:] = True
    order, sizes = codes.argsort(kind="stable"), np.bincount(codes)
    lower = thinned(np.flatnonzero(codes < len(levels) - 1))
    draws = np.random.default_rng(0).integers(sizes[codes[lower] + 1])
    higher = order[sizes.cumsum()[codes[lower]] + draws]
    adjacent = pair_likeness(fields, rows[lower], rows[higher])
    return bool(adjacent[telling].sum() > same[telling].sum() / 2)
