"""Minimise ½‖Σ β_i x_i‖² + pᵀβ over a box, by dual coordinate descent with shrinking.

The method is that of Hsieh, Chang, Lin, Keerthi and Sundararajan (2008). A step costs one row's
non-zeros, which suits wide and sparse data. The equality Σβ = 0 would forbid moving one variable
alone, so it is held by a multiplier, the intercept b: b·Σβ + ρ/2 (Σβ)² joins the objective, and
b += ρ·Σβ after each epoch.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import prefetch
from widemargin.compute.rows import Rows, axpy, dot, fetch, span
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.control import Control
from widemargin.solvers.linear.conjugate import improve_face
from widemargin.solvers.linear.design import DesignMatrix, scores_of, weighted_sum
from widemargin.solvers.linear.iterate import Iterate, check_separable
from widemargin.solvers.linear.line_search import clip
from widemargin.solvers.linear.stopping import StallDetector
from widemargin.solvers.problem import DualProblem

RHO_SHARE = 0.01  # ρ over the mean ‖x‖²: more finds b sooner, but shortens every step
SHRINKING = 0.3  # a variable is shrunk once it is this many largest violations from moving
# Neighbouring rows are visited in runs, which memory delivers faster; the runs are shuffled.
RUNS, LONGEST_RUN = 256, 16
AHEAD = 4  # rows that are being fetched while one is visited
ROW_WORK = 20  # a visit costs as much as this many values
TURN = 20  # once this many epochs fail to halve the gap, conjugate gradients take turns with them
CHECK_EPOCHS = 25  # shrunk variables are looked at again after this much work

_PROGRESS = [
    ("seed", np.intp),
    ("epochs", np.intp),
    ("work", float),  # values read
    ("n_active", np.intp),
    ("imbalance", float),  # Σβ
    ("threshold", float),  # the gradient beyond which a variable at its bound is shrunk
    ("gap", float),  # an estimate, from the last epoch
]


class DualState(NamedTuple):
    """What coordinate descent carries from one epoch to the next."""

    beta: Floats
    model: Floats  # w, then b
    norms: Floats  # ‖x‖² of every data row
    rho: float
    active: Indices  # the variables that are not shrunk come first, in ascending order
    order: Indices  # workspace for the shuffled runs
    shrunk: Flags
    progress: Any  # a record of the fields in `_PROGRESS`


class CoordinateDescent:
    """Dual coordinate descent on one problem, from `problem.start`."""

    name, second_order = "coordinate descent", False

    def __init__(
        self, design: DesignMatrix, problem: DualProblem, epochs: float, control: Control, _: None
    ) -> None:
        """Begin a run that stalls after the work of this many `epochs` over all rows."""
        self._design, self._problem, self._control = design, problem, control
        n, rows, norms = len(problem.ids), design.rows, design.squared_norms
        beta, model, rho = problem.start.copy(), np.zeros(rows.n_features + 1), 0.0
        if problem.intercept:
            # Under a small C, it is the box or the ridge that keeps steps short.
            stiffness = 0.0 if problem.hard else 0.5 / problem.cost.mean()
            rho = RHO_SHARE * (float(max(norms[problem.ids].mean(), stiffness)) or 1.0)
            model[-1] = -(problem.linear @ problem.cost) / problem.cost.sum()  # the mean target
        if beta.any():
            model[:-1] = weighted_sum(rows, problem.ids, beta, control.team)
            free = np.flatnonzero((problem.lower < beta) & (beta < problem.upper))
            if problem.intercept and len(free):  # their gradients are 0 at the optimum
                gradients = scores_of(rows, problem.ids[free], model, control.team)
                gradients += (problem.linear + problem.ridge * beta / problem.cost)[free]
                model[-1] -= gradients.mean()
        self._progress = progress = np.zeros(1, (np.record, _PROGRESS))[0]
        progress.seed, progress.n_active = control.seed << 20, n
        progress.threshold = progress.gap = np.inf
        order, shrunk = np.zeros(n, np.intp), np.zeros(n, np.bool_)
        self._state = DualState(beta, model, norms, rho, np.arange(n), order, shrunk, progress)
        self._epoch_work = n * (design.row_length + ROW_WORK)
        self._budget, self._next_check = epochs * self._epoch_work, CHECK_EPOCHS * self._epoch_work
        self._next_turn, self._gap_at_last_turn, self._crawling = TURN // 2, np.inf, False
        self._detector = StallDetector(patience=200)

    @property
    def steps(self) -> int:
        """The epochs so far."""
        return int(self._progress.epochs)

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over to Newton's method, or to give up."""
        return self._progress.work >= self._budget or self._detector.stalled

    def advance(self, gap: float) -> bool:
        """Run some epochs. Return whether the gap looks this small, or a check is due."""
        progress = self._progress
        if progress.epochs >= self._next_turn:
            self._crawling |= bool(progress.gap > self._gap_at_last_turn / 2)
            self._next_turn, self._gap_at_last_turn = progress.epochs + TURN, progress.gap
            if self._crawling:
                self._improve_face()
        last_epoch = int(min(self._control.max_iter, self._next_turn))
        most_work = float(min(progress.work + STEP_WORK / 4, self._budget, self._next_check))
        _run_epochs(self._design.rows, self._problem, self._state, gap, last_epoch, most_work)
        self._control.progress(progress.gap)
        return bool(progress.gap <= gap or progress.work >= self._next_check)

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        return self._state.model, self._state.beta

    def resume(self, iterate: Iterate) -> None:
        """Choose the active variables anew, from all."""
        design, state = self._design, self._state
        if self._problem.hard:
            spread = np.sqrt(design.mean_squared_norm / design.rows.n_features)
            check_separable(state.model[:-1], state.beta, spread)
        self._progress.work += self._epoch_work
        self._next_check = self._progress.work + CHECK_EPOCHS * self._epoch_work
        self._detector.record(iterate.certificate.gap)
        _unshrink(self._problem, state, iterate.scores)

    def _improve_face(self) -> None:
        problem, state = self._problem, self._state
        free = np.flatnonzero((problem.lower < state.beta) & (state.beta < problem.upper))
        face = problem.restrict(free, state.beta[free])
        state.beta[free], passes = improve_face(
            self._design.rows, face, state.norms[face.ids], state.model, self._control
        )
        self._progress.imbalance = state.beta.sum()
        self._progress.work += passes * self._epoch_work * len(free) / len(problem.ids)


