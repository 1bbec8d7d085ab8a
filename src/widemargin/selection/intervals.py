"""Confidence intervals for a metric, and for the difference between two models."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, ndtr, ndtri

from widemargin.selection.metrics import Measure


class Estimate(NamedTuple):
    """A figure and its confidence interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".4f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def interval(measure: Measure, confidence: float) -> Estimate:
    """Wilson's interval, at the number of rows for which a proportion has this variance.

    For accuracy, precision and recall that is Wilson's interval itself. It stays within the
    metric's range, and is not empty when every row is right.
    """
    z, variance = _quantile(confidence), float(measure.influence @ measure.influence)
    variance += (measure.blunder / measure.rows) ** 2
    if measure.largest == math.inf:  # the limit of Wilson's interval for a rare event
        pull = z * z * variance / max(measure.value, measure.blunder / measure.rows)
        centre, reach = measure.value + pull / 2, math.sqrt(pull * measure.value + pull**2 / 4)
        return Estimate(measure.value, centre - reach, centre + reach)
    share = min(max(measure.value / measure.largest, 0.0), 1.0)
    spread = share * (1 - share)
    rows = spread * measure.largest**2 / variance if min(spread, variance) > 1e-20 else measure.rows
    rows = max(rows, measure.rows) if measure.blunder else rows
    pull = z * z / rows
    centre, reach = share + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
    low, high = ((centre + side * reach) / (1 + pull) for side in (-1, 1))
    low, high = min(max(low, 0.0), share), max(min(high, 1.0), share)
    return Estimate(measure.value, float(low * measure.largest), float(high * measure.largest))


def difference(first: Measure, second: Measure, confidence: float) -> tuple[Estimate, float]:
    """first − second on the same rows, and the p-value of there being none."""
    value, influence = first.value - second.value, first.influence - second.influence
    # As if a further row went each way: a few rows that all agree then prove nothing.
    variance, size = influence @ influence, np.abs(influence).sum()
    step = variance / size if size > 1e-12 else 1 / min(first.rows, second.rows)
    error = math.sqrt(variance + 2 * step**2)
    reach, limit = _quantile(confidence) * error, first.largest
    estimate = Estimate(value, max(value - reach, -limit), min(value + reach, limit))
    return estimate, float(2 * ndtr(-abs(value) / error))


def sign_test(wins: int, losses: int) -> float:
    """McNemar's exact p-value, from the rows that only one of two models gets right."""
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def _quantile(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence!r}.")
    return float(ndtri((1 + confidence) / 2))
