"""Confidence sequences: intervals that hold at every look, however often one looks.

They come from Robbins's normal mixture (1970) with an estimated variance, which Waudby-Smith,
Arbour, Sinha, Kennedy and Ramdas (2024) show to be valid once there are enough units.
"""

import math

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.selection.intervals import Estimate

RISK = 0.05  # that an interval ever misses the truth
LIKELY_EFFECT = 0.04  # differences of about this size are found soonest
FEWEST_UNITS = 30  # in each arm
SPLIT_RISK = 0.001


def unit_means(units: Indices, values: Floats) -> Floats:
    """A unit's outcomes depend on each other, so together they count once. Units count from 0."""
    counts = np.bincount(units)
    means: Floats = np.bincount(units, values, len(counts))[counts > 0] / counts[counts > 0]
    return means


def difference_of_arms(units: Indices, in_second: Flags, right: Floats) -> Estimate:
    """The second arm's accuracy less the first's. Each unit is in one arm."""
    first, second = (unit_means(units[arm], right[arm]) for arm in (~in_second, in_second))
    if min(len(first), len(second)) == 0:
        return Estimate(0.0, -1.0, 1.0)
    variance = _variance_of_mean(first, 0) + _variance_of_mean(second, 0)
    return _sequence(second.mean() - first.mean(), variance, min(len(first), len(second)))


def paired_difference(units: Indices, gains: Floats) -> Estimate:
    """The mean of gains from −1 to 1, where both models have answered each request."""
    means = unit_means(units, gains)
    if len(means) == 0:
        return Estimate(0.0, -1.0, 1.0)
    return _sequence(means.mean(), _variance_of_mean(means, -1), len(means))


def split_holds(chosen: int, units: int, share: float) -> bool:
    """Whether this many of the units can have been drawn at this share."""
    if units * min(share, 1 - share) < 10:
        return True
    return abs(chosen / units - share) <= _reach(share * (1 - share) / units, SPLIT_RISK)


def _variance_of_mean(values: Floats, least: float) -> float:
    """With a further unit at either extreme, so that a lucky start proves nothing."""
    return float(np.append(values, [least, 1.0]).var(ddof=1)) / len(values)


def _reach(variance: float, risk: float) -> float:
    gain = LIKELY_EFFECT**2 / variance
    return math.sqrt(variance * (1 + 1 / gain) * math.log((1 + gain) / risk**2))


def _sequence(value: float, variance: float, units: int) -> Estimate:
    reach = _reach(variance, RISK) if units >= FEWEST_UNITS else 2.0
    return Estimate(float(value), float(max(value - reach, -1)), float(min(value + reach, 1)))
