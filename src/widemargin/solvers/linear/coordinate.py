"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

A step costs one row's non-zeros, which suits wide and sparse data. The equality Σβ = 0
would forbid moving one variable alone, so it is held by a multiplier, the intercept b:
b·Σβ + ρ/2 (Σβ)² joins the objective, and b += ρ·Σβ after each epoch.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import prefetch
from widemargin.compute.rows import Rows, axpy, dot, fetch, mean_length, span
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.control import Control
from widemargin.solvers.line_search import clip
from widemargin.solvers.linear.conjugate import improve_face
from widemargin.solvers.linear.evidence import Evidence, check_separable, scores_of, weighted_sum
from widemargin.solvers.linear.goal import Watch
from widemargin.solvers.problem import DualProblem

PENALTY_SHARE = 0.01  # ρ over the mean ‖x‖²: more finds b sooner, but shortens every step
SHRINK = 0.3  # a variable rests once it is this many largest violations away from moving
# Neighbouring rows are visited in runs, which memory delivers faster; the runs are shuffled.
RUNS, LONGEST_RUN = 256, 16
AHEAD = 4  # rows that are being fetched while one is visited
ROW_WORK = 20  # a visit costs as much as this many values
TURN = 20  # once this many epochs fail to halve the gap, conjugate gradients take turns with them
CHECK_EPOCHS = 25  # resting variables are looked at again after this much work

# Places in `Sweep.numbers`.
IMBALANCE, THRESHOLD, ESTIMATE = range(3)


class Sweep(NamedTuple):
    """What the epochs carry along."""

    beta: Floats
    model: Floats  # w, then b
    norms: Floats  # ‖x‖² of every data row
    penalty: float  # ρ
    active: Indices  # in ascending order
    order: Indices
    resting: Flags
    numbers: Floats
    seed: Indices  # one number


class CoordinateDescent:
    """The method's state on one problem."""

    def __init__(
        self, rows: Rows, problem: DualProblem, norms: Floats, epochs: float, control: Control
    ) -> None:
        """It stalls after the work of this many `epochs` over all rows."""
        n, model = len(problem.ids), np.zeros(rows.n_features + 1)
        self.rows, self.problem, self.control = rows, problem, control
        penalty = 0.0
        if problem.intercept:
            # Under a small C, it is the box or the ridge that keeps steps short.
            stiffness = 0.0 if problem.hard else 0.5 / problem.cost.mean()
            penalty = PENALTY_SHARE * (float(max(norms[problem.ids].mean(), stiffness)) or 1.0)
            model[-1] = -(problem.linear @ problem.cost) / problem.cost.sum()  # the mean target
        beta = problem.start.copy()
        if beta.any():
            model[:-1] = weighted_sum(rows, problem.ids, beta, control.team)
            free = np.flatnonzero((problem.lower < beta) & (beta < problem.upper))
            if problem.intercept and len(free):  # their gradients are 0 at the optimum
                gradients = scores_of(rows, problem.ids[free], model, control.team)
                gradients += (problem.linear + problem.ridge * beta / problem.cost)[free]
                model[-1] -= gradients.mean()
        self.sweep = Sweep(
            beta,
            model,
            norms,
            penalty,
            np.arange(n),
            np.zeros(n, np.intp),
            np.zeros(n, np.bool_),
            np.array([0.0, np.inf, np.inf]),
            np.array([control.seed << 20]),
        )
        self.steps, self._active, self._next_turn = 0, n, TURN // 2
        self._watch, self._spread = Watch(patience=200), np.sqrt(norms.mean() / rows.n_features)
        self._crawling, self._earlier_estimate = False, np.inf
        self._epoch_work = n * (mean_length(rows) + ROW_WORK)
        self._work, self._budget = 0.0, epochs * self._epoch_work
        self._next_check = CHECK_EPOCHS * self._epoch_work

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over to Newton's method, or to give up."""
        return self._work >= self._budget or self._watch.stalled

    def prove(self, gap: float) -> Evidence | None:
        """Run epochs for a while; if the gap then looks this small, try to show it."""
        sweep = self.sweep
        if self.steps >= self._next_turn:
            self._crawling |= bool(sweep.numbers[ESTIMATE] > self._earlier_estimate / 2)
            self._next_turn, self._earlier_estimate = self.steps + TURN, sweep.numbers[ESTIMATE]
            if self._crawling:
                self._improve_face()
        limit = int(min(self.control.max_iter, self._next_turn) - self.steps)
        budget = min(STEP_WORK / 4, max(min(self._budget, self._next_check) - self._work, 1.0))
        self._active, epochs, work = _run_epochs(
            self.rows, self.problem, sweep, self._active, gap, limit, budget
        )
        self.steps += epochs
        self._work += work
        self.control.progress(sweep.numbers[ESTIMATE])
        if sweep.numbers[ESTIMATE] > gap and self._work < self._next_check:
            return None
        self._work += self._epoch_work
        self._next_check = self._work + CHECK_EPOCHS * self._epoch_work
        evidence = self.evidence()
        if self.problem.hard:
            check_separable(sweep.model[:-1], sweep.beta, self._spread)
        self._watch.see(evidence.gap)
        self._active = _wake(self.problem, sweep, evidence.scores)
        return evidence if evidence.gap <= gap else None

    def _improve_face(self) -> None:
        problem, sweep = self.problem, self.sweep
        free = np.flatnonzero((problem.lower < sweep.beta) & (sweep.beta < problem.upper))
        face = problem.restrict(free, sweep.beta[free])
        norms = sweep.norms[face.ids]
        sweep.beta[free], passes = improve_face(self.rows, face, norms, sweep.model, self.control)
        sweep.numbers[IMBALANCE] = sweep.beta.sum()
        self._work += passes * self._epoch_work * len(free) / len(problem.ids)

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        model, team = self.sweep.model, self.control.team
        return Evidence.gather(self.rows, self.problem, model, self.sweep.beta, team)


