"""Notice when a model begins to make more mistakes.

Page's cumulative sums (1954) weigh the evidence that the odds of a mistake have risen above
their recent level. Right answers only ever lower them, so a model that improves raises no alarm.
"""

import math

import numpy as np

from widemargin.compute.arrays import Flags, Floats
from widemargin.compute.jit import compiled, inner

RISES = (2.0, 6.0)  # of the odds: one sum for a slight drift, and one for a gross one
ALARM = 12.0  # steady rows reach this log likelihood ratio less than once in e¹² = 160,000
LEVEL_ROWS = 3000.0  # the memory of the level
FEWEST_ROWS = 30

# Places in a detector, before its sums.
ROWS, LEVEL, SUMS = range(3)


def new_detector() -> Floats:
    """One that has seen nothing."""
    return np.zeros(SUMS + len(RISES))


@inner
def observe(detector: Floats, wrong: bool) -> bool:
    """Whether this answer shows a drift, after which the detector starts afresh."""
    rows, level = detector[ROWS], detector[LEVEL]
    if rows >= FEWEST_ROWS:
        # The level is itself an estimate, so it is taken at the high end.
        rate = min(level + (math.sqrt(level * (1 - level) * rows) + 1) / rows, 0.99)
        for k in range(len(RISES)):
            evidence = wrong * math.log(RISES[k]) - math.log1p(rate * (RISES[k] - 1))
            detector[SUMS + k] = max(detector[SUMS + k] + evidence, 0.0)
            if detector[SUMS + k] > ALARM:
                detector[:] = 0.0
                return True
    detector[ROWS] = min(rows + 1, LEVEL_ROWS)
    detector[LEVEL] += (wrong - level) / detector[ROWS]
    return False


@compiled
def mark_drifts(detector: Floats, wrong: Flags, alarms: Flags) -> None:
    """`observe` each answer in turn."""
    for i in range(len(wrong)):
        alarms[i] = observe(detector, wrong[i])
