"""Choose the split under which held-out rows are as new to a model as later data will be."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import chdtrc

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.folds import Split, TimeSplit
from widemargin.features.choices import Choices
from widemargin.features.columns import GROUP
from widemargin.features.dates import PARTS
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.kinds import DATE, FEW_VALUES, MOSTLY, NUMBER
from widemargin.features.likeness import (
    MOST_COLUMNS,
    SIGNIFICANT,
    likeness,
    rank_scores,
    sketch,
    thinned,
)
from widemargin.readers.names import name_key

MANY_COPIES = 0.1  # of the rows, from which the split is named after them
COMMON_ROW = 0.05  # a row with this share of a table is a common case, which new data has too
# Rows drift if this share of their measurements has this correlation from one row to the next.
DRIFTS = ((0.1, 0.92), (0.5, 0.75))
PERIODS = 4  # stretches of time, between which the target's behaviour is compared
FALSE_FINDINGS = 1e-4  # the chance that independent rows seem to change between those
_BIRTH = re.compile(r"birth|born|dob")
_PLACE = re.compile(r"lat|latitude|lon|lng|long|longitude")  # a file in order of these is a map
_TIMESTAMP = re.compile(r".*timestamp|unixtime|epoch")


def choose_split(examples: Examples, strata: Indices, choices: Choices, seed: int) -> Split:
    """Follow the user's choice, or else look for groups, order in time, and copies."""
    if choices.split == "random":
        return Split(strata, seed, reason="--split random asks for it")
    if examples.groups is not None:
        name = examples.taken[GROUP][0]
        reason = f"{name!r} is a repeating identifier"
        if choices.group is not None:
            reason = f"--group names {name!r}"
        return Split(strata, seed, examples.groups, "group", reason)
    if examples.times is not None:
        return _by_time(strata, seed, examples.times, f"--time names {choices.time!r}")
    fields = Fields.of(examples.X)
    originals = _originals(fields, examples.y)
    if choices.split == "time":
        return _by_time(strata, seed, originals, "--split time takes the rows in the file's order")
    distinct = np.flatnonzero(originals == np.arange(len(originals)))
    for name, times in _clocks(examples).items():
        order = np.random.default_rng(0).permutation(distinct[~np.isnan(times[distinct])])
        order = order[times[order].argsort(kind="stable")]  # equal times in no particular order
        if _targets_persist(examples, order) or _targets_change(examples, order):
            reason = f"rows that are close in {name!r} are more alike than chance"
            return _by_time(strata, seed, times, reason)
    if _drifts_in_file_order(examples, distinct):
        reason = "rows that are close in the file are more alike than chance"
        return _by_time(strata, seed, originals, reason)
    if (copies := len(originals) - len(distinct)) == 0:
        return Split(strata, seed, reason="no groups, copies or order in time were found")
    kind = "copies" if copies >= MANY_COPIES * len(originals) else "random"
    reason = f"each copy of a row ({copies:,} in all) stays with its original"
    return Split(strata, seed, originals, kind, reason)


def _by_time(strata: Indices, seed: int, times: Floats | Indices, reason: str) -> TimeSplit:
    """A row without a time counts as the earliest, so it is never held out."""
    moments = np.unique(np.nan_to_num(times, nan=-np.inf), return_inverse=True)[1]
    return TimeSplit(strata, seed, moments, reason=reason)


def date_places(examples: Examples) -> range:
    """Return the places of the dates' parts among the numbers."""
    kinds = examples.schema.kinds or []
    return range(kinds.count(NUMBER), kinds.count(NUMBER) + len(PARTS) * kinds.count(DATE))


def _clocks(examples: Examples) -> dict[str, Floats]:
    """Return the columns that may say when a row arose. One that the file follows comes first."""
    numbers, dates = Fields.of(examples.X).numbers, date_places(examples)
    places = dict(zip(examples.taken.get(DATE, []), dates[:: len(PARTS)], strict=True))
    if not examples.schema.handwriting:
        for place, name in enumerate(examples.taken.get(NUMBER, [])):
            if _TIMESTAMP.fullmatch(name_key(name)):
                places[name] = place
    clocks = {
        name: times
        for name, place in places.items()
        if not _BIRTH.search(name_key(name))
        and np.isfinite(times := numbers[:, place]).mean() >= MOSTLY
        and len(np.unique(times)) >= FEW_VALUES / 2
    }
    return dict(sorted(clocks.items(), key=lambda item: not _is_sorted(item[1])))


def _is_sorted(values: Floats) -> bool:
    """Say whether nearly all changes go one way, as in a few sorted files put together."""
    rises, falls = np.count_nonzero(np.diff(values) > 0), np.count_nonzero(np.diff(values) < 0)
    return bool(max(rises, falls) >= MOSTLY * (rises + falls))


def _target_scores(examples: Examples, rows: Indices) -> Floats:
    """Return standardised columns that stand for the target: its rank, or a flag for each class."""
    y = examples.y[rows]
    if y.dtype.kind == "f":
        return rank_scores(y[:, None])
    codes = pd.factorize(y)[0]
    commonest = np.argsort(-np.bincount(codes))[: min(codes.max(), 10) or 1]
    return rank_scores((codes[:, None] == commonest) * 1.0)


def behaviour(examples: Examples, rows: Indices, clocks: Sequence[int]) -> Floats:
    """Return standardised columns whose means are the target's level and its ties to the features.

    The numbers at the places `clocks` are left out.
    """
    fields, targets = Fields.of(examples.X)[rows], _target_scores(examples, rows)
    if len(clocks):
        fields = replace(fields, numbers=np.delete(fields.numbers, clocks, axis=1))
    columns = np.hstack([targets, targets[:, :1] * rank_scores(sketch(fields))])
    return np.asarray((columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-9))


