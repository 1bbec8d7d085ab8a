"""Go on from a linear model, one batch of new rows at a time.

The objective is that of all rows so far, so each new row takes a smaller share of the penalty.
"""

import math

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, span
from widemargin.compute.shuffle import shuffle
from widemargin.solvers.stochastic.steps import Learner, Lesson, Pace, descend

BOLDNESS = 0.5  # a first step moves its own row's score by this much
WARM_ROWS = 100.0  # the step falls with the root of the rows seen, in these units
RIPE = 1e-3  # the penalty is taken once it would shrink the weights by this share

# Places in `seen`: sums over the rows so far.
ROWS, COST, SQUARED_COST, SQUARES, VALUES = range(5)


@compiled
def learn_batch(
    rows: Rows,
    lesson: Lesson,
    learner: Learner,
    total_costs: Floats,
    seen: Floats,
    pace: Pace,
    falling: bool,
    seed: int,
    order: Indices,
    room: Floats,
) -> bool:
    """One shuffled pass. A `pace.step` of 0 is taken from the data; the intercept's is 0 or 1.

    Returns False, having changed nothing, if the rows are too large to square.
    """
    squares = 0.0
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        for k in range(start, stop):
            squares += lesson.costs[i] * at(rows.values, k) ** 2
    if not squares < 1e150:
        return False
    seen[SQUARES] += squares
    for i in range(rows.n_rows):
        (start, stop), cost, order[i] = span(rows, i), lesson.costs[i], i
        seen[COST] += cost
        seen[SQUARED_COST] += cost * cost
        seen[VALUES] += cost * (stop - start)
        for k in lesson.problems[lesson.codes[i]]:
            total_costs[k] += cost
    if seen[COST] == 0:
        return True
    shuffle(order, (seed << 20) + int(seen[ROWS]), order)
    share = pace.intercept_step * (seen[SQUARES] / seen[VALUES] if seen[SQUARES] else 1.0)
    size = seen[SQUARED_COST] / seen[COST] * (seen[SQUARES] / seen[COST] + share)
    first_step = pace.step or BOLDNESS * math.sqrt(pace.batch) / (size or 1.0)
    stretch = pace.batch * (1 + 64 // pace.batch)
    for first in range(0, len(order), stretch):
        some = order[first : first + stretch]
        step = first_step / math.sqrt(1 + falling * seen[ROWS] / WARM_ROWS)
        descend(rows, lesson, some, learner, Pace(step, step * share, pace.batch), room)
        seen[ROWS] += len(some)
        for k in range(len(total_costs)):
            if learner.owed[k] > RIPE * total_costs[k]:
                w, kept = learner.weights[k], 1 / (1 + learner.owed[k] / total_costs[k])
                for j in range(len(w)):
                    w[j] *= kept
                learner.owed[k] = 0
    return True


def nothing_seen() -> Floats:
    """A new `seen`."""
    return np.zeros(5)
