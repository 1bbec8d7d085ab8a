"""The sequential dual method (Keerthi, Sundararajan, Chang, Hsieh and Lin, 2008).

Each step solves exactly for one row's β. The intercepts are multipliers, as in the binary
coordinate descent.
"""

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.rows import Rows, axpy, dot, fetch, mean_length, squared_norms
from widemargin.solvers.control import Control
from widemargin.solvers.joint.problem import JointEvidence, JointProblem, project_row
from widemargin.solvers.linear.goal import Watch

PENALTY_SHARE = 0.01  # ρ over the mean ‖x‖²
SHRINK = 0.1  # a class rests for a row once it is this many largest violations from moving
CHECK_EPOCHS = 8  # the work, in epochs over everything, between looks at the true gap


class Sequential:
    """The method's state on one problem."""

    def __init__(self, rows: Rows, problem: JointProblem, epochs: float, control: Control) -> None:
        """It stalls after this many `epochs`."""
        n, size = len(problem.ids), problem.n_classes
        self.rows, self.problem, self.control, self._epochs = rows, problem, control, epochs
        # A class's weights lie together, because few classes are awake for any row.
        self.model, self.beta = np.zeros((size, rows.n_features + 1)), np.zeros((n, size))
        norms = squared_norms(rows)[problem.ids]
        self._penalty = PENALTY_SHARE * (float(norms.mean()) or 1.0) * problem.intercept
        self._curvatures = norms + self._penalty + 1e-9 * (norms.mean() or 1.0)
        self._imbalance, self._threshold = np.zeros(size), np.inf
        self._awake = np.ones((n, size), np.bool_)
        self._active = np.arange(n)
        self._random = np.random.default_rng(control.seed)
        self._watch = Watch(patience=100)
        self.steps, self._visits = 0, 0

    @property
    def stalled(self) -> bool:
        """Whether it is time to hand over, or to give up."""
        return self.steps >= self._epochs or self._watch.stalled

    def prove(self, gap: float) -> JointEvidence | None:
        """Run an epoch; if the gap then looks this small, try to show it."""
        problem, order = self.problem, self._random.permutation(self._active)
        room, places = np.empty((2, problem.n_classes)), np.empty(problem.n_classes, np.intp)

        def visit(some: slice) -> tuple[float, float, int]:
            return _visit(
                self.rows,
                problem,
                order[some],
                self.model,
                self.beta,
                self._awake,
                self._curvatures,
                self._penalty,
                self._imbalance,
                self._threshold,
                room,
                places,
            )

        work = len(order) * problem.n_classes * mean_length(self.rows)
        gaps, worsts, visits = zip(
            *self.control.team.subteam(1).split(visit, len(order), work), strict=True
        )
        self.model[:, -1] += self._penalty * self._imbalance
        self._threshold, self._visits = SHRINK * max(worsts), self._visits + sum(visits)
        self._active = order[self._awake[order].any(axis=1)]
        self.steps += 1
        size = self.beta[np.arange(len(self.beta)), problem.classes].sum()
        if sum(gaps) > gap * size / 2 and self._visits < CHECK_EPOCHS * self.beta.size:
            return None
        evidence = self.evidence()
        self.control.progress(evidence.gap)
        self._watch.see(evidence.gap)
        self._awake[:], self._active, self._visits = True, np.arange(len(self.beta)), 0
        return evidence if evidence.gap <= gap else None

    def evidence(self) -> JointEvidence:
        """The certificate as things stand."""
        return JointEvidence.gather(
            self.rows, self.problem, self.model.T.copy(), self.beta, self.control.team
        )


@compiled
def _visit(
    rows: Rows,
    problem: JointProblem,
    order: Indices,
    model: Floats,
    beta: Floats,
    awake: Flags,
    curvatures: Floats,
    penalty: float,
    imbalance: Floats,
    threshold: float,
    room: Floats,
    places: Indices,
) -> tuple[float, float, int]:
    """One step for each row, over its own class and those that are awake.

    Returns the gap that it met, the largest violation, and the scores that it computed.
    """
    gradient, wanted = room[0], room[1]
    gap, worst, visits = 0.0, 0.0, 0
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
        stirring = 0
        for m in range(count):
            k = places[m]
            step = wanted[m] - beta[i, k]
            if step != 0:
                axpy(rows, problem.ids[i], step, model[k])
                imbalance[k] += step
                beta[i, k] = wanted[m]
            awake[i, k] = (m > 0 and wanted[m] < 0) or gradient[m] >= least - threshold
            stirring += awake[i, k]
        if stirring < 2:  # one class alone has nothing to trade with
            awake[i, :] = False
    return gap, worst, visits