def _targets_persist(examples: Examples, order: Indices) -> bool:
    """Say whether each row's target resembles the next one's. Without targets, all do."""
    if (examples.y == examples.y[0]).all():
        return True
    starts = thinned(np.arange(len(order) - 1), 20_000)
    if len(starts) < FEW_VALUES:
        return False
    first, second = np.split(_target_scores(examples, order[np.append(starts, starts + 1)]), 2)
    return bool((first * second).mean() * math.sqrt(len(starts)) > SIGNIFICANT)


def _targets_change(examples: Examples, order: Indices) -> bool:
    """Say whether the target, or its relation to a feature, differs between periods."""
    rows = thinned(order)
    if len(rows) < FEW_VALUES:
        return False
    columns = behaviour(examples, rows, date_places(examples))
    chi_squares = sum(len(p) * p.mean(axis=0) ** 2 for p in np.array_split(columns, PERIODS))
    return bool(chdtrc(PERIODS - 1, np.max(chi_squares)) * columns.shape[1] < FALSE_FINDINGS)


def _drifts_in_file_order(examples: Examples, rows: Indices) -> bool:
    """Say whether the measurements wander from row to row, and the target with them.

    Sorting also makes neighbours alike, but no more so than rows a little further apart.
    """
    numbers, y = Fields.of(examples.X).numbers, examples.y[rows]
    if sp.issparse(numbers) or len(rows) < 2 * FEW_VALUES or _is_sorted_by_target(y):
        return False
    names = enumerate(examples.taken.get(NUMBER, []))
    others = [*date_places(examples), *(k for k, n in names if _PLACE.fullmatch(name_key(n)))]
    plain = np.setdiff1d(np.arange(numbers.shape[1]), others)
    places, gap = thinned(plain, MOST_COLUMNS), max(len(rows) // 30, 10)
    starts = thinned(np.arange(len(rows) - gap))
    here, next_rows, far_rows = (numbers[np.ix_(rows[starts + k], places)] for k in (0, 1, gap))
    measured = np.array([len(np.unique(column)) > FEW_VALUES for column in here.T], np.bool_)
    if not (measured.any() and _targets_persist(examples, rows)):
        return False
    near, far = likeness(here, next_rows), likeness(here, far_rows)
    rises, falls = (next_rows > here).sum(axis=0), (next_rows < here).sum(axis=0)
    wandering = (1 - near < (1 - far) / 2) & (np.maximum(rises, falls) < MOSTLY * (rises + falls))
    return any((wandering & (near >= least))[measured].mean() >= share for share, least in DRIFTS)


def _is_sorted_by_target(y: np.ndarray) -> bool:
    if y.dtype.kind == "f":
        return _is_sorted(y)
    runs, classes = 1 + np.count_nonzero(y[1:] != y[:-1]), len(pd.unique(y))
    return bool(classes > 1 and runs <= 3 * classes)


def _originals(fields: Fields, y: np.ndarray) -> Indices:
    """Return the number of the row that each is a copy of, which for most is its own.

    Equal rows are no copies if a few categories would give as many by chance, or if their
    targets differ as those of separate cases do.
    """
    own = np.arange(len(y))
    keys = pd.factorize(_hashes(fields))[0]
    sizes, firsts = np.bincount(keys), np.unique(keys, return_index=True)[1]
    common = sizes[keys] > max(COMMON_ROW * len(y), FEW_VALUES)
    originals = np.where(common, own, firsts[keys])
    copies = np.flatnonzero(originals != own)
    if len(copies) == 0 or _has_measurements(fields[thinned(firsts, 200)]):
        return originals
    shuffled = np.random.default_rng(0).permutation(y)
    disagreeing = np.mean(y[copies] != y[originals[copies]]) > 0.1 * np.mean(y != shuffled)
    by_chance = len(y) - len(pd.unique(_hashes(fields, shuffled=True))) > len(copies) / 3
    return own if disagreeing or by_chance or len(firsts) < len(y) / FEW_VALUES else originals


def _has_measurements(distinct_rows: Fields) -> bool:
    """Say whether two columns each tell nearly all rows apart, so that no match is chance."""
    numbers = distinct_rows.numbers
    if sp.issparse(numbers) or len(numbers) < 2 * FEW_VALUES:
        return False
    changes = np.count_nonzero(np.diff(np.sort(np.nan_to_num(numbers), axis=0), axis=0), axis=0)
    return bool(np.count_nonzero(changes >= MOSTLY * len(numbers)) >= 2)


def _hashes(fields: Fields, *, shuffled: bool = False) -> Floats:
    """Return a random linear function of each row.

    With `shuffled` it is that of a table whose columns are independent, and whose texts,
    pictures and sparse rows all differ.
    """
    random, count = np.random.default_rng(0), fields.shape[0]
    words = [pd.factorize(column)[0] for column in (*fields.categories.T, *fields.texts.T)]
    numbers, total = fields.numbers, np.zeros(count)
    if shuffled:
        if sp.issparse(numbers) or fields.texts.size or fields.vectors.size:
            return random.random(count)
        for column in (*numbers.T, *words):
            total += random.permutation(np.nan_to_num(column, nan=math.pi)) * random.random(1)
        return total
    for block in (numbers, fields.vectors, np.array(words).reshape(len(words), count).T):
        factors = random.random(block.shape[1])
        if sp.issparse(block):
            total += block @ factors
            continue
        # BLAS may round equal rows differently, and NumPy's sum does not.
        for start in range(0, count, step := 1 + 2**18 // (1 + block.shape[1])):
            terms = block[start : start + step] * factors
            terms[np.isnan(terms)] = math.pi
            total[start : start + step] += terms.sum(axis=1)
    return total
