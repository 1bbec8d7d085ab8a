"""Minimise ‖w‖₁ + Σ cost_i · max(0, 1 − y_i (w·x_i + b))², by proximal Newton steps.

Each step minimises the loss's quadratic model plus the penalty (Yuan, Ho and Lin, 2012). For narrow
data that model is the Hessian that the other Newton method keeps; for wide data, see `columns`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.rows import Rows, as_matrix
from widemargin.compute.threads import Team
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver
from widemargin.solvers.linear.columns import ColumnNewton, columns_of, squared_hinge
from widemargin.solvers.linear.design import DesignMatrix, scores_of, weighted_sum
from widemargin.solvers.linear.iterate import Iterate
from widemargin.solvers.linear.objectives import dual_objective, restore_balance
from widemargin.solvers.linear.solver import solution_of
from widemargin.solvers.linear.stopping import (
    Method,
    Route,
    StallDetector,
    StopRule,
    minimise,
    tolerance,
)
from widemargin.solvers.linear.subproblem import Subproblem
from widemargin.solvers.problem import Certificate, DualProblem, Solution

FIRST_STIFFNESS = 1000.0  # cost · ‖x‖² at the first stage
GROWTH, STAGE_GAP = 10.0, 0.3  # of C from one stage to the next, and how well each is solved


class LassoSolver(Solver):
    """Solves squared-hinge problems under the L1 penalty."""

    def __init__(self, design: DesignMatrix, route: Callable[[int], Route]) -> None:
        """`route` takes the number of rows. With any epochs in it, the method reads columns."""
        self._design, self._route = design, route

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        design, route = self._design, self._route(len(problem.ids))
        problem = problem._replace(intercept=design.intercept)
        begin: Callable[..., Method[Iterate]] = partial(RowNewton, design.rows)
        if route.epochs:
            begin = partial(ColumnNewton, self._columns(problem.ids))
        model, steps = np.zeros(design.rows.n_features + 1), 0
        if design.intercept:
            model[-1] = -(problem.linear @ problem.cost) / problem.cost.sum()  # the mean target
        # Under a large C each step would add one row to the margin, so C rises by stages.
        stiffness = max(problem.cost.mean() * design.mean_squared_norm / FIRST_STIFFNESS, 1.0)
        for stage in range(math.ceil(math.log(min(stiffness, 1e16), GROWTH)), -1, -1):
            easier = problem._replace(cost=problem.cost / GROWTH**stage) if stage else problem
            gap = STAGE_GAP if stage else tolerance(control)
            rule = StopRule(partial(_certify, design.rows, easier, control.team), gap)
            remaining = replace(control, max_iter=control.max_iter - steps)
            polish_gap = math.inf if stage else route.polish_gap
            outcome = minimise([partial(begin, easier, model)], rule, remaining, polish_gap)
            model, steps = outcome.iterate.model.copy(), steps + outcome.steps
        return solution_of(design, problem, outcome._replace(steps=steps))

    def _columns(self, ids: Indices) -> Rows:
        design = self._design
        if len(ids) == design.rows.n_rows and (np.diff(ids) > 0).all():
            return self._all_columns
        return columns_of(as_matrix(design.rows)[ids], design.intercept)

    @cached_property
    def _all_columns(self) -> Rows:
        return columns_of(as_matrix(self._design.rows), self._design.intercept)


class RowNewton:
    """Proximal Newton steps on the whole Hessian, which follows the rows as they come and go."""

    name, second_order = "proximal newton", True

    def __init__(
        self, rows: Rows, problem: DualProblem, model: Floats, control: Control, _: None
    ) -> None:
        self._subproblem = Subproblem(rows, problem, control, model, l1=True)
        self._detector = StallDetector(patience=30)

    @property
    def steps(self) -> int:
        """The Newton steps so far."""
        return self._subproblem.steps

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._detector.stalled

    def advance(self, gap: float) -> bool:
        """Take some steps. The loss is piecewise quadratic, so a few of them may end exactly."""
        self._subproblem.descend(0.0, 0.0)
        return True

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        return self._subproblem.state.model, self._subproblem.variables.beta

    def resume(self, iterate: Iterate) -> None:
        """Note the gap."""
        self._subproblem.control.progress(iterate.certificate.gap)
        self._detector.record(iterate.certificate.gap)


def _certify(rows: Rows, problem: DualProblem, team: Team, model: Floats, _: Floats) -> Iterate:
    """Take β from the loss's derivative. It is feasible once scaled to ‖Σ β_i x_i‖∞ ≤ 1."""
    scores, beta = scores_of(rows, problem.ids, model, team), np.empty(len(problem.ids))
    primal = float(np.abs(model[:-1]).sum()) + squared_hinge(problem, scores, scores, 0.0, beta)
    if problem.intercept:
        restore_balance(problem, beta)
    beta /= np.abs(weighted_sum(rows, problem.ids, beta, team)).max(initial=1.0)
    bounds = Certificate(primal, dual_objective(problem, beta, 0.0, 1.0))
    return Iterate(model.copy(), scores, 1.0, beta, bounds)