@compiled
def _run_epochs(
    rows: Rows,
    problem: DualProblem,
    sweep: Sweep,
    count: int,
    goal: float,
    limit: int,
    budget: float,
) -> tuple[int, int, float]:
    """Returns the number of active variables, the epochs run, and the values read."""
    epochs, work = 0, 0.0
    while epochs < limit and work < budget:
        count, gap, read = _epoch(rows, problem, sweep, count)
        sweep.model[-1] += sweep.penalty * sweep.numbers[IMBALANCE]
        epochs += 1
        work += read + len(sweep.beta)
        size = 0.0  # at the optimum, the objective lies between half of this and all of it
        for i in range(len(sweep.beta)):
            size -= sweep.beta[i] * problem.linear[i]
        sweep.numbers[ESTIMATE] = gap / (0.6 * size) if size > 0 else 0.0
        if sweep.numbers[ESTIMATE] <= goal:
            break
    return count, epochs, work


@inner
def _epoch(rows: Rows, problem: DualProblem, sweep: Sweep, count: int) -> tuple[int, float, int]:
    """One step for each active variable, in a new order. Adds up the gap that it meets."""
    beta, model, active = sweep.beta, sweep.model, sweep.active
    run = min(1 + count // RUNS, LONGEST_RUN)
    firsts = sweep.order[: (count + run - 1) // run]
    for turn in range(len(firsts)):
        firsts[turn] = turn * run
    sweep.seed[0] += 1
    shuffle(firsts, sweep.seed[0], firsts)
    imbalance, threshold = sweep.numbers[IMBALANCE], sweep.numbers[THRESHOLD]
    read, gap, worst, ahead = 0, 0.0, 0.0, min(run, AHEAD)
    for turn in range(len(firsts)):
        end = min(firsts[turn] + run, count)
        if run == LONGEST_RUN:
            prefetch(active, firsts[min(turn + 2, len(firsts) - 1)])
            _fetch_variables(problem, sweep, active[firsts[min(turn + 1, len(firsts) - 1)]])
        for k in range(firsts[turn], end):
            beyond = firsts[min(turn + 1, len(firsts) - 1)] + (k + ahead - end)
            following = k + ahead if k + ahead < end else min(beyond, count - 1)
            fetch(rows, problem.ids[active[following]])
            i = np.uint64(active[k])
            row = problem.ids[i]
            start, stop = span(rows, row)
            read += stop - start + ROW_WORK
            ridge = problem.ridge / problem.cost[i]
            score = dot(rows, row, model) + model[-1] + sweep.penalty * imbalance
            gradient = score + problem.linear[i] + ridge * beta[i]
            sweep.resting[i] = _rests(problem, i, beta[i], gradient, threshold)
            curvature = sweep.norms[row] + sweep.penalty + ridge + 1e-100
            value = clip(beta[i] - gradient / curvature, problem.lower[i], problem.upper[i])
            if value != beta[i]:
                worst = max(worst, abs(gradient))
                if ridge > 0:
                    gap += gradient * gradient / (2 * ridge)
                else:
                    gap += abs(gradient) * min(problem.cost[i], abs(beta[i]) + abs(value))
                axpy(rows, row, value - beta[i], model)
                imbalance += value - beta[i]
                beta[i] = value
                read += stop - start
    sweep.numbers[IMBALANCE], sweep.numbers[THRESHOLD] = imbalance, SHRINK * worst
    kept = 0
    for k in range(count):
        active[kept] = active[k]
        kept += not sweep.resting[active[k]]
    return kept, gap, read


@inline
def _fetch_variables(problem: DualProblem, sweep: Sweep, first: int) -> None:
    """Start to load the next run. Its variables and their rows are usually neighbours."""
    for i in range(first, first + LONGEST_RUN + 1, 8):
        for array in (
            problem.linear,
            problem.lower,
            problem.upper,
            problem.cost,
            sweep.beta,
            sweep.norms,
        ):
            prefetch(array, i)
        prefetch(problem.ids, i)


@compiled
def _wake(problem: DualProblem, sweep: Sweep, scores: Floats) -> int:
    """Choose the active variables anew, from all."""
    count = 0
    for i in range(len(scores)):
        gradient = scores[i] + problem.linear[i]
        if not _rests(problem, i, sweep.beta[i], gradient, sweep.numbers[THRESHOLD]):
            sweep.active[count] = i
            count += 1
    return count


@inline
def _rests(problem: DualProblem, i: Any, beta: float, gradient: float, threshold: float) -> bool:
    pressed_down = beta <= problem.lower[i] and gradient > threshold
    return bool(pressed_down or (beta >= problem.upper[i] and gradient < -threshold))
