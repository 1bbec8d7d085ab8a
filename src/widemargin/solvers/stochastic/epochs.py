"""Run epochs of stochastic gradient descent, and measure the model that each leaves.

Without a given learning rate, each column's step is divided by its curvature. That is done by
scaling the working copy, and leaves the objective as it is. Short epochs run in blocks, so that
Python costs little beside them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import DenseRows, Rows, column_squares, dot, mean_length
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import SHARE_WORK, STEP_WORK, Team
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.problem import ScalingError
from widemargin.solvers.stochastic.steps import Labels, Models, StepSize, descend, shrink

FIRST_MOVE = 0.35  # of a row's own score, by a first step
CURVATURE = 0.1  # of the mean loss, which is what a column's size is weighed against
COOLING = 7.0  # the rate falls by e to this power over the planned epochs
PLANNED_STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 2e6, 60, 1000
LANES = 8
SHORTEST_INTERVAL = 128  # rows between the penalty's steps; fewer would spend the time on those


@dataclass(frozen=True)
class Schedule:
    """The user's choices. None is taken from the data."""

    learning_rate: float | None
    decay: float | None
    kind: str  # "exponential", "inverse" or "constant"
    batch: int
    max_epochs: int | None
    average: bool
    stop: str  # "objective", "weights" or "validation"
    patience: int
    intercept: bool


class Epochs(NamedTuple):
    """The results of some epochs in a row. Each array's first axis is the epoch."""

    weights: Floats  # [epoch, problem, feature]
    intercepts: Floats
    rates: Floats
    objectives: Floats


class _Plan(NamedTuple):
    """What stays the same in all of one thread's epochs."""

    problems: Indices  # those that the thread learns
    penalties: Floats  # of each scaled column
    intercept_share: float  # of the learning rate
    batch: int
    interval: int  # rows between the penalty's steps
    average: bool
    slopes: Floats  # workspace


