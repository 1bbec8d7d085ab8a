"""Turn a table's columns into the axes that get lengths, and the lengths into fitted maps.

A number is one axis, cut at its quantiles, and its being missing is another. A category has an
axis for each of its common levels, and one for the mean target of a row's level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.estimators.folds import Fold
from widemargin.features.metric.learning import Axis
from widemargin.features.metric.maps import LevelMap, NumberMaps

STRETCHES = 32  # of a number
PRIOR_ROWS = 10.0  # at the overall mean, which are added to each level's rows
_FLAG = np.array([0.0, 1.0])


def knots_of(values: Floats, weights: Floats) -> Floats:
    """Return the distinct values or, if they are many, some at about equal steps of rank."""
    present = ~np.isnan(values)
    distinct, codes = np.unique(values[present], return_inverse=True)
    if len(distinct) <= STRETCHES + 1:
        return distinct
    # The root keeps one very common value, often 0, from taking most of the knots.
    ranks = np.sqrt(np.bincount(codes, weights[present])).cumsum()
    inner = ranks.searchsorted(np.linspace(0, ranks[-1], STRETCHES + 1)[1:-1])
    return np.asarray(distinct[np.unique([0, *inner, len(distinct) - 1])])


def positions_along(axes: Sequence[Axis], columns: Any, fills: Any) -> NumberMaps:
    """Return the maps that take each axis's k-th knot to k, and a missing value to its fill's."""
    counts = np.array([len(axis.knots) for axis in axes], np.intp)
    places = np.minimum(np.arange(STRETCHES + 1), counts[:, None] - 1)
    knots = np.array([axis.knots[own] for axis, own in zip(axes, places, strict=True)])
    maps = NumberMaps(
        columns=np.arange(len(axes)),
        knots=knots.reshape(places.shape),
        values=places.astype(np.float64),
        missing=np.zeros(len(axes)),
    )
    missing = maps(np.array([fills], np.float64))[0]
    return replace(maps, columns=np.array(columns, np.intp), missing=missing)


def with_lengths(positions: NumberMaps, values: Floats, kept: Flags) -> NumberMaps:
    """Return the `kept` maps, each followed by the one from positions to these values of knots."""
    places = np.arange(values.shape[1])

    def through(given: Floats) -> Floats:
        images = [np.interp(each, places, own) for each, own in zip(given, values, strict=True)]
        return np.array(images).reshape(given.shape)[kept]

    return NumberMaps(
        columns=positions.columns[kept],
        knots=positions.knots[kept],
        values=through(positions.values),
        missing=through(positions.missing),
    )


def number_axes(numbers: Floats, weights: Floats) -> tuple[list[Axis], NumberMaps]:
    """Return the axes of the numbers that vary, and the maps from numbers to positions."""
    axes, columns, fills, flags = list[Axis](), [], [], []
    for column, values in enumerate(np.ascontiguousarray(numbers.T)):
        gaps, knots = np.isnan(values), knots_of(values, weights)
        if len(knots) > 1:
            axes.append(Axis(knots, family=len(axes)))
            columns.append(column)
            fills.append(np.sort(values[~gaps])[np.count_nonzero(~gaps) // 2])
        if gaps.any() and not gaps.all():
            flags.append(len(axes))
            axes.append(Axis(_FLAG, family=len(axes)))
            columns.append(column)
            fills.append(1.0)
    positions = positions_along(axes, columns, fills)
    positions.values[flags] = 0
    return axes, positions


@dataclass(frozen=True)
class Category:
    """A category during the fit. Its inputs are flags of levels, and then mean targets."""

    levels: dict[str, int]  # the most common first
    codes: Indices  # of each row
    flagged: int  # the number of levels that have a flag
    means: Floats  # [level, target], and a last row for any other level
    held_out_means: Floats  # [row, target], from rows of the other folds

    @classmethod
    def of(cls, cells: Any, Y: Floats, weights: Floats, folds: list[Fold], most_flags: int) -> Self:
        """Count a column's levels, and average the centred targets Y [row, target] by level."""
        codes, names = pd.factorize(cells, sort=True)
        order = np.argsort(-np.bincount(codes, weights), kind="stable")
        codes, count = order.argsort()[codes], len(names)
        levels = {name: place for place, name in enumerate(names[order].tolist())}
        flagged = count - 1 if count <= 2 else min(count, most_flags)
        Y = Y if count > 2 else Y[:, :0]  # a flag says all there is to say of two levels

        def means_of(rows: Any) -> Floats:
            own, shares = codes[rows], weights[rows]
            sums = [np.bincount(own, shares * target, count + 1) for target in Y[rows].T]
            sizes = np.bincount(own, shares, count + 1) + PRIOR_ROWS
            return np.asarray((np.reshape(sums, (-1, count + 1)) / sizes).T)

        # A mean that held a row's own target would look far more useful than it is.
        held_out = np.zeros(Y.shape)
        for train, test in folds:
            held_out[test] = means_of(train)[codes[test]]
        return cls(levels, codes, flagged, means_of(slice(None)), held_out)

    def inputs(self, rows: Any) -> Floats:
        """Return the inputs of some training rows."""
        flags = self.codes[rows, None] == np.arange(self.flagged)
        return np.hstack([flags, self.held_out_means[rows]])

    def axes(self, rows: Indices, weights: Floats, family: int) -> tuple[list[Axis], NumberMaps]:
        """Return axes in `family` and the next one, and the maps from inputs to positions."""
        axes = [Axis(_FLAG, family, size=1.0 if self.flagged == 1 else 0.5)] * self.flagged
        columns = list(range(self.flagged))
        for column, means in enumerate(self.held_out_means[rows].T, self.flagged):
            if len(knots := knots_of(means, weights)) > 1:
                axes.append(Axis(knots, family + 1))
                columns.append(column)
        return axes, positions_along(axes, columns, np.zeros(len(axes)))

    def level_map(self, maps: NumberMaps, target_names: Sequence[str]) -> LevelMap:
        """Tabulate the fitted maps of its inputs for every level."""
        table = np.hstack([np.eye(len(self.means), self.flagged), self.means])
        flagged = list(self.levels)[: self.flagged]
        names = [f" = {level}" if level else " is missing" for level in flagged]
        names += [f" ({name} of its level)" for name in target_names]
        levels = self.levels if len(maps.columns) else {}
        values = maps(table[-len(levels) - 1 :])
        return LevelMap(levels=levels, values=values, names=[names[k] for k in maps.columns])
