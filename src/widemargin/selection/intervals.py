"""Confidence intervals for a metric and for the difference between two models."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtr, stdtrit

from widemargin.compute.arrays import Floats, Indices
from widemargin.selection.metrics import Measure

# Factors on the variance, without which `benchmarks.splits` finds that intervals cover too seldom.
REFIT_FACTOR = 1.25  # the model that is judged is not the one of all rows that the user gets
CROSS_VALIDATION_FACTOR = 1.5  # folds share their training rows, so their errors are correlated


class Estimate(NamedTuple):
    """A figure and its confidence interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".4f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Dependence:
    """How judged rows depend on each other, which widens their intervals."""

    units: Indices | None = None  # each row's group or block; by default rows are independent
    blocks: bool = False  # whether the units are stretches of time
    cross_validated: bool = False
    refitted: bool = False  # whether the figures stand for a later fit on all rows

    @property
    def absent(self) -> bool:
        """Whether the rows count as independent draws."""
        return self.units is None and not self.cross_validated

    @cached_property
    def n_units(self) -> float:
        """The number of groups or blocks, which is infinite for independent rows."""
        return math.inf if self.units is None else len(np.unique(self.units))

    def design_effect(self, influence: Floats) -> float:
        """Return the factor by which the variance exceeds that of independent rows (Kish, 1965)."""
        factor = CROSS_VALIDATION_FACTOR if self.cross_validated else 1.0
        if self.units is None:
            return factor
        independent, sums = influence @ influence, np.bincount(self.units, influence)
        if independent < 1e-20 or self.n_units == 1:  # the rows cannot show it
            return factor * (1 if self.blocks else len(self.units) / self.n_units)
        return factor * max(1.0, float(sums @ sums / independent / (1 - 1 / self.n_units)))

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the variance, for Student's t."""
        return max(self.n_units - 1, 1)

    def quantile(self, confidence: float) -> float:
        """Return the number of standard errors that an interval reaches each way."""
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}.")
        return float(stdtrit(self.degrees_of_freedom, (1 + confidence) / 2))


INDEPENDENT = Dependence()


def interval(measure: Measure, confidence: float, dependence: Dependence = INDEPENDENT) -> Estimate:
    """Return Wilson's interval, at the number of rows for which a proportion has this variance.

    For accuracy, precision and recall that is Wilson's interval itself. It stays within the
    metric's range, and is not empty when every row is right.
    """
    z2 = dependence.quantile(confidence) ** 2 * dependence.design_effect(measure.influence)
    z2 *= REFIT_FACTOR if dependence.refitted else 1
    variance = float(measure.influence @ measure.influence) + measure.hidden_variance
    if measure.largest == math.inf:  # the limit of Wilson's interval for a rare event
        loss = 1 - measure.value if measure.complement else measure.value
        shift = z2 * variance / max(loss, math.sqrt(measure.hidden_variance), 1e-300)
        centre, reach = loss + shift / 2, math.sqrt(shift * loss + shift**2 / 4)
        centre = 1 - centre if measure.complement else centre
        return Estimate(measure.value, centre - reach, centre + reach)
    share = min(max(measure.value / measure.largest, 0.0), 1.0)
    spread = share * (1 - share)
    rows = spread * measure.largest**2 / variance if min(spread, variance) > 1e-20 else measure.rows
    if measure.hidden_variance:  # a nearly perfect figure is no vaguer than a perfect one
        rows = max(rows, measure.rows)
    shift = z2 / rows
    centre, reach = share + shift / 2, math.sqrt(shift * spread + shift**2 / 4)
    low, high = ((centre + side * reach) / (1 + shift) for side in (-1, 1))
    low, high = min(max(low, 0.0), share), max(min(high, 1.0), share)
    return Estimate(measure.value, float(low * measure.largest), float(high * measure.largest))


def difference_error(first: Measure, second: Measure, dependence: Dependence) -> float:
    """Return the standard error of the difference between two models on the same rows."""
    influence = first.influence - second.influence
    # As if a further row went each way: a few rows that all agree then prove nothing.
    variance, size = influence @ influence, np.abs(influence).sum()
    step = variance / size if size > 1e-12 else 1 / min(first.rows, second.rows)
    return math.sqrt(variance * dependence.design_effect(influence) + 2 * step**2)


def difference(
    first: Measure, second: Measure, confidence: float, dependence: Dependence = INDEPENDENT
) -> tuple[Estimate, float]:
    """Return first − second on the same rows, and the p-value of there being no difference."""
    value, error = first.value - second.value, difference_error(first, second, dependence)
    reach, limit = dependence.quantile(confidence) * error, first.largest
    estimate = Estimate(value, max(value - reach, -limit), min(value + reach, limit))
    return estimate, float(2 * stdtr(dependence.degrees_of_freedom, -abs(value) / error))


def sign_test(wins: int, losses: int) -> float:
    """Return McNemar's exact p-value, from the rows that only one of two models gets right."""
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def conformal_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the bound that a further value stays within with this chance, or else the largest."""
    count = max(len(values), weights.sum())
    level = min(level * (count + 1) / count - 1e-12, 1.0)
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
