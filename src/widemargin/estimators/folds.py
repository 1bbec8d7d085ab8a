"""Divide rows into those that a model is fitted on and those that it is judged on."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices

Fold: TypeAlias = tuple[Indices, Indices]  # the training rows and the test rows

FOLDS = 5
MOST_HELD_OUT = 50_000  # enough to know an accuracy to ±0.4 points
FIRST_WINDOW = 1 / 3  # of the rows, on which the earliest of the forward folds is fitted
BLOCKS = 6  # stretches of time that an interval counts: long ones, so that they are independent
FEW_ROWS = 1000  # get five folds; with more, two thirds of the rows make much the same model
FIRST_FOLD = 2500  # rows, which are often enough


@dataclass(frozen=True, repr=False)
class Split:
    """A random, stratified division of rows that keeps each unit of them on one side.

    Held-out rows, folds and the units that intervals count all come from one split, so a
    dependence between rows is respected everywhere. Every class keeps a row to train on.
    """

    strata: Indices  # each row's class, or 0 where there are no classes
    seed: int = 0
    units: Indices | None = None  # each row's group; by default a row is its own
    kind: str = "random"  # or, if they matter, what the units are: "group", "copies" or "time"
    reason: str = ""  # why it was chosen, for the user

    def __getitem__(self, rows: Any) -> Self:
        """Return the same kind of split for some of the rows."""
        units = None if self.units is None else self.units[rows]
        return replace(self, strata=self.strata[rows], units=units)

    @property
    def n_units(self) -> int:
        """The number of rows or groups that can be told apart."""
        return len(self.strata if self.units is None else np.unique(self.units))

    def held_out(self, share: float) -> Flags:
        """Mark about this share of each class."""
        unit_of_row, strata = self._stratified_units()
        ranks, sizes = shuffled_ranks(strata, self.seed)
        share = min(share, MOST_HELD_OUT / len(strata))
        held = ranks < np.minimum(np.rint(share * sizes), sizes - 1)
        return self._sparing_classes(held[unit_of_row])

    def folds(self, enough: float = math.inf, count: int = FOLDS) -> list[Fold]:
        """Return up to `count` folds, or the first that test `enough` rows. Few rows give none."""
        folds = self._all_folds(count)
        tested = np.cumsum([len(test) for _, test in folds])
        return folds[: 1 + tested.searchsorted(enough)]

    def _all_folds(self, count: int) -> list[Fold]:
        unit_of_row, strata = self._stratified_units()
        presences = np.unique(self.strata * len(strata) + unit_of_row) // len(strata)
        two_largest = np.sort(np.unique(presences, return_counts=True)[1])[-2:]  # in units
        count = min(count, int(two_largest[0]))  # so that each fold tests two classes or more
        return self.dealt(count) if count >= 2 else []

    def dealt(self, count: int) -> list[Fold]:
        """Deal each class's units out to so many folds, of which some may test just one class."""
        unit_of_row, strata = self._stratified_units()
        ranks, sizes = shuffled_ranks(strata, self.seed)
        numbers = np.where(sizes > 1, (ranks + strata) % count, -1)[unit_of_row]
        tests = (self._sparing_classes(numbers == number) for number in range(count))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()]

    def sample(self, size: float) -> Indices:
        """Draw about this many rows, with enough of each class to fill the folds."""
        ranks, sizes = shuffled_ranks(self.strata, self.seed)
        return np.flatnonzero(ranks < np.maximum(size / len(ranks) * sizes, FOLDS))

    def independent_units(self) -> Indices | None:
        """Number the sets of rows that a confidence interval may take to be independent."""
        return None if self.kind == "random" else self.units

    def _stratified_units(self) -> tuple[Indices, Indices]:
        """Return each row's unit, numbered from 0, and each unit's rarest class."""
        if self.units is None:
            return np.arange(len(self.strata)), self.strata
        unit_of_row = np.unique(self.units, return_inverse=True)[1]
        rarest_first = np.bincount(self.strata)[self.strata].argsort(kind="stable")
        leaders = np.unique(unit_of_row[rarest_first], return_index=True)[1]
        return unit_of_row, self.strata[rarest_first[leaders]]

    def _sparing_classes(self, held: Flags) -> Flags:
        """Give back to training the first unit of each class that would be held out whole."""
        if self.units is None:
            return held
        lost = np.setdiff1d(self.strata[held], self.strata[~held])
        spared = [self.units[self.strata == stratum].min() for stratum in lost]
        kept: Flags = held & ~np.isin(self.units, spared)
        return kept


@dataclass(frozen=True, repr=False)
class TimeSplit(Split):
    """Holds out the latest rows, and folds forward in time. A unit is a moment's rank in time."""

    kind: str = "time"

    def held_out(self, share: float) -> Flags:
        """Mark about this share of the rows, the latest."""
        share = min(share, MOST_HELD_OUT / len(self.strata))
        progress = self._progress()
        if share == 0 or progress.max() == 0:
            return np.zeros(len(progress), np.bool_)
        return self._sparing_classes(progress >= min(1 - share, progress.max()))

    def _all_folds(self, count: int) -> list[Fold]:
        """Each is tested on the stretch that follows its training rows. The latest comes first."""
        edges = np.linspace(FIRST_WINDOW, 1, count + 1)[:-1]
        stretches = edges.searchsorted(self._progress(), side="right")
        folds = []
        for stretch in range(count, 0, -1):
            later = self._sparing_classes(stretches >= stretch)
            if (test := later & (stretches == stretch)).any():
                folds.append((np.flatnonzero(~later), np.flatnonzero(test)))
        return folds if len(folds) > 1 else []

    def independent_units(self) -> Indices:
        """Number the blocks of consecutive rows."""
        return (self._progress() * BLOCKS).astype(np.intp)

    def _progress(self) -> Floats:
        """Return, for each row, the share of the rows that are earlier."""
        assert self.units is not None
        return np.sort(self.units).searchsorted(self.units) / len(self.units)


def shuffled_ranks(codes: Indices, seed: int) -> tuple[Indices, Indices]:
    """Return each row's place in a shuffle of its class, and the size of that class."""
    order = np.random.default_rng(seed).permutation(len(codes))
    order, sizes = order[codes[order].argsort(kind="stable")], np.bincount(codes)
    ranks = np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[order]]
    return ranks, sizes[codes]


def calibration_split(codes: Indices, weights: Floats, seed: int) -> list[Fold]:
    """Return random folds of the rows that have weight. The first of many rows is often enough.

    A class's only row cannot be held out, so the first fold both trains on it and tests it.
    """
    rows = np.flatnonzero(weights > 0)
    count = FOLDS if len(rows) < FEW_ROWS else min(max(len(rows) // FIRST_FOLD, 3), 6)
    folds = Split(codes[rows], seed).dealt(count) or [(np.arange(len(rows)), rows[:0])]
    (train, test), *others = [(rows[a], rows[b]) for a, b in folds]
    untested = np.setdiff1d(rows, np.concatenate([test, *(each for _, each in others)]))
    return [(train, np.union1d(test, untested)), *others]
