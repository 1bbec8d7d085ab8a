"""Go on from a linear model by SGD, one batch of new rows at a time.

The objective is that of all rows so far, so each new row takes a smaller share of the penalty.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, span
from widemargin.compute.shuffle import shuffle
from widemargin.solvers.stochastic.steps import Labels, Models, StepSize, descend, shrink

FIRST_MOVE = 0.5  # of a row's own score, by a first step
WARM_ROWS = 100.0  # the rate falls with the root of the rows seen, in these units
LEAST_SHRINK = 1e-3  # the penalty is taken once it would shrink the weights by this share

# Sums over the rows so far: of 1, cost, cost², cost · ‖x‖² and cost · (stored values).
ROW_SUMS = np.dtype([(name, float) for name in ("rows", "cost", "cost2", "norm", "length")])


class StreamSettings(NamedTuple):
    """The user's choices."""

    learning_rate: float  # 0 takes it from the data
    falling: bool  # whether that rate falls as rows are seen
    batch: int
    intercept: bool
    seed: int


@compiled
def learn_batch(
    rows: Rows,
    labels: Labels,
    models: Models,
    row_sums: NDArray[Any],
    settings: StreamSettings,
    workspace: tuple[Indices, Floats],
) -> bool:
    """Make one shuffled pass. Return False, with nothing changed, if the rows are too large."""
    (order, slopes), seen, batch, norms = workspace, row_sums[0], settings.batch, 0.0
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        for k in range(start, stop):
            norms += labels.costs[i] * at(rows.values, k) ** 2
    if not norms < 1e150:
        return False
    seen.norm += norms
    for i in range(rows.n_rows):
        (start, stop), cost, order[i] = span(rows, i), labels.costs[i], i
        seen.cost += cost
        seen.cost2 += cost * cost
        seen.length += cost * (stop - start)
        for k in labels.problems[labels.codes[i]]:
            models.total_costs[k] += cost
    if seen.cost == 0:
        return True
    shuffle(order, (settings.seed << 20) + int(seen.rows), order)
    mean_square = seen.norm / seen.length if seen.norm else 1.0
    intercept_share = mean_square if settings.intercept else 0.0
    curvature = seen.cost2 / seen.cost * (seen.norm / seen.cost + intercept_share)
    first_rate = settings.learning_rate or FIRST_MOVE * math.sqrt(batch) / (curvature or 1.0)
    interval = batch * (1 + 64 // batch)
    for first in range(0, len(order), interval):
        some = order[first : first + interval]
        rate = first_rate / math.sqrt(1 + seen.rows / WARM_ROWS) if settings.falling else first_rate
        descend(rows, labels, some, models, StepSize(rate, rate * intercept_share, batch), slopes)
        seen.rows += len(some)
        for k in range(len(models.weights)):
            if models.pending_penalty[k] > LEAST_SHRINK * models.total_costs[k]:
                shrink(models.weights[k], models.pending_penalty[k] / models.total_costs[k], None)
                models.pending_penalty[k] = 0
    return True
