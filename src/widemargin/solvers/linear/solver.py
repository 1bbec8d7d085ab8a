"""Choose a linear method by the data's shape, watch its gap, and hand over when it stalls."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.rows import column_squares, mean_length, squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.linear.coordinate import ROW_WORK, CoordinateDescent
from widemargin.solvers.linear.evidence import Evidence
from widemargin.solvers.linear.goal import HOPELESS_GAP, pursue
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.wide import LARGEST_FACTOR
from widemargin.solvers.problem import DualProblem, NotSeparableError, ScalingError, Solution
from widemargin.solvers.tasks import Solver

LOOSEST_KKT_GAP = 1e-4  # what is proved at the least when `tol` is a KKT violation
EXACT_GAP = 1e-14
EXACT_WORK = 5e4  # problems whose Newton step costs less are solved to the last digits
NEWTON_STEPS = 60  # what to expect, when comparing with the epochs of coordinate descent
FEWEST_EPOCHS = 5  # coordinate descent goes first once Newton's factors cost twice this many epochs
MOST_EPOCHS = 200


class LinearSolver(Solver):
    """Over one working copy of X."""

    def __init__(self, X: Matrix, *, intercept: bool = True, kkt: bool = False) -> None:
        """With `kkt`, `tol` limits the KKT violation as well as the gap."""
        self._width, self._used = X.shape[1], None
        if sp.issparse(X) and X.nnz < X.shape[1] // 2:  # passes over the weights would dominate
            self._used, columns = np.unique(X.indices if X.nnz else [0], return_inverse=True)
            X = sp.csr_array((X.data, columns[: X.nnz], X.indptr), (X.shape[0], len(self._used)))
        layout = Layout.choose(X, shift=intercept, thrifty=True)  # a free intercept absorbs a shift
        self._rows, self._centre = layout.rows(X, np.float64), layout.centre
        self._intercept, self._kkt = intercept, kkt
        n = self._rows.n_rows
        self._squares = column_squares(self._rows, np.arange(n), np.full(n, 1 / n))
        if not self._squares.sum() < 1e150:
            raise ScalingError

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        problem, unit = self._normalise(problem)
        gap = min(control.tol, LOOSEST_KKT_GAP) if self._kkt else control.tol

        def enough(evidence: Evidence) -> bool:
            return evidence.gap <= gap and not (
                self._kkt and evidence.violation(problem) > control.tol
            )

        evidence, steps, epochs = None, 0, self._epochs_to_try(problem)
        if epochs:
            descent = CoordinateDescent(self._rows, problem, self._norms, epochs, control)
            evidence, steps = pursue(descent, gap, control, None, enough), descent.steps
        if evidence is None or not (
            enough(evidence) or control.exhausted(steps) or epochs == math.inf
        ):
            rest = replace(control, max_iter=control.max_iter - steps)
            newton = Newton.begin(self._rows, problem, self._squares, rest, evidence)
            evidence = pursue(newton, gap, rest, evidence, enough)
            if newton.stalled and not evidence.gap <= max(gap, HOPELESS_GAP):
                raise NotSeparableError if problem.hard else ScalingError
            if enough(evidence) and self._step_work(len(problem.ids)) < EXACT_WORK:
                brief = replace(rest, max_iter=min(rest.max_iter, newton.steps + 30))
                exact = (
                    pursue(newton, EXACT_GAP, brief, evidence)
                    if evidence.gap > EXACT_GAP
                    else evidence
                )
                evidence = exact.tidied(problem) if enough(exact) else evidence
            steps += newton.steps
        solution = evidence.solution(problem, unit, self._centre, enough(evidence), steps)
        if self._used is None:
            return solution
        weights = np.zeros(self._width)
        weights[self._used] = solution.weights
        return solution._replace(weights=weights)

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
        problem = problem._replace(start=problem.start / unit)
        return problem._replace(linear=linear, lower=lower, upper=upper, cost=cost), unit

    def _step_work(self, n: int) -> float:
        return n * (30 + mean_length(self._rows)) + self._factor_work(n)

    def _factor_work(self, n: int) -> float:
        d = self._rows.n_features
        return d**3 / 24 if d <= 2 * n else n**3 / 24 + n * n * mean_length(self._rows) / 8

    def _epochs_to_try(self, problem: DualProblem) -> float:
        """A share of what Newton's method would cost: they finish, or give it a good start."""
        n = len(problem.ids)
        epochs = (
            NEWTON_STEPS * self._factor_work(n) / (3 * n * (mean_length(self._rows) + ROW_WORK))
        )
        if min(n, self._rows.n_features) > LARGEST_FACTOR:
            return math.inf
        if epochs < 2 * FEWEST_EPOCHS or self._step_work(n) < EXACT_WORK:
            return 0
        return min(max(epochs / 6, FEWEST_EPOCHS), MOST_EPOCHS)
