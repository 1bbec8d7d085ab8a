"""The sequential dual method (Keerthi, Sundararajan, Chang, Hsieh and Lin, 2008).

Each step solves exactly for one row's β. The intercepts are multipliers, as in the binary
coordinate descent.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import Rows, axpy, dot, fetch, mean_length, squared_norms
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.control import Control
from widemargin.solvers.joint.problem import JointEvidence, JointProblem, project_row
from widemargin.solvers.linear.goal import Watch

PENALTY_SHARE = 0.03  # ρ over the mean ‖x‖²
SHRINK = 0.1  # a class rests for a row once it is this many largest violations from moving
CHECK_EPOCHS = 8  # the work, in epochs over everything, between looks at the true gap
FEWEST_EPOCHS = 8  # likewise, before Newton steps may take over
SCORE_OVERHEAD = 40  # cycles


# Places in `Sweep.numbers`.
THRESHOLD, GAP = range(2)


class Sweep(NamedTuple):
    """What the epochs carry along."""

    model: Floats  # a class's weights lie together, because few classes are awake for any row
    beta: Floats
    awake: Flags  # [row, class]
    active: Indices  # the rows with a class that is awake come first
    curvatures: Floats
    penalty: float  # ρ
    imbalance: Floats
    numbers: Floats
    room: Floats
    places: Indices


class Sequential:
    """The method's state on one problem."""

    def __init__(self, rows: Rows, problem: JointProblem, budget: float, control: Control) -> None:
        """It stalls after this much work, and some epochs over everything."""
        n, size = len(problem.ids), problem.n_classes
        self.rows, self.problem, self.control = rows, problem, control
        norms = squared_norms(rows)[problem.ids]
        typical = float(norms.mean()) or 1.0
        penalty = PENALTY_SHARE * typical * problem.intercept
        self.sweep = Sweep(
            np.zeros((size, rows.n_features + 1)),
            np.zeros((n, size)),
            np.ones((n, size), np.bool_),
            np.arange(n),
            norms + penalty + 1e-9 * typical,
            penalty,
            np.zeros(size),
            np.array([np.inf, np.inf]),
            np.empty((2, size)),
            np.empty(size, np.intp),
        )
        # Work is counted in scores.
        self._score_work = mean_length(rows) / 2 + SCORE_OVERHEAD
        self._budget = budget / self._score_work + FEWEST_EPOCHS * n * size
        self._scores, self._next_check = 0, CHECK_EPOCHS * n * size
        self.steps, self._active, self._watch = 0, n, Watch(patience=100)

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over, or to give up."""
        return self._scores >= self._budget or self._watch.stalled

    def prove(self, gap: float) -> JointEvidence | None:
        """Run epochs for a while; if the gap then looks this small, try to show it."""
        sweep, seed = self.sweep, (self.control.seed << 20) + self.steps
        limit = int(min(self.control.max_iter - self.steps, 2**60))
        budget = min(self._budget, self._next_check) - self._scores
        budget = float(min(budget, STEP_WORK / self._score_work))
        self._active, epochs, scores = _run_epochs(
            self.rows, self.problem, sweep, self._active, seed, gap, limit, budget
        )
        self.steps, self._scores = self.steps + epochs, self._scores + scores
        if sweep.numbers[GAP] > gap and self._scores < self._next_check:
            return None
        evidence = self.evidence()
        self.control.progress(evidence.gap)
        self._watch.see(evidence.gap)
        sweep.awake[:], self._active = True, len(sweep.active)
        self._next_check = self._scores + CHECK_EPOCHS * sweep.beta.size
        return evidence if evidence.gap <= gap else None

    def evidence(self) -> JointEvidence:
        """The certificate as things stand."""
        model, beta = self.sweep.model.T.copy(), self.sweep.beta
        return JointEvidence.gather(self.rows, self.problem, model, beta, self.control.team)


@compiled
def _run_epochs(
    rows: Rows,
    problem: JointProblem,
    sweep: Sweep,
    count: int,
    seed: int,
    goal: float,
    limit: int,
    budget: float,
) -> tuple[int, int, int]:
    """At least one. Returns the number of active rows, the epochs run, and the scores computed."""
    epochs, scores, size, active = 0, 0, 0.0, sweep.active
    for i in range(len(active)):
        size += sweep.beta[i, problem.classes[i]]
    while True:
        shuffle(active[:count], seed + epochs, active)
        gap, gained, visits = _epoch(rows, problem, sweep, active[:count])
        for k in range(problem.n_classes):
            sweep.model[k, -1] += sweep.penalty * sweep.imbalance[k]
        for turn in range(count - 1, -1, -1):
            if not sweep.awake[active[turn], problem.classes[active[turn]]]:
                count -= 1
                active[turn], active[count] = active[count], active[turn]
        epochs, scores, size = epochs + 1, scores + visits, size + gained
        sweep.numbers[GAP] = 2 * gap / size if size > 0 else 0.0
        if sweep.numbers[GAP] <= goal or epochs >= limit or scores >= budget:
            return count, epochs, scores


@inner
def _epoch(
    rows: Rows, problem: JointProblem, sweep: Sweep, order: Indices
) -> tuple[float, float, int]:
    """One step for each row, over its own class and those that are awake.

    Returns the gap that it met, the rise in the own classes' β, and the scores that it computed.
    """
    model, beta, awake, _, curvatures, penalty, imbalance, numbers, room, places = sweep
    gradient, wanted = room[0], room[1]
    gap, worst, gained, visits, threshold = 0.0, 0.0, 0.0, 0, numbers[THRESHOLD]
    for turn in range(len(order)):
        i = order[turn]
        fetch(rows, problem.ids[order[min(turn + 1, len(order) - 1)]])
        places[0], count = problem.classes[i], 1
        for k in range(problem.n_classes):
            if awake[i, k] and k != places[0]:
                places[count] = k
                count += 1
        top, least = -np.inf, np.inf
        for m in range(count):
            k = places[m]
            score = dot(rows, problem.ids[i], model[k]) + model[k, rows.n_features]
            gradient[m] = score + penalty * imbalance[k] + (m > 0)
            room_left = problem.cost[i] * (m == 0) - beta[i, k]
            top = max(top, gradient[m])
            least = min(least, gradient[m]) if room_left > 0 else least
            gap -= room_left * gradient[m]
            wanted[m] = beta[i, k] - gradient[m] / curvatures[i]
        gap += problem.cost[i] * top
        worst, visits = max(worst, top - least), visits + count
        project_row(wanted[:count], 0, problem.cost[i], wanted[:count])
        stirring, gained = 0, gained + wanted[0] - beta[i, places[0]]
        for m in range(count):
            k = places[m]
            step = wanted[m] - beta[i, k]
            if step != 0:
                axpy(rows, problem.ids[i], step, model[k])
                imbalance[k] += step
                beta[i, k] = wanted[m]
            awake[i, k] = (m > 0 and wanted[m] < 0) or gradient[m] >= least - threshold
            stirring += awake[i, k]
        awake[i, places[0]] = stirring >= 2  # one class alone has nothing to trade with
    numbers[THRESHOLD] = SHRINK * worst
    return gap, gained, visits
