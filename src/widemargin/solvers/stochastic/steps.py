"""Gradient steps on ½‖w‖² + Σ cost_i · max(0, 1 − y_i f(x_i)), for all binary problems at once.

Row i's term is its loss and its share cost_i / Σ cost of the penalty, so the terms sum to the
objective. The penalty's steps touch every weight, so they are saved up and taken together
every few rows (Bordes, Bottou and Gallinari, 2009): a step then costs only its row's values.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import inline, inner
from widemargin.compute.lanes import at, prefetch
from widemargin.compute.rows import Rows, axpy, dot, fetch

AHEAD = 8  # rows that are being fetched while one is learnt


class Labels(NamedTuple):
    """Each row's class and cost, and the binary problems that a row of each class is part of."""

    codes: Indices
    costs: Floats  # C times the row's weight
    problems: Indices  # [class, turn]; a negative entry is skipped
    signs: Floats  # [class, turn]


class Models(NamedTuple):
    """The models that are being learnt, a row for each binary problem."""

    weights: Floats
    intercepts: Floats
    pending_penalty: Floats  # Σ rate · cost of the rows whose share of the penalty is not yet taken
    total_costs: Floats  # Σ cost of the problem's rows


class StepSize(NamedTuple):
    """The learning rates, and the rows whose gradients are averaged for a step."""

    rate: float
    intercept_rate: float
    batch: int


@inline
def hinge_slope(rows: Rows, i: int, sign: float, w: Floats, b: float) -> float:
    """Return minus the hinge's slope by the score: the row's sign if it violates the margin."""
    return sign if sign * (dot(rows, i, w) + b) < 1 else 0.0


@inner
def shrink(w: Floats, amount: float, penalties: Floats | None) -> None:
    """Take a step of this `amount` on ½ Σ penalty_j w_j², where None is a penalty of 1 for all.

    The step is implicit, so it cannot overshoot however many have been saved up.
    """
    for j in range(len(w)):
        w[j] *= 1 / (1 + amount * (1.0 if penalties is None else penalties[j]))


@inner
def descend(
    rows: Rows, labels: Labels, order: Indices, models: Models, size: StepSize, slopes: Floats
) -> None:
    """Take a step on the loss for each batch of `order`. `slopes` is workspace for a batch."""
    if size.batch > 1:
        _descend_in_batches(rows, labels, order, models, size, slopes)
        return
    weights, intercepts, pending_penalty, _ = models
    turns, last = labels.problems.shape[1], len(order) - 1
    for place in range(len(order)):
        i, coming = order[place], order[min(place + AHEAD, last)]
        fetch(rows, coming)
        prefetch(labels.codes, coming)
        prefetch(labels.costs, coming)
        own, cost = at(labels.codes, i) * turns, at(labels.costs, i)
        for turn in range(own, own + turns):
            if at(labels.problems, turn) >= 0:
                k = np.uint64(at(labels.problems, turn))
                pending_penalty[k] += size.rate * cost
                slope = hinge_slope(rows, i, at(labels.signs, turn), weights[k], intercepts[k])
                if slope != 0:
                    axpy(rows, i, size.rate * cost * slope, weights[k])
                    intercepts[k] += size.intercept_rate * cost * slope


@inner
def _descend_in_batches(
    rows: Rows, labels: Labels, order: Indices, models: Models, size: StepSize, slopes: Floats
) -> None:
    weights, intercepts, pending_penalty, _ = models
    for first in range(0, len(order), size.batch):
        batch = order[first : first + size.batch]
        for moving in range(2):  # all slopes are taken at one model, before it moves
            for place in range(len(batch)):
                i = batch[place]
                own, cost = labels.codes[i], labels.costs[i] / size.batch
                for turn in range(slopes.shape[1]):
                    k = labels.problems[own, turn]
                    if k >= 0 and not moving:
                        sign, b = labels.signs[own, turn], intercepts[k]
                        slopes[place, turn] = cost * hinge_slope(rows, i, sign, weights[k], b)
                        pending_penalty[k] += size.rate * cost
                    elif k >= 0 and slopes[place, turn] != 0:
                        axpy(rows, i, size.rate * slopes[place, turn], weights[k])
                        intercepts[k] += size.intercept_rate * slopes[place, turn]
