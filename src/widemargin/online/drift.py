"""Detect drift: notice when a model begins to make more mistakes.

Page's cumulative sums (CUSUM, 1954) weigh the evidence that the odds of a mistake have risen above
their recent level. Right answers only ever lower them, so a model that improves raises no alarm.
"""

import math

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Flags, Indices
from widemargin.compute.jit import compiled, inner

SLIGHT_RISE, GROSS_RISE = 2.0, 6.0  # of the odds: each has a sum that finds it soonest
ALARM = 12.0  # steady rows reach this log likelihood ratio less than once in e¹² = 160,000
RATE_ROWS = 3000.0  # the memory of the error rate
FEWEST_ROWS = 30  # before the error rate is trusted

DETECTOR = np.dtype([(name, np.float64) for name in ("rows", "error_rate", "slight", "gross")])
Detector = NDArray[np.void]  # one record of `DETECTOR`, which compiled code can change in place


def new_detector() -> Detector:
    """Return a detector that has seen nothing."""
    return np.zeros(1, DETECTOR)


def find_drifts(wrong: Flags, detector: Detector | None = None) -> Indices:
    """Return the places of the answers that show a drift. A given detector carries on."""
    alarms = np.empty(len(wrong), np.bool_)
    _observe_all(new_detector() if detector is None else detector, wrong, alarms)
    return alarms.nonzero()[0]


@inner
def observe(detector: Detector, wrong: bool) -> bool:
    """Say whether this answer shows a drift, after which the detector starts afresh."""
    state = detector[0]
    rows, rate = state["rows"], state["error_rate"]
    if rows >= FEWEST_ROWS:
        # The rate is itself an estimate, so it is taken at the high end.
        high = min(rate + (math.sqrt(rate * (1 - rate) * rows) + 1) / rows, 0.99)
        state["slight"] = max(state["slight"] + _log_likelihood_ratio(wrong, high, SLIGHT_RISE), 0)
        state["gross"] = max(state["gross"] + _log_likelihood_ratio(wrong, high, GROSS_RISE), 0)
        if max(state["slight"], state["gross"]) > ALARM:
            state["rows"] = state["error_rate"] = state["slight"] = state["gross"] = 0.0
            return True
    state["rows"] = min(rows + 1, RATE_ROWS)
    state["error_rate"] += (wrong - rate) / state["rows"]
    return False


@inner
def _log_likelihood_ratio(wrong: bool, rate: float, rise: float) -> float:
    return wrong * math.log(rise) - math.log1p(rate * (rise - 1))


@compiled
def _observe_all(detector: Detector, wrong: Flags, alarms: Flags) -> None:
    for i in range(len(wrong)):
        alarms[i] = observe(detector, wrong[i])
