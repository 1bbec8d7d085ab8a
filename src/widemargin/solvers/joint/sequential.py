"""Solve the dual of Crammer and Singer's problem by the sequential dual method, with shrinking.

Each step solves exactly for one row's β (Keerthi, Sundararajan, Chang, Hsieh and Lin, 2008). The
intercepts are multipliers, as in the binary coordinate descent.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import Rows, axpy, dot, fetch
from widemargin.compute.shuffle import shuffle
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.control import Control
from widemargin.solvers.joint.problem import JointIterate, JointProblem, project_row
from widemargin.solvers.linear.coordinate import ROW_WORK
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.stopping import StallDetector

RHO_SHARE = 0.03  # ρ over the mean ‖x‖²
SHRINKING = 0.1  # a row's class is shrunk once it is this many largest violations from moving
CHECK_EPOCHS = 8  # the work, in epochs over everything, between looks at the true gap

_PROGRESS = [
    ("seed", np.intp),
    ("epochs", np.intp),
    ("work", float),  # scores computed
    ("n_active", np.intp),
    ("threshold", float),  # the gradient beyond which a class is shrunk
    ("gap", float),  # an estimate, from the last epoch
]


class JointState(NamedTuple):
    """What the sequential method carries from one epoch to the next."""

    model: Floats  # a class's weights lie together, because few classes are active for any row
    beta: Floats
    is_active: Flags  # [row, class]
    active: Indices  # the rows that have active classes come first
    curvatures: Floats
    rho: float
    imbalance: Floats  # Σ_i β_i
    progress: Any  # a record of the fields in `_PROGRESS`
    gradient: Floats  # workspace for one row, as are the next two
    wanted: Floats
    places: Indices


class SequentialDual:
    """The sequential dual method on one problem."""

    name, second_order = "sequential dual", False

    def __init__(
        self, design: DesignMatrix, problem: JointProblem, epochs: float, control: Control, _: None
    ) -> None:
        """Begin a run that stalls after the work of this many `epochs` over everything."""
        n, size = len(problem.ids), problem.n_classes
        self._design, self._problem, self._control = design, problem, control
        norms = design.squared_norms[problem.ids]
        typical = float(norms.mean()) or 1.0
        rho = RHO_SHARE * typical if problem.intercept else 0.0
        self._progress = progress = np.zeros(1, (np.record, _PROGRESS))[0]
        progress.seed, progress.n_active, progress.threshold = control.seed << 20, n, np.inf
        self._state = JointState(
            model=np.zeros((size, design.rows.n_features + 1)),
            beta=np.zeros((n, size)),
            is_active=np.ones((n, size), np.bool_),
            active=np.arange(n),
            curvatures=norms + rho + 1e-9 * typical,
            rho=rho,
            imbalance=np.zeros(size),
            progress=progress,
            gradient=np.empty(size),
            wanted=np.empty(size),
            places=np.empty(size, np.intp),
        )
        self._budget, self._next_check = epochs * n * size, CHECK_EPOCHS * n * size
        self._detector = StallDetector(patience=100)

    @property
    def steps(self) -> int:
        """The epochs so far."""
        return int(self._progress.epochs)

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over, or to give up."""
        return self._progress.work >= self._budget or self._detector.stalled

    def advance(self, gap: float) -> bool:
        """Run some epochs. Return whether the gap looks this small, or a check is due."""
        design, progress = self._design, self._progress
        one_call = STEP_WORK / (design.row_length + ROW_WORK)
        most_work = float(min(progress.work + one_call, self._budget, self._next_check))
        last_epoch = float(self._control.max_iter)
        _run_epochs(design.rows, self._problem, self._state, gap, last_epoch, most_work)
        return bool(progress.gap <= gap or progress.work >= self._next_check)

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        return self._state.model.T.copy(), self._state.beta

    def resume(self, iterate: JointIterate) -> None:
        """Make all rows and classes active again."""
        self._control.progress(iterate.certificate.gap)
        self._detector.record(iterate.certificate.gap)
        self._state.is_active[:], self._progress.n_active = True, len(self._state.active)
        self._next_check = self._progress.work + CHECK_EPOCHS * self._state.beta.size


@compiled
def _run_epochs(
    rows: Rows, problem: JointProblem, state: JointState, gap: float, last: float, most_work: float
) -> None:
    """Run at least one epoch, and more until the gap looks this small or a limit is reached."""
    progress, active, count, size = state.progress, state.active, state.progress.n_active, 0.0
    for i in range(len(active)):
        size += state.beta[i, problem.classes[i]]
    while True:
        shuffle(active[:count], progress.seed + progress.epochs, active)
        absolute_gap, gained = _epoch(rows, problem, state, active[:count])
        for k in range(problem.n_classes):
            state.model[k, -1] += state.rho * state.imbalance[k]
        for turn in range(count - 1, -1, -1):
            if not state.is_active[active[turn], problem.classes[active[turn]]]:
                count -= 1
                active[turn], active[count] = active[count], active[turn]
        size += gained
        progress.epochs += 1
        progress.n_active, progress.gap = count, 2 * absolute_gap / size if size > 0 else 0.0
        if progress.gap <= gap or progress.epochs >= last or progress.work >= most_work:
            return


@inner
def _epoch(
    rows: Rows, problem: JointProblem, state: JointState, order: Indices
) -> tuple[float, float]:
    """Take a step for each row, over its own class and its active ones.

    Returns the gap that the steps met, and the rise in the own classes' β.
    """
    model, beta, is_active, imbalance = state.model, state.beta, state.is_active, state.imbalance
    gradient, wanted, places = state.gradient, state.wanted, state.places
    gap, worst, gained, visits, threshold = 0.0, 0.0, 0.0, 0, state.progress.threshold
    for turn in range(len(order)):
        i = order[turn]
        fetch(rows, problem.ids[order[min(turn + 1, len(order) - 1)]])
        places[0], count = problem.classes[i], 1
        for k in range(problem.n_classes):
            if is_active[i, k] and k != places[0]:
                places[count] = k
                count += 1
        top, least = -np.inf, np.inf
        for m in range(count):
            k = places[m]
            score = dot(rows, problem.ids[i], model[k]) + model[k, rows.n_features]
            gradient[m] = score + state.rho * imbalance[k] + (m > 0)
            below_cap = problem.cost[i] * (m == 0) - beta[i, k]
            top = max(top, gradient[m])
            least = min(least, gradient[m]) if below_cap > 0 else least
            gap -= below_cap * gradient[m]
            wanted[m] = beta[i, k] - gradient[m] / state.curvatures[i]
        gap += problem.cost[i] * top
        worst, visits = max(worst, top - least), visits + count
        project_row(wanted[:count], 0, problem.cost[i], wanted[:count])
        movable, gained = 0, gained + wanted[0] - beta[i, places[0]]
        for m in range(count):
            k = places[m]
            step = wanted[m] - beta[i, k]
            if step != 0:
                axpy(rows, problem.ids[i], step, model[k])
                imbalance[k] += step
                beta[i, k] = wanted[m]
            is_active[i, k] = (m > 0 and wanted[m] < 0) or gradient[m] >= least - threshold
            movable += is_active[i, k]
        is_active[i, places[0]] = movable >= 2  # one class alone has nothing to trade with
    state.progress.threshold = SHRINKING * worst
    state.progress.work += visits
    return gap, gained
