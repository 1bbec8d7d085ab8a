"""Choose a linear method by the data's shape, watch its gap, and hand over when it stalls."""

import dataclasses
import math
from functools import cached_property

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.rows import mean_length, squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.linear.coordinate import CoordinateDescent
from widemargin.solvers.linear.evidence import Evidence
from widemargin.solvers.linear.hessian import LARGEST_FACTOR
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.problem import DualProblem, ScalingError, Solution

SVC_GAP = 1e-4  # the least that is proved when `tol` is a KKT violation
EXACT_GAP = 1e-13
EXACT_WORK = 3e5  # problems whose Newton step costs less are solved to the last digits
NEWTON_STEPS = 60  # what to expect, when comparing with the epochs of coordinate descent
FEWEST_EPOCHS = 40  # coordinate descent is tried first if it may have this many for that price
WIDE_EPOCHS = 300  # and has this many where Newton's systems are too large to factor


class LinearSolver:
    """Solves any number of problems over one working copy of X, from any number of threads."""

    def __init__(self, X: Matrix, *, intercept: bool = True, kkt: bool = False) -> None:
        """With `kkt`, `tol` limits the KKT violation as well as the gap."""
        layout = Layout.choose(X, shift=intercept, thrifty=True)  # a free intercept absorbs a shift
        self.rows, self._centre = layout.rows(X, np.float64), layout.centre
        self._intercept, self._kkt = intercept, kkt
        self._norms = squared_norms(self.rows)
        self._mean_norm = float(self._norms.mean())
        if not self._mean_norm < 1e150:
            raise ScalingError

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        problem = problem._replace(intercept=self._intercept)
        gap = min(control.tol, SVC_GAP) if self._kkt else control.tol

        def enough(evidence: Evidence) -> bool:
            return evidence.certificate.gap <= gap and (
                not self._kkt or evidence.violation(problem) <= control.tol
            )

        method: CoordinateDescent | Newton
        evidence, start, earlier_steps = None, None, 0
        if (epochs := self._epochs_worth_trying(problem)) >= FEWEST_EPOCHS:
            method = CoordinateDescent(self.rows, problem, self._norms, control)
            method.budget = epochs * len(problem.ids) * (mean_length(self.rows) + 20)
            evidence = _pursue(method, gap, enough, control)
        if evidence is None or not (enough(evidence) or control.exhausted(method.steps)):
            if evidence is not None:
                start, earlier_steps = evidence, method.steps
            control = dataclasses.replace(control, max_iter=control.max_iter - earlier_steps)
            method = Newton.begin(self.rows, problem, self._mean_norm, control, start)
            small = self._step_work(problem) < EXACT_WORK
            evidence = _pursue(method, min(gap, EXACT_GAP) if small else gap, enough, control)
            if evidence.certificate.gap > max(gap, 0.01) and not control.exhausted(method.steps):
                raise method.failure()
        solution = evidence.solution(problem, enough(evidence), earlier_steps + method.steps)
        shifted = solution.intercepts - solution.weights @ self._centre
        return dataclasses.replace(solution, intercepts=shifted)

    def _step_work(self, problem: DualProblem) -> float:
        size = min(self.rows.n_features, len(problem.ids))
        return 30 * len(problem.ids) + size**3 / 24 + len(problem.ids) * mean_length(self.rows)

    def _epochs_worth_trying(self, problem: DualProblem) -> float:
        n, d, length = len(problem.ids), self.rows.n_features, mean_length(self.rows)
        if min(n, d) > LARGEST_FACTOR:
            return WIDE_EPOCHS
        size = min(n, d)
        step = size**3 / 24 + (size**2 * length / 8 if d > 2 * n else 0)
        return min(NEWTON_STEPS * step / (3 * n * (length + 20)), WIDE_EPOCHS)


def _pursue(method, gap, enough, control) -> Evidence:
    """Run a method until its evidence is enough, a limit is reached, or it gives up."""
    best = None
    while True:
        evidence = method.prove(gap)
        if evidence is not None:
            if enough(evidence):
                return evidence
            best, gap = evidence, gap / 10
        if method.stalled or control.exhausted(method.steps):
            last = method.evidence()
            return best if best and best.certificate.gap < last.certificate.gap else last