@compiled
def _run_epochs(
    rows: Rows, problem: DualProblem, state: DualState, gap: float, last: int, most_work: float
) -> None:
    """Run at least one epoch, and more until the gap looks this small or a limit is reached."""
    progress = state.progress
    while True:
        absolute_gap = _epoch(rows, problem, state)
        state.model[-1] += state.rho * progress.imbalance
        progress.epochs += 1
        size = 0.0  # at the optimum, the objective lies between half of this and all of it
        for i in range(len(state.beta)):
            size -= state.beta[i] * problem.linear[i]
        progress.gap = absolute_gap / (0.6 * size) if size > 0 else 0.0
        if progress.gap <= gap or progress.epochs >= last or progress.work >= most_work:
            return


@inner
def _epoch(rows: Rows, problem: DualProblem, state: DualState) -> float:
    """Take a step for each active variable, in a new order. Return the gap that the steps met."""
    beta, model, active, progress = state.beta, state.model, state.active, state.progress
    count, imbalance, threshold = progress.n_active, progress.imbalance, progress.threshold
    run = min(1 + count // RUNS, LONGEST_RUN)
    firsts = state.order[: (count + run - 1) // run]
    for turn in range(len(firsts)):
        firsts[turn] = turn * run
    shuffle(firsts, progress.seed + progress.epochs + 1, firsts)
    read, gap, worst, ahead = 0, 0.0, 0.0, min(run, AHEAD)
    for turn in range(len(firsts)):
        end, next_first = min(firsts[turn] + run, count), firsts[min(turn + 1, len(firsts) - 1)]
        if run == LONGEST_RUN:
            prefetch(active, firsts[min(turn + 2, len(firsts) - 1)])
            _fetch_variables(problem, state, active[next_first])
        for k in range(firsts[turn], end):
            coming = k + ahead if k + ahead < end else min(next_first + k + ahead - end, count - 1)
            fetch(rows, problem.ids[active[coming]])
            i = np.uint64(active[k])
            row = problem.ids[i]
            start, stop = span(rows, row)
            read += stop - start + ROW_WORK
            ridge = problem.ridge / problem.cost[i]
            score = dot(rows, row, model) + model[-1] + state.rho * imbalance
            gradient = score + problem.linear[i] + ridge * beta[i]
            state.shrunk[i] = _can_shrink(problem, i, beta[i], gradient, threshold)
            curvature = state.norms[row] + state.rho + ridge + 1e-100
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
    kept = 0
    for k in range(count):
        active[kept] = active[k]
        kept += not state.shrunk[active[k]]
    progress.n_active, progress.imbalance, progress.threshold = kept, imbalance, SHRINKING * worst
    progress.work += read + len(beta)
    return gap


@inline
def _fetch_variables(problem: DualProblem, state: DualState, first: int) -> None:
    """Start to load the next run. Its variables and their rows are usually neighbours."""
    for i in range(first, first + LONGEST_RUN + 1, 8):
        for array in (problem.linear, problem.lower, problem.upper, problem.cost):
            prefetch(array, i)
        prefetch(state.beta, i)
        prefetch(state.norms, i)
        prefetch(problem.ids, i)


@compiled
def _unshrink(problem: DualProblem, state: DualState, scores: Floats) -> None:
    count, threshold = 0, state.progress.threshold
    for i in range(len(scores)):
        if not _can_shrink(problem, i, state.beta[i], scores[i] + problem.linear[i], threshold):
            state.active[count] = i
            count += 1
    state.progress.n_active = count


@inline
def _can_shrink(problem: DualProblem, i: Any, beta: float, gradient: float, limit: float) -> bool:
    pressed_down = beta <= problem.lower[i] and gradient > limit
    return bool(pressed_down or (beta >= problem.upper[i] and gradient < -limit))
