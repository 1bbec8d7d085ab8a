"""Choose a linear method by the data's shape, watch its gap, and hand over when it stalls."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.rows import column_squares, mean_length, squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.linear.coordinate import ROW_WORK, CoordinateDescent
from widemargin.solvers.linear.evidence import Evidence
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.wide import LARGEST_FACTOR
from widemargin.solvers.problem import DualProblem, NotSeparableError, ScalingError, Solution

LOOSEST_KKT_GAP = 1e-4  # what is proved at the least when `tol` is a KKT violation
HOPELESS_GAP = 0.01  # a method that stalls above this has no answer to give
EXACT_GAP = 1e-14
EXACT_WORK = 5e4  # problems whose Newton step costs less are solved to the last digits
NEWTON_STEPS = 60  # what to expect, when comparing with the epochs of coordinate descent
FEWEST_EPOCHS = 5  # coordinate descent goes first once Newton's factors cost this many epochs
MOST_EPOCHS = 200


class Method(Protocol):
    """A linear method's state on one problem."""

    @property
    def steps(self) -> int:
        """What counts towards `max_iter`."""

    @property
    def stalled(self) -> bool:
        """Whether it can do no more."""

    def prove(self, gap: float) -> Evidence | None:
        """Work for a moment; return evidence once it has some for this gap."""

    def evidence(self) -> Evidence:
        """The certificate as things stand."""


@dataclass(frozen=True)
class Goal:
    """A gap and, optionally, a KKT violation."""

    problem: DualProblem
    gap: float
    violation: float = math.inf

    def met_by(self, evidence: Evidence) -> bool:
        """Whether this evidence is enough."""
        return evidence.gap <= self.gap and (
            self.violation == math.inf or evidence.violation(self.problem) <= self.violation
        )

    def pursue(self, method: Method, control: Control, best: Evidence | None = None) -> Evidence:
        """Run a method until the goal is met, a limit is reached, or it stalls."""
        gap = self.gap
        while True:
            if (evidence := method.prove(gap)) is not None:
                if self.met_by(evidence):
                    return evidence
                best, gap = evidence, min(gap, evidence.gap) / 10
            if method.stalled or control.exhausted(method.steps) or gap == 0:
                last = method.evidence()
                return best if best is not None and best.gap < last.gap else last


class LinearSolver:
    """Solves any number of problems over one working copy of X, from any number of threads."""

    def __init__(self, X: Matrix, *, intercept: bool = True, kkt: bool = False) -> None:
        """With `kkt`, `tol` limits the KKT violation as well as the gap."""
        layout = Layout.choose(X, shift=intercept, thrifty=True)  # a free intercept absorbs a shift
        self._rows, self._centre = layout.rows(X, np.float64), layout.centre
        self._intercept, self._kkt = intercept, kkt
        n = self._rows.n_rows
        self._squares = column_squares(self._rows, np.arange(n), np.full(n, 1 / n))[:-1]
        if not self._squares.sum() < 1e150:
            raise ScalingError

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        problem, unit = self._normalise(problem)
        goal = Goal(problem, control.tol)
        if self._kkt:
            goal = Goal(problem, min(control.tol, LOOSEST_KKT_GAP), control.tol)
        evidence, steps = None, 0
        if epochs := self._epochs_to_try(problem):
            descent = CoordinateDescent(self._rows, problem, self._norms, epochs, control)
            evidence, steps = goal.pursue(descent, control), descent.steps
        if evidence is None or not (goal.met_by(evidence) or control.exhausted(steps)):
            control = replace(control, max_iter=control.max_iter - steps)
            newton = Newton.begin(self._rows, problem, self._squares, control, evidence)
            evidence = goal.pursue(newton, control, evidence)
            if newton.stalled and evidence.gap > max(goal.gap, HOPELESS_GAP):
                raise NotSeparableError if problem.hard else ScalingError
            if goal.met_by(evidence) and self._step_work(len(problem.ids)) < EXACT_WORK:
                brief = replace(control, max_iter=min(control.max_iter, newton.steps + 30))
                exact = Goal(problem, EXACT_GAP).pursue(newton, brief, evidence)
                evidence = exact if goal.met_by(exact) else evidence
            steps += newton.steps
        return evidence.solution(problem, unit, self._centre, goal.met_by(evidence), steps)

    @cached_property
    def _norms(self) -> Floats:
        return squared_norms(self._rows)

    def _normalise(self, problem: DualProblem) -> tuple[DualProblem, float]:
        """The methods expect scores of about 1, as in classification. Returns their unit."""
        problem = problem._replace(intercept=self._intercept)
        if problem.hard:  # the cost of a hard margin only sets the methods' scale
            scale = 1e3 / (self._squares.sum() * problem.cost.mean() or 1.0)
            return problem._replace(cost=scale * problem.cost), 1.0
        typical = np.abs(problem.linear[:: 1 + len(problem.ids) // 1000]).mean()
        unit = 2.0 ** round(math.log2(typical or np.abs(problem.linear).max() or 1.0))
        if unit == 1:
            return problem, unit
        linear, lower, upper = problem.linear / unit, problem.lower / unit, problem.upper / unit
        cost = problem.cost if problem.ridge else problem.cost / unit
        return problem._replace(linear=linear, lower=lower, upper=upper, cost=cost), unit

    def _step_work(self, n: int) -> float:
        return n * (30 + mean_length(self._rows)) + self._factor_work(n)

    def _factor_work(self, n: int) -> float:
        d = self._rows.n_features
        return d**3 / 24 if d <= 2 * n else n**3 / 24 + n * n * mean_length(self._rows) / 8

    def _epochs_to_try(self, problem: DualProblem) -> float:
        """A share of what Newton's method would cost: they finish, or give it a good start."""
        n = len(problem.ids)
        epochs = NEWTON_STEPS * self._factor_work(n) / (3 * n * (mean_length(self._rows) + ROW_WORK))
        if min(n, self._rows.n_features) > LARGEST_FACTOR:
            return MOST_EPOCHS
        if epochs < FEWEST_EPOCHS or self._step_work(n) < EXACT_WORK:
            return 0
        return min(max(epochs / 6, FEWEST_EPOCHS), MOST_EPOCHS)
