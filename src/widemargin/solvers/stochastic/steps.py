"""Gradient steps on ½‖w‖² + Σ cost_i · max(0, 1 − y_i f(x_i)), for all binary problems at once.

Row i's term is its loss and its share cost_i / Σ cost of the penalty, so the terms sum to the
objective. The penalty's steps touch every weight, so they are saved up and taken together
every few rows (Bordes, Bottou and Gallinari, 2009): a step then costs only its row's values.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import at, prefetch
from widemargin.compute.rows import Rows, axpy, dot, fetch

AHEAD = 8  # rows that are being fetched while one is learnt


class Lesson(NamedTuple):
    """Each row's class and cost, and the binary problems that a row of each class is part of."""

    codes: Indices
    costs: Floats  # C times the row's weight
    problems: Indices  # [class, turn]
    signs: Floats  # [class, turn]


class Learner(NamedTuple):
    """The models, a row for each binary problem."""

    weights: Floats
    intercepts: Floats
    owed: Floats  # Σ step · cost of the rows whose share of the penalty is still to be taken


class Pace(NamedTuple):
    """How steps are taken."""

    step: float
    intercept_step: float
    batch: int


@inline
def pull(rows: Rows, i: int, sign: float, w: Floats, b: float) -> float:
    """The hinge's slope by the score, negated: the row's sign if it violates the margin."""
    return sign if sign * (dot(rows, i, w) + b) < 1 else 0.0


@inner
def descend(
    rows: Rows, lesson: Lesson, order: Indices, learner: Learner, pace: Pace, room: Floats
) -> None:
    """A step for each batch of `order`, along the mean of its rows' gradients at one model.

    A negative place in `lesson.problems` is another thread's. `room` holds a batch's pulls.
    """
    weights, intercepts, owed = learner
    turns, last = lesson.problems.shape[1], len(order) - 1
    if pace.batch == 1:
        for place in range(len(order)):
            i, coming = order[place], order[min(place + AHEAD, last)]
            fetch(rows, coming)
            prefetch(lesson.codes, coming)
            prefetch(lesson.costs, coming)
            own, cost = at(lesson.codes, i) * turns, at(lesson.costs, i)
            for turn in range(own, own + turns):
                if at(lesson.problems, turn) >= 0:
                    k = np.uint64(at(lesson.problems, turn))
                    owed[k] += pace.step * cost
                    force = pull(rows, i, at(lesson.signs, turn), weights[k], intercepts[k])
                    if force != 0:
                        axpy(rows, i, pace.step * cost * force, weights[k])
                        intercepts[k] += pace.intercept_step * cost * force
    else:
        _descend_in_batches(rows, lesson, order, learner, pace, room)


@inner
def _descend_in_batches(
    rows: Rows, lesson: Lesson, order: Indices, learner: Learner, pace: Pace, room: Floats
) -> None:
    weights, intercepts, owed = learner
    for first in range(0, len(order), pace.batch):
        batch = order[first : first + pace.batch]
        for moving in range(2):
            for place in range(len(batch)):
                i = batch[place]
                own, cost = lesson.codes[i], lesson.costs[i] / pace.batch
                for turn in range(room.shape[1]):
                    k = lesson.problems[own, turn]
                    if k >= 0 and not moving:
                        sign = lesson.signs[own, turn]
                        room[place, turn] = cost * pull(rows, i, sign, weights[k], intercepts[k])
                        owed[k] += pace.step * cost
                    elif k >= 0 and room[place, turn] != 0:
                        axpy(rows, i, pace.step * room[place, turn], weights[k])
                        intercepts[k] += pace.intercept_step * room[place, turn]


@inline
def settle(learner: Learner, k: int, total_cost: float, penalties: Floats) -> None:
    """Take the penalty's steps that problem k owes. The implicit form cannot overshoot."""
    w, share = learner.weights[k], learner.owed[k] / total_cost
    for j in range(len(w)):
        w[j] /= 1 + share * penalties[j]
    learner.owed[k] = 0


@compiled
def run_stretches(
    rows: Rows,
    lesson: Lesson,
    order: Indices,
    learner: Learner,
    pace: Pace,
    room: Floats,
    stretch: int,
    mine: Indices,
    total_costs: Floats,
    penalties: Floats,
    sums: Learner,
) -> None:
    """`descend`; after each `stretch`, settle the problems `mine` and add them to `sums`."""
    for first in range(0, len(order), stretch):
        some = order[first : first + stretch]
        descend(rows, lesson, some, learner, pace, room)
        for k in mine:
            settle(learner, k, total_costs[k], penalties)
            w, total = learner.weights[k], sums.weights[k]
            for j in range(len(w)):
                total[j] += len(some) * w[j]
            sums.intercepts[k] += len(some) * learner.intercepts[k]


@compiled
def sum_losses(rows: Rows, lesson: Lesson, ids: Indices, learner: Learner) -> float:
    """Over these rows and all their problems."""
    total, turns = 0.0, lesson.problems.shape[1]
    for i in ids:
        own = at(lesson.codes, i) * turns
        for turn in range(own, own + turns):
            k = at(lesson.problems, turn)
            if k >= 0:
                score = dot(rows, i, learner.weights[np.uint64(k)]) + at(learner.intercepts, k)
                total += at(lesson.costs, i) * max(1 - at(lesson.signs, turn) * score, 0.0)
    return total
