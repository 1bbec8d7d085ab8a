"""Run stochastic gradient descent epoch by epoch, until a stopping rule holds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.rows import DenseRows, Rows, column_squares, mean_length
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import SHARE_WORK, STEP_WORK, Team
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.problem import ScalingError
from widemargin.solvers.stochastic.steps import Learner, Lesson, Pace, run_stretches, sum_losses

BOLDNESS = 0.35  # a first step moves its own row's score by this much
CURVATURE = 0.1  # of the mean loss, which is what a column's size is weighed against
COOLING = 7.0  # the step falls by e to this power over the planned epochs
PLANNED_STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 2e6, 60, 1000
LANES = 8
SHORTEST_STRETCH = 128  # rows; fewer would spend the time on the penalty
DIVERGED = 10.0  # times the objective of w = 0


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


class Epoch(NamedTuple):
    """The models after an epoch, for the caller's own features."""

    weights: Floats
    intercepts: Floats
    objective: float
    step: float


class Descent(NamedTuple):
    """The result of a run."""

    last: Epoch
    history: dict[str, Floats]
    converged: bool


def stretch_for(rows: Rows) -> int:
    """The rows after which a pass over all weights costs little beside them."""
    return int(8 * rows.n_features / (mean_length(rows) or 1.0)) + SHORTEST_STRETCH


def minimise(
    X: Matrix,
    lesson: Lesson,
    total_costs: Floats,
    schedule: Schedule,
    control: Control,
    validate: Callable[[Epoch], float] | None,
) -> Descent:
    """`total_costs` has each problem's, and 0 for one to leave out. `validate` gives a score."""
    run, records = _Run(X, lesson, total_costs, schedule, control), []
    best, quiet, kept, before = -math.inf, 0, None, None
    for epoch in run.epochs():
        score = validate(epoch) if validate else math.nan
        records.append((epoch.objective, epoch.step, score))
        if not math.isfinite(epoch.objective):
            break
        if schedule.stop == "validation":
            quiet = 0 if score > best + control.tol else quiet + 1
            kept, best = (epoch, score) if score >= best else (kept, best)
        else:
            small = before is not None and _change(before, epoch, schedule.stop) <= control.tol
            quiet, kept, before = small * (quiet + 1), epoch, epoch
        if quiet >= schedule.patience or control.exhausted(len(records)):
            break
        if control.report is not None:
            control.report(min(len(records) / run.planned, 1.0))
    if kept is None or not epoch.objective <= DIVERGED * total_costs.sum():
        if schedule.learning_rate is None:
            raise ScalingError
        raise ValueError(
            f"SGD diverged: after {len(records)} epochs the objective is {epoch.objective:.3g}, "
            f"where w = 0 has {total_costs.sum():.3g}. Lower learning_rate to about "
            f"{run.suited_step:.1g} or leave it out, or apply feature scaling."
        )
    names = ("objective", "learning_rate", "validation_score")
    history = dict(zip(names, np.array(records).T.copy(), strict=True))
    return Descent(kept, history, quiet >= schedule.patience)


def _change(before: Epoch, after: Epoch, of: str) -> float:
    if of == "objective":
        return abs(before.objective - after.objective) / (after.objective or 1.0)
    return float(
        np.linalg.norm(after.weights - before.weights) / (np.linalg.norm(after.weights) or 1.0)
    )


