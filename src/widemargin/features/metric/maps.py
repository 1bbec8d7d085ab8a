"""The fitted form of the learned metric: plain maps, each of which reads one column."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.models.base import check_array_field


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberMaps:
    """Monotone, piecewise linear maps of numbers, one for each feature.

    A map is flat beyond its outer knots. One with fewer knots than the others repeats its last.
    The flag of a missing number is a map whose values are all 0.
    """

    columns: Indices  # the number that each feature reads
    knots: Floats  # [feature, knot], which never fall
    values: Floats  # [feature, knot]
    missing: Floats  # each feature's value for a missing number

    def __post_init__(self) -> None:
        check_array_field("columns", self.columns, "i", None)
        check_array_field("knots", self.knots, "f", len(self.columns), None)
        check_array_field("values", self.values, "f", *self.knots.shape)
        check_array_field("missing", self.missing, "f", len(self.columns))
        if self.knots.shape[1] < 2 or self.columns.min(initial=0) < 0:
            raise ValueError("a map needs a column and two knots")

    def __call__(self, numbers: Floats) -> Floats:
        """Return the features [row, feature] of these numbers [row, column]."""
        features = np.take(numbers, self.columns, axis=1).astype(np.float64, order="C", copy=False)
        _interpolate(self.knots, self.values, self.missing, features)
        return features


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelMap:
    """The features of one category, as a table with a row for each level."""

    levels: dict[str, int]  # each level's row
    values: Floats  # [row, feature]; the last row is for any other level
    names: list[str]  # what each feature adds to the name of its column

    def __post_init__(self) -> None:
        check_array_field("values", self.values, "f", len(self.levels) + 1, len(self.names))
        if sorted(self.levels.values()) != list(range(len(self.levels))):
            raise ValueError("each level needs a row of its own")

    def __call__(self, cells: Any) -> Floats:
        """Return the features [row, feature] of these cells."""
        return self.values[level_codes(self.levels, cells)]


def level_codes(levels: dict[str, int], cells: Any) -> Indices:
    """Return each cell's row in a table of levels, whose last row is for any other level."""
    return np.fromiter(map(levels.get, cells.tolist(), repeat(len(levels))), np.intp, len(cells))


@compiled
def _interpolate(knots: Floats, values: Floats, missing: Floats, features: Floats) -> None:
    """Replace each number in `features` by its image."""
    last = knots.shape[1] - 1
    for i in range(features.shape[0]):
        for f in range(features.shape[1]):
            x, k = features[i, f], 0
            for inner in range(1, last):  # counting vectorises, where a search would mispredict
                k += x > knots[f, inner]
            low, high = knots[f, k] / 2, knots[f, k + 1] / 2  # halves cannot overflow
            share = min(max((x / 2 - low) / (high - low), 0.0), 1.0) if high > low else 0.0
            image = values[f, k] + share * (values[f, k + 1] - values[f, k])
            features[i, f] = missing[f] if np.isnan(x) else image
