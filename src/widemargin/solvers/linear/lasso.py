"""Minimise ‖w‖₁ + Σ cost_i · max(0, 1 − y_i (w·x_i + b))², by proximal Newton steps.

Each step minimises the loss's quadratic model plus the penalty. For narrow data that model
is the Hessian that the other Newton methods keep; for wide data, see `columns`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.rows import Rows, as_matrix, mean_length, squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.linear.columns import ColumnNewton, columns_of, lasso_evidence
from widemargin.solvers.linear.evidence import Evidence, scores_of, weighted_sum
from widemargin.solvers.linear.goal import HOPELESS_GAP, Method, Watch, pursue
from widemargin.solvers.linear.minimiser import Minimiser
from widemargin.solvers.problem import DualProblem, ScalingError, Solution
from widemargin.solvers.tasks import Solver

EXACT_SIZE = 1000  # problems with fewer values get a few steps more, towards the last digits
EXACT_GAP = 1e-12
NARROW, NARROW_PASSES = 64, 8  # features; or as many as are factored in the time of some passes
WIDEST_NARROW = 800
FIRST_STIFFNESS = 1000.0  # cost · ‖x‖² at the first stage
STAGE, STAGE_GAP = 10.0, 0.3  # C's growth from one stage to the next, and how well each is solved


class LassoSolver(Solver):
    """For squared-hinge problems under the L1 penalty."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        layout = Layout.choose(X, shift=intercept, thrifty=True)
        self._rows, self._centre = layout.rows(X, np.float64), layout.centre
        self._intercept = intercept
        self._mean_norm = float(squared_norms(self._rows).mean())
        if not self._mean_norm < 1e150:
            raise ScalingError

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        problem = problem._replace(intercept=self._intercept)
        size, model = len(problem.ids) * mean_length(self._rows), self._first_model(problem)
        begin, steps = self._method(problem.ids, size), 0
        # Under a large C each step would add one row to the margin, so C rises by stages.
        stiffness = max(problem.cost.mean() * self._mean_norm / FIRST_STIFFNESS, 1.0)
        for stage in range(math.ceil(math.log(min(stiffness, 1e16), STAGE)), 0, -1):
            easier = begin(problem._replace(cost=problem.cost / STAGE**stage), model, control)
            model, steps = pursue(easier, STAGE_GAP, control).model, steps + easier.steps
            control = replace(control, max_iter=control.max_iter - easier.steps)
        method = begin(problem, model, control)
        evidence = pursue(method, control.tol, control)
        if method.stalled and not evidence.gap <= max(control.tol, HOPELESS_GAP):
            raise ScalingError
        if EXACT_GAP < evidence.gap <= control.tol and size < EXACT_SIZE:
            brief = replace(control, max_iter=min(control.max_iter, method.steps + 5))
            evidence = pursue(method, EXACT_GAP, brief, evidence)
        converged = evidence.gap <= control.tol
        return evidence.solution(problem, 1.0, self._centre, converged, steps + method.steps)

    def _first_model(self, problem: DualProblem) -> Floats:
        """No weights, and the mean target as the intercept."""
        model = np.zeros(self._rows.n_features + 1)
        model[-1] = -self._intercept * (problem.linear @ problem.cost) / problem.cost.sum()
        return model

    def _method(self, ids: Indices, size: float) -> Callable[..., Method[Evidence]]:
        """It begins from a problem on these rows, a model and a `Control`."""
        rows, d = self._rows, self._rows.n_features
        if d < NARROW or (d <= min(WIDEST_NARROW, len(ids)) and d**3 / 24 < NARROW_PASSES * size):
            return partial(NarrowNewton, rows)
        whole = len(ids) == rows.n_rows and (np.diff(ids) > 0).all()
        columns = self._all_columns if whole else columns_of(as_matrix(rows)[ids], self._intercept)
        return partial(ColumnNewton, columns)

    @cached_property
    def _all_columns(self) -> Rows:
        return columns_of(as_matrix(self._rows), self._intercept)


class NarrowNewton:
    """The method's state on one problem."""

    def __init__(self, rows: Rows, problem: DualProblem, model: Floats, control: Control) -> None:
        centre = np.zeros(len(problem.ids))
        self._state = Minimiser(rows, problem, model, 0.0, centre, control, lasso=True)
        self._watch = Watch(patience=30)

    @property
    def steps(self) -> int:
        """Newton steps so far."""
        return self._state.steps

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._watch.stalled

    def prove(self, gap: float) -> Evidence | None:
        """Take some steps. The loss is piecewise quadratic, so a few of them end exactly."""
        self._state.descend(0.0, 0.0)
        evidence = self.evidence()
        self._state.control.progress(evidence.gap)
        self._watch.see(evidence.gap)
        return evidence if evidence.gap <= gap else None

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        rows, problem, team = self._state.rows, self._state.problem, self._state.control.team
        model = self._state.point.model
        scores = scores_of(rows, problem.ids, model, team)
        return lasso_evidence(
            problem, model, scores, lambda beta: weighted_sum(rows, problem.ids, beta, team)
        )
