"""Fit the learned metric's maps to parsed rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.threads import Team
from widemargin.estimators.folds import Split
from widemargin.features.fields import Fields
from widemargin.features.metric.columns import Category, number_axes, with_lengths
from widemargin.features.metric.learning import Learner, draw
from widemargin.features.metric.maps import LevelMap, NumberMaps
from widemargin.features.metric.objective import Targets

MOST_ROWS = 20_000  # that the lengths are learned from
MOST_FLAGS, ALL_FLAGS = 32, 600  # of one category's levels, and about those of all categories
MOST_MEANS = 4  # classes whose shares describe a level
NEGLIGIBLE = 0.002  # the shortest features, which together make this share of the spread, go
WILD = 8.0  # a target is held within this many times the range of its middle 80%
# The SVM that is most like the Gaussian process has about these multiples of 1 / noise as its C
# and, in regression, of the noise's standard deviation as its epsilon.
C_FACTOR, EPSILON_FACTOR = 1.2, 0.4


class Problem(NamedTuple):
    """Rows of positive weight, and what is to be predicted of them."""

    fields: Fields
    y: Any
    classes: bool
    weights: Floats
    groups: Indices | None


class FittedMaps(NamedTuple):
    """The maps, and what else their fit has found."""

    numbers: NumberMaps
    categories: list[LevelMap]
    features: list[Floats]  # of the training rows, a block for each of the maps
    spreads: Floats  # of each feature
    C: float
    epsilon: float


def fit_maps(problem: Problem, kernel: str, block_size: int, seed: int, team: Team) -> FittedMaps:
    """Learn the lengths on a sample of the rows, and drop the features that have next to none."""
    (targets, unit), rng = _targets(problem), np.random.default_rng(seed)
    categories, target_names = _categories(problem, targets, seed)
    rows = draw(targets.chances(), MOST_ROWS, rng)
    sample = targets[rows]
    axes, positions = number_axes(problem.fields.numbers[rows], sample.weights * sample.chances())
    maps = [positions]
    for each in categories:
        own, positions = each.axes(rows, sample.weights, axes[-1].family + 1 if axes else 0)
        axes, maps = axes + own, [*maps, positions]

    def mapped(maps: list[NumberMaps], rows: Any) -> list[Floats]:
        pairs = zip(maps[1:], categories, strict=True)
        return [
            maps[0](problem.fields.numbers[rows]),
            *(own(each.inputs(rows)) for own, each in pairs),
        ]

    places = np.hstack(mapped(maps, rows), dtype=np.float32)
    lengths = Learner(kernel, axes, places, sample, block_size, rng).run(team)
    kept, cuts = _worth_keeping(lengths.spreads), np.cumsum([len(m.columns) for m in maps])[:-1]
    maps = list(map(with_lengths, maps, np.split(lengths.values, cuts), np.split(kept, cuts)))
    tables = [c.level_map(own, target_names) for c, own in zip(categories, maps[1:], strict=True)]
    C, epsilon = C_FACTOR / lengths.noise / float(problem.weights.mean()), 0.0
    if not problem.classes:
        deviation = unit * math.sqrt(lengths.noise * lengths.amplitude)  # of the noise
        C, epsilon = C * deviation, EPSILON_FACTOR * deviation
    return FittedMaps(maps[0], tables, mapped(maps, slice(None)), lengths.spreads[kept], C, epsilon)


def _targets(problem: Problem) -> tuple[Targets, float]:
    """Return the codes of classes or standardised numbers, and the numbers' unit."""
    weights = (problem.weights / problem.weights.mean()).clip(1e-6)
    if problem.classes:
        return Targets(np.unique(problem.y, return_inverse=True)[1], weights, problem.groups), 1.0
    y = problem.y.astype(np.float64)
    low, high = np.quantile(y, [0.1, 0.9])
    if high > low:
        y = y.clip(low - WILD * (high - low), high + WILD * (high - low))
    y = y - y[0]  # so that a constant is exactly 0
    y -= np.average(y, weights=weights)
    unit = math.sqrt(np.average(y * y, weights=weights)) or 1.0
    return Targets(y / unit, weights, problem.groups), unit


def _categories(problem: Problem, targets: Targets, seed: int) -> tuple[list[Category], list[str]]:
    """Return the categories, and the names of the targets whose means describe their levels."""
    columns = problem.fields.categories.T
    if len(columns) == 0:
        return [], []
    Y, names, strata = targets.y[:, None], ["mean target"], np.zeros(len(targets.y), np.intp)
    if problem.classes:
        strata, sizes = targets.y, np.bincount(targets.y, targets.weights)
        common = np.argsort(-sizes, kind="stable")[:MOST_MEANS]
        common = common[1:] if len(sizes) == 2 else common
        Y = (strata[:, None] == common) - sizes[common] / sizes.sum()
        names = [f"share of {label}" for label in np.unique(problem.y)[common]]
    folds = Split(strata, seed, targets.groups).folds()
    flags = min(max(ALL_FLAGS // len(columns), 2), MOST_FLAGS)
    return [Category.of(cells, Y, targets.weights, folds, flags) for cells in columns], names


def _worth_keeping(spreads: Floats) -> Flags:
    order, kept = spreads.argsort(), np.empty(len(spreads), np.bool_)
    kept[order] = spreads[order].cumsum() > NEGLIGIBLE * spreads.sum()
    return kept
