"""Keep time itself from misleading a model about later rows.

With the time as a feature, a kernel learns what happened when, which says nothing of the rows to
come, and those lie beyond its reach. So the time is only kept for a steady trend, held within its
training range, and a cycle is only kept if the rows have been through it twice.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats
from widemargin.estimators.folds import Split, TimeSplit
from widemargin.features.dates import PARTS
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.likeness import rank_scores, thinned
from widemargin.training.splits import behaviour, date_places

COUNTING = 0.95  # a number's rank correlation with time, from which it is a clock too
STRETCHES, STEADY = 12, 4.0  # a trend across this many stretches needs this t statistic
LASTING = 1 / 3  # and this share of its slope in their later half
_DAYS = {"month": 365, "weekday": 7, "hour": 1}  # in each cycle of a date


def clock_places(examples: Examples, split: Split) -> list[int]:
    """List the numbers that later rows would push beyond their range: dates, and what counts up."""
    return sorted({*date_places(examples), *_counters(examples, split)})


def without_idle_clocks(examples: Examples, split: Split, hold_out: float) -> Any:
    """Return the examples' fields with such numbers made constant, so that no model uses them.

    The targets of the share that will be held out have no say in it.
    """
    if not (counters := _counters(examples, split)):
        return examples.X
    fields, dates = Fields.of(examples.X), date_places(examples)
    assert split.units is not None
    order = split.units.argsort(kind="stable")
    order = thinned(order[~split.held_out(hold_out)[order]])
    idle = [] if _has_trend(behaviour(examples, order, counters)) else counters
    for first in dates[:: len(PARTS)]:
        span = np.fmax.reduce(days := fields.numbers[:, first]) - np.fmin.reduce(days)
        cycles = enumerate(PARTS[1:], first + 1)
        idle = idle + [place for place, part in cycles if span < 2 * _DAYS[part.split()[0]]]
    others = (fields.categories, fields.texts, fields.vectors)
    if not idle or (
        len(set(idle)) == fields.numbers.shape[1] and not any(each.size for each in others)
    ):
        return examples.X
    numbers = fields.numbers.copy()
    numbers[:, idle] = 0
    return replace(fields, numbers=numbers) if examples.X is fields else numbers


def _counters(examples: Examples, split: Split) -> list[int]:
    """List the numbers that rise or fall with the time that the rows are split by."""
    numbers = Fields.of(examples.X).numbers
    if not isinstance(split, TimeSplit) or split.units is None or sp.issparse(numbers):
        return []
    rows = thinned(np.arange(len(split.units)))
    moments = rank_scores(split.units[rows, None].astype(np.float64))
    trends = np.abs((rank_scores(numbers[rows]) * moments).mean(axis=0))
    return list(np.flatnonzero(trends > COUNTING).tolist())


def _has_trend(columns: Floats) -> bool:
    """Say whether any column's means over successive stretches lie along a slope, to the end.

    A season's rise or fall also has a slope, but levels off.
    """
    if len(columns) < STRETCHES:
        return False
    means = np.array([each.mean(axis=0) for each in np.array_split(columns, STRETCHES)])
    means, steps = means - means.mean(axis=0), np.arange(STRETCHES) - (STRETCHES - 1) / 2
    explained = (steps @ means) ** 2 / (steps @ steps)
    unexplained = ((means**2).sum(axis=0) - explained) / (STRETCHES - 2)
    slope, late = (np.polyfit(steps[k:], means[k:], 1)[0] for k in (0, STRETCHES // 2))
    lasting = late * slope > LASTING * slope**2
    return bool((lasting & (explained > STEADY**2 * unexplained + 1e-12)).any())