def _scaled(rows: Rows, factors: Floats) -> Rows:
    """Dense rows are padded to whole vectors: a step waits for the last, so odd ends cost much."""
    if not isinstance(rows, DenseRows):
        return rows._replace(values=rows.values * factors.take(rows.columns))
    values = np.zeros((rows.n_rows, -(-rows.n_features // LANES) * LANES), np.float32)
    np.multiply(rows.values, factors, out=values[:, : rows.n_features])
    return DenseRows(values, *values.shape)


class _Run:
    """Without a given learning rate, each column's step is divided by its curvature.

    That is done by scaling the working copy, and leaves the objective as it is.
    """

    def __init__(
        self, X: Matrix, lesson: Lesson, total_costs: Floats, schedule: Schedule, control: Control
    ) -> None:
        self.lesson, self.total_costs, self.schedule = lesson, total_costs, schedule
        self.control, self.ids = control, np.flatnonzero(lesson.costs > 0)
        layout, costs = Layout.choose(X, shift=schedule.intercept), lesson.costs[self.ids]
        with np.errstate(over="ignore"):
            rows, self.centre = layout.rows(X, np.float32), layout.centre
        squares = column_squares(rows, self.ids, costs)
        if not squares.sum() < 1e150:
            raise ScalingError
        self.scales = np.ones(len(squares))
        if schedule.learning_rate is None and squares.any():
            self.scales = 1 / np.sqrt(1 + CURVATURE * squares)
            self.scales *= math.sqrt(squares.sum() / (squares @ self.scales**2))
        self.rows = _scaled(rows, self.scales.astype(np.float32))
        self.penalties = np.pad(self.scales**2, (0, self.rows.n_features - len(squares)))
        self.batch = min(schedule.batch, len(self.ids))
        mean_norm = squares.sum() / costs.sum() or 1.0
        self.intercept_share = schedule.intercept * mean_norm / max(mean_length(rows), 1.0)
        self.intercept_share = max(self.intercept_share, schedule.intercept * 0.1 / costs.sum())
        typical_cost = costs @ (costs / costs.sum())
        bold = (
            BOLDNESS * math.sqrt(self.batch) / (typical_cost * (mean_norm + self.intercept_share))
        )
        self.suited_step = bold
        wanted = np.clip(PLANNED_STEPS * self.batch / len(self.ids), FEWEST_EPOCHS, MOST_EPOCHS)
        self.planned = schedule.max_epochs or int(wanted)

    def epochs(self) -> Iterator[Epoch]:
        """While an epoch is being run, other threads measure the last and shuffle for the next."""
        lesson, ids, seed = self.lesson, self.ids, self.control.seed
        count, spread = len(self.total_costs), math.sqrt(self.suited_step * lesson.costs.max())
        work = len(ids) * lesson.problems.shape[1] * (mean_length(self.rows) + 20)
        team = self.control.team.subteam(self.control.team.size if work > SHARE_WORK else 1)
        start = np.random.default_rng(seed).standard_normal((count, self.rows.n_features))
        start *= 1e-3 * min(spread, self.total_costs.max()) / math.sqrt(self.rows.n_features)
        learner = Learner(start, np.zeros(count), np.zeros(count))
        shares = [
            (
                mine,
                lesson._replace(
                    problems=np.where(np.isin(lesson.problems, mine), lesson.problems, -1)
                ),
            )
            for mine in np.array_split(np.flatnonzero(self.total_costs), min(team.size, count))
        ]
        lesson = lesson._replace(problems=np.maximum.reduce([own.problems for _, own in shares]))
        pieces = np.array_split(ids, max(len(shares), int(work / STEP_WORK)))
        (order, following), done = np.empty((2, len(ids)), np.intp), None
        shuffle(ids, seed << 20, order)
        limit = self.schedule.max_epochs or 3 * self.planned
        with team:
            for number in range(limit + 1):
                sums, step = Learner(*map(np.zeros_like, learner)), self._step(number)
                jobs: list[Callable[[], float | None]] = []
                if number < limit:
                    pace = Pace(step, step * self.intercept_share, self.batch)
                    jobs += [
                        partial(self._learn, *each, order, learner, pace, sums, team)
                        for each in shares
                    ]
                    jobs += [partial(shuffle, ids, (seed << 20) + number + 1, following)]
                if done is not None:
                    jobs += [partial(sum_losses, self.rows, lesson, some, done) for some in pieces]
                losses = sum(filter(None, team.map(lambda job: job(), jobs)))
                if done is not None:
                    w = done.weights[:, : len(self.scales)] * self.scales
                    w[self.total_costs == 0] = 0
                    objective = float(np.vdot(w, w)) / 2 + losses
                    yield Epoch(
                        w, done.intercepts - w @ self.centre, objective, self._step(number - 1)
                    )
                mean = self.schedule.average
                done = Learner(
                    *(
                        a / len(ids) if mean else b.copy()
                        for a, b in zip(sums, learner, strict=True)
                    )
                )
                order, following = following, order

    def _step(self, epoch: int) -> float:
        schedule, first = self.schedule, self.schedule.learning_rate or self.suited_step
        if schedule.kind == "inverse":
            return first / (
                1 + epoch * (100 / self.planned if schedule.decay is None else schedule.decay)
            )
        if schedule.kind == "constant":
            return schedule.learning_rate or first / 100
        decay = COOLING / self.planned if schedule.decay is None else schedule.decay
        return first * math.exp(-decay * epoch)

    def _learn(
        self,
        mine: Indices,
        lesson: Lesson,
        order: Indices,
        learner: Learner,
        pace: Pace,
        sums: Learner,
        team: Team,
    ) -> None:
        turns = lesson.problems.shape[1]
        wanted = stretch_for(self.rows) * max(1, len(self.total_costs) // turns)
        stretch = self.batch * max(1, min(wanted, len(order) // 8) // self.batch)
        size = stretch * (1 + int(STEP_WORK / (stretch * turns * (mean_length(self.rows) + 20))))
        room = np.empty((self.batch, turns))
        for first in range(0, len(order), size):
            team.checkpoint()
            run_stretches(
                self.rows,
                lesson,
                order[first : first + size],
                learner,
                pace,
                room,
                stretch,
                mine,
                self.total_costs,
                self.penalties,
                sums,
            )
