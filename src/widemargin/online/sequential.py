"""Confidence sequences: intervals that hold at every look, however often one looks.

They come from Robbins's normal mixture (1970) with an estimated variance, which Waudby-Smith,
Arbour, Sinha, Kennedy and Ramdas (2024) show to be valid once there are enough units.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.selection.intervals import Estimate

RISK = 0.05  # that an interval ever misses the truth
FEWEST_UNITS = 30  # in each arm, before the normal approximation is trusted
SPLIT_RISK = 0.001  # that a sound split is ever called a mismatch
FEWEST_EXPECTED = 10  # units in the smaller arm, before the split is judged
MOST_GROWTH = 100.0  # of the units, beyond which a forecast means nothing


@dataclass(frozen=True)
class Scale:
    """The size of some scores, which start at 0."""

    largest: float  # of those that are known
    likely_effect: float  # differences of about this size are found soonest
    bound: float  # that no difference can exceed

    @classmethod
    def of_errors(cls, errors: Floats) -> Self:
        """Take the scale of unbounded scores from the scores themselves."""
        if not errors.any():
            return cls(1.0, 0.1, math.inf)
        return cls(float(errors.max()), 0.1 * float(errors.mean()), math.inf)


SHARES = Scale(largest=1.0, likely_effect=0.04, bound=1.0)


@dataclass(frozen=True)
class MeanDifference:
    """The second model's mean score less the first's, where each unit counts once."""

    value: float  # NaN while an arm has no unit
    variance: float  # of `value`
    units: int  # in the smaller arm
    scale: Scale

    @classmethod
    def of_arms(cls, units: Indices, in_second: Flags, scores: Floats, scale: Scale) -> Self:
        """Compare two groups of units, each of which one model has answered."""
        first, second = (unit_means(units[arm], scores[arm]) for arm in (~in_second, in_second))
        if (count := min(len(first), len(second))) == 0:
            return cls(math.nan, math.inf, 0, scale)
        variance = sum(_variance_of_mean(arm, 0, scale.largest) for arm in (first, second))
        return cls(float(second.mean() - first.mean()), variance, count, scale)

    @classmethod
    def of_pairs(cls, units: Indices, gains: Floats, scale: Scale) -> Self:
        """Compare two models that have both answered each row, from the second's gains."""
        if len(means := unit_means(units, gains)) == 0:
            return cls(math.nan, math.inf, 0, scale)
        variance = _variance_of_mean(means, -scale.largest, scale.largest)
        return cls(float(means.mean()), variance, len(means), scale)

    @property
    def estimate(self) -> Estimate:
        """The value and its confidence interval, which is the whole range with too few units."""
        bound = self.scale.bound
        if self.units < FEWEST_UNITS:
            return Estimate(self.value, -bound, bound)
        reach = _half_width(self.variance, self.scale.likely_effect, RISK)
        return Estimate(self.value, max(self.value - reach, -bound), min(self.value + reach, bound))

    def growth_needed(self) -> float | None:
        """Forecast by what factor the units must grow to prove a difference of this size."""
        for growth in np.geomspace(1, MOST_GROWTH, 50)[1:].tolist():
            if _half_width(self.variance / growth, self.scale.likely_effect, RISK) < abs(
                self.value
            ):
                return float(growth)
        return None


def unit_means(units: Indices, scores: Floats) -> Floats:
    """Average the scores of each unit, since they depend on each other. Units count from 0."""
    counts = np.bincount(units)
    means: Floats = np.bincount(units, scores, len(counts))[counts > 0] / counts[counts > 0]
    return means


def split_holds(chosen: int, units: int, share: float) -> bool | None:
    """Test for a sample ratio mismatch: can this many units have been drawn at this share?

    The answer is None while there are too few units to tell.
    """
    if units * min(share, 1 - share) < FEWEST_EXPECTED:
        return None
    reach = _half_width(share * (1 - share) / units, SHARES.likely_effect, SPLIT_RISK)
    return abs(chosen / units - share) <= reach


def _variance_of_mean(means: Floats, least: float, most: float) -> float:
    """Estimate it with a further unit at either extreme, so that a lucky start proves nothing."""
    return float(np.append(means, [least, most]).var(ddof=1)) / len(means)


def _half_width(variance: float, likely_effect: float, risk: float) -> float:
    information = likely_effect**2 / variance
    return math.sqrt(variance * (1 + 1 / information) * math.log((1 + information) / risk**2))