class Descent:
    """A run of SGD on a scaled working copy."""

    def __init__(self, X: Matrix, labels: Labels, total_costs: Floats, schedule: Schedule) -> None:
        """`total_costs` has each problem's, and 0 for a problem to leave out."""
        self._labels, self._total_costs, self._schedule = labels, total_costs, schedule
        self._ids = ids = np.flatnonzero(labels.costs > 0)
        layout, costs = Layout.choose(X, shift=schedule.intercept), labels.costs[ids]
        with np.errstate(over="ignore"):
            rows, self._centre = layout.rows(X, np.float32), layout.centre
        squares = column_squares(rows, ids, costs)
        if not squares.sum() < 1e150:
            raise ScalingError
        self._scales = np.ones(len(squares))
        if schedule.learning_rate is None and squares.any():
            self._scales = 1 / np.sqrt(1 + CURVATURE * squares)
            self._scales *= math.sqrt(squares.sum() / (squares @ self._scales**2))
        self._rows = _scaled(rows, self._scales.astype(np.float32))
        self._batch, mean_norm = min(schedule.batch, len(ids)), squares.sum() / costs.sum() or 1.0
        share = max(mean_norm / max(mean_length(rows), 1.0), 0.1 / costs.sum())
        self._intercept_share = share if schedule.intercept else 0.0
        curvature = costs @ (costs / costs.sum()) * (mean_norm + self._intercept_share)
        self.suited_rate = FIRST_MOVE * math.sqrt(self._batch) / curvature
        wanted = np.clip(PLANNED_STEPS * self._batch / len(ids), FEWEST_EPOCHS, MOST_EPOCHS)
        self.planned_epochs = schedule.max_epochs or int(wanted)
        self._row_work = labels.problems.shape[1] * (mean_length(self._rows) + 20)

    def run(self, control: Control, one_by_one: bool) -> Iterator[Epochs]:
        """Yield blocks of epochs, for the caller's own features.

        While a block is being run, other threads measure the last and shuffle for the next.
        """
        ids, seed, count = self._ids, control.seed << 20, len(self._total_costs)
        models, work = self._first_models(control.seed), len(ids) * self._row_work
        team = control.team.subteam(control.team.size if work > SHARE_WORK else 1)
        shares = np.array_split(np.flatnonzero(self._total_costs), min(team.size, count))
        plans = [(self._labels_of(problems), self._plan(problems)) for problems in shares]
        labels = self._labels_of(np.concatenate(shares))
        pieces = np.array_split(ids, max(len(shares), int(work / STEP_WORK)))
        rates = self._rates(self._schedule.max_epochs or 3 * self.planned_epochs)
        size = 1 if one_by_one else max(1, int(SHARE_WORK / (work + models.weights.size)))
        orders, next_orders = np.empty((2, min(size, len(rates)), len(ids)), np.intp)
        _shuffle_each(ids, seed, orders)

        def measure(block: Epochs | None, *other_jobs: Callable[[], None]) -> list[Epochs]:
            """Run the jobs, and beside them measure the block if there is one."""
            jobs: list[Callable[[], Any]] = [*other_jobs]
            jobs += [partial(_losses, self._rows, labels, some, block) for some in pieces if block]
            losses = team.map(lambda job: job(), jobs)[len(other_jobs) :]
            return [self._finished(block, np.sum(losses, axis=0))] if block else []

        with team:
            waiting = None
            for first in range(0, len(rates), size):
                own = rates[first : first + size]
                weights = np.zeros((len(own), *models.weights.shape))
                block = Epochs(weights, np.zeros((len(own), count)), own, np.empty(0))
                jobs = [partial(self._learn, *each, orders, models, block, team) for each in plans]
                jobs.append(partial(_shuffle_each, ids, seed + first + size, next_orders))
                yield from measure(waiting, *jobs)
                waiting, orders, next_orders = block, next_orders, orders
                if team.size == 1 or first + size >= len(rates):
                    yield from measure(block)
                    waiting = None

    def _first_models(self, seed: int) -> Models:
        shape = len(self._total_costs), self._rows.n_features
        size = min(math.sqrt(self.suited_rate * self._labels.costs.max()), self._total_costs.max())
        weights = np.random.default_rng(seed).standard_normal(shape)
        weights *= 1e-3 * size / math.sqrt(shape[1])
        return Models(weights, np.zeros(shape[0]), np.zeros(shape[0]), self._total_costs)

    def _labels_of(self, problems: Indices) -> Labels:
        chosen = np.zeros(len(self._total_costs), bool)
        chosen[problems], every = True, self._labels.problems
        return self._labels._replace(problems=np.where(chosen[every], every, -1))

    def _plan(self, problems: Indices) -> _Plan:
        rows, batch, turns = self._rows, self._batch, self._labels.problems.shape[1]
        # After this many rows, a pass over all weights costs little beside them.
        interval = int(8 * rows.n_features / (mean_length(rows) or 1.0)) + SHORTEST_INTERVAL
        interval = min(interval * max(1, len(self._total_costs) // turns), len(self._ids) // 8)
        penalties = np.zeros(rows.n_features)
        penalties[: len(self._scales)] = self._scales**2
        return _Plan(
            problems=problems,
            penalties=penalties,
            intercept_share=float(self._intercept_share),
            batch=batch,
            interval=batch * max(1, interval // batch),
            average=self._schedule.average,
            slopes=np.empty((batch, turns)),
        )

    def _rates(self, count: int) -> Floats:
        schedule, epochs = self._schedule, np.arange(count)
        first, decay = schedule.learning_rate or self.suited_rate, schedule.decay
        if schedule.kind == "constant":
            return np.full(count, schedule.learning_rate or first / 100)
        if schedule.kind == "inverse":
            return first / (1 + epochs * (100 / self.planned_epochs if decay is None else decay))
        decay = COOLING / self.planned_epochs if decay is None else decay
        return np.asarray(first * np.exp(-decay * epochs))

    def _learn(
        self, labels: Labels, plan: _Plan, orders: Indices, models: Models, out: Epochs, team: Team
    ) -> None:
        step = plan.interval * (1 + int(STEP_WORK / (plan.interval * self._row_work)))
        for first in range(0, orders.shape[1], step):  # a block of several epochs is one piece
            team.checkpoint()
            _learn(self._rows, labels, plan, orders, (first, first + step), models, out)

    def _finished(self, block: Epochs, losses: Floats) -> Epochs:
        w = block.weights[:, :, : len(self._scales)] * self._scales
        objectives = np.einsum("ekj,ekj->e", w, w) / 2 + losses
        return Epochs(w, block.intercepts - w @ self._centre, block.rates, objectives)


def _scaled(rows: Rows, factors: Floats) -> Rows:
    """Scale the columns. Dense rows are padded to whole vectors, because odd ends delay a step."""
    if not isinstance(rows, DenseRows):
        return rows._replace(values=rows.values * factors.take(rows.columns))
    values = np.zeros((rows.n_rows, -(-rows.n_features // LANES) * LANES), np.float32)
    np.multiply(rows.values, factors, out=values[:, : rows.n_features])
    return DenseRows(values, *values.shape)


@compiled
def _shuffle_each(ids: Indices, seed: int, orders: Indices) -> None:
    for epoch in range(len(orders)):
        shuffle(ids, seed + epoch, orders[epoch])


@compiled
def _learn(
    rows: Rows,
    labels: Labels,
    plan: _Plan,
    orders: Indices,
    piece: tuple[int, int],
    models: Models,
    out: Epochs,
) -> None:
    """Learn a piece of each epoch's order, and let `out` hold the mean or the last model."""
    for epoch in range(len(out.rates)):
        rate, order = out.rates[epoch], orders[epoch, piece[0] : piece[1]]
        size = StepSize(rate, rate * plan.intercept_share, plan.batch)
        for first in range(0, len(order), plan.interval):
            some = order[first : first + plan.interval]
            descend(rows, labels, some, models, size, plan.slopes)
            kept, share = (1.0, len(some) / orders.shape[1]) if plan.average else (0.0, 1.0)
            for k in plan.problems:
                w, result = models.weights[k], out.weights[epoch, k]
                shrink(w, models.pending_penalty[k] / models.total_costs[k], plan.penalties)
                models.pending_penalty[k] = 0
                for j in range(len(w)):
                    result[j] = kept * result[j] + share * w[j]
                b = out.intercepts[epoch]
                b[k] = kept * b[k] + share * models.intercepts[k]


def _losses(rows: Rows, labels: Labels, ids: Indices, block: Epochs) -> Floats:
    """Return each epoch's loss over these rows and all their problems."""
    losses = np.empty(len(block.rates))
    _write_losses(rows, labels, ids, block, losses)
    return losses


@compiled
def _write_losses(rows: Rows, labels: Labels, ids: Indices, block: Epochs, losses: Floats) -> None:
    turns = labels.problems.shape[1]
    for epoch in range(len(losses)):
        weights, intercepts, total = block.weights[epoch], block.intercepts[epoch], 0.0
        for i in ids:
            own = at(labels.codes, i) * turns
            for turn in range(own, own + turns):
                k = at(labels.problems, turn)
                if k >= 0:
                    score = dot(rows, i, weights[np.uint64(k)]) + at(intercepts, k)
                    total += at(labels.costs, i) * max(1 - at(labels.signs, turn) * score, 0.0)
        losses[epoch] = total
