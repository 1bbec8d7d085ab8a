"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

A step costs one row's non-zeros, which suits wide and sparse data. The equality Σβ = 0
would forbid moving one variable alone, so it is held by a multiplier, the intercept b:
b·Σβ + ρ/2 (Σβ)² joins the objective, and b += ρ·Σβ after each epoch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.rows import Rows, axpy, dot, fetch, span
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.control import Control
from widemargin.solvers.line_search import clip
from widemargin.solvers.linear.evidence import Evidence, scores_of
from widemargin.solvers.problem import DualProblem

PENALTY_SHARE = 0.05  # ρ over the mean ‖x‖²: more finds b sooner, but shortens every step
SHRINK = 0.5  # a variable rests once it is this many largest violations away from moving
RELAX = 1.0
TRACE = False

# Places in `Sweep.numbers`.
IMBALANCE, THRESHOLD, ESTIMATE = range(3)


class Sweep(NamedTuple):
    """What the epochs carry along."""

    beta: Floats
    model: Floats  # w, then b
    norms: Floats  # ‖x‖² of every data row
    penalty: float  # ρ
    active: Indices
    numbers: Floats
    random: NDArray[np.uint64]


class CoordinateDescent:
    """The method's state on one problem."""

    def __init__(self, rows: Rows, problem: DualProblem, norms: Floats, control: Control) -> None:
        n = len(problem.ids)
        self.rows, self.problem, self.control = rows, problem, control
        penalty = PENALTY_SHARE * (norms[problem.ids].mean() or 1.0) * problem.intercept
        self.sweep = Sweep(
            *(np.zeros(n), np.zeros(rows.n_features + 1), norms, penalty, np.arange(n)),
            *(np.array([0.0, np.inf, np.inf]), np.array([control.seed], np.uint64)),
        )
        self.count, self.steps, self.work = n, 0, 0.0
        self.budget = np.inf  # of values read
        self._trust = 1.0  # the true gap over the epochs' own estimate, when last compared

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over to Newton's method."""
        return bool(self.work > self.budget)

    def prove(self, gap: float) -> Evidence | None:
        """Run epochs for a while; if the gap then looks this small, try to show it."""
        sweep = self.sweep
        limit = int(min(self.control.max_iter - self.steps, 2**60))
        goal = gap * 0.8
        self.count, epochs, work = _run_epochs(self.rows, self.problem, sweep, self.count, goal, limit)
        self.steps += epochs
        self.work += work
        if sweep.numbers[ESTIMATE] > goal and self.work < 8 * self._trust * self.rows.values.size:
            return None
        self._trust += 2 + self._trust
        evidence = self.evidence()
        if TRACE: print(self.steps, self.count, self.work / self.rows.values.size, sweep.numbers, evidence.certificate.gap)
        if evidence.certificate.gap <= gap:
            return evidence
        self.count = _wake(self.problem, sweep, evidence.scores)
        return None

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        model, team = self.sweep.model, self.control.team
        scores = scores_of(self.rows, self.problem.ids, model, team)
        return Evidence.gather(self.rows, self.problem, model, scores, self.sweep.beta, team)


@compiled
def _run_epochs(
    rows: Rows, problem: DualProblem, sweep: Sweep, count: int, goal: float, limit: int
) -> tuple[int, int, float]:
    """Returns the number of active variables, the epochs run, and the values read."""
    epochs, work = 0, 0.0
    while epochs < limit and work < STEP_WORK / 4:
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
    _shuffle(active[:count], sweep.random)
    imbalance, threshold = sweep.numbers[IMBALANCE], sweep.numbers[THRESHOLD]
    kept = read = 0
    gap = worst = 0.0
    for k in range(count):
        i = np.uint64(active[k])
        row = problem.ids[i]
        fetch(rows, problem.ids[active[min(k + 2, count - 1)]])
        start, stop = span(rows, row)
        read += stop - start + 20
        ridge = problem.ridge / problem.cost[i]
        score = dot(rows, row, model) + model[-1] + sweep.penalty * imbalance
        gradient = score + problem.linear[i] + ridge * beta[i]
        if _rests(problem, i, beta[i], gradient, threshold):
            continue
        active[kept] = i
        kept += 1
        curvature = sweep.norms[row] + sweep.penalty + ridge + 1e-100
        value = clip(beta[i] - RELAX * gradient / curvature, problem.lower[i], problem.upper[i])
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
    return kept, gap, read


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
def _rests(problem: DualProblem, i: int, beta: float, gradient: float, threshold: float) -> bool:
    pressed_down = beta <= problem.lower[i] and gradient > threshold
    return bool(pressed_down or (beta >= problem.upper[i] and gradient < -threshold))


@inner
def _shuffle(items: Indices, state: NDArray[np.uint64]) -> None:
    """Fisher–Yates, with a generator of the fit's own: Numba's is shared by the thread."""
    seed = state[0]
    for k in range(len(items) - 1, 0, -1):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        items[k], items[other] = items[other], items[k]
    state[0] = seed
