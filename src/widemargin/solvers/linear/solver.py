"""Minimise ½‖w‖² + Σ cost_i · loss(w·x_i + b), for the hinge, the tube and their squares.

Coordinate descent on the dual suits wide data, and Newton's method on the primal suits tall data.
A route says how long the first runs before the second takes over. Small problems first try SMO.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver, Stack
from widemargin.solvers.linear.coordinate import CoordinateDescent
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.iterate import Iterate, certify, refine_beta
from widemargin.solvers.linear.newton import AugmentedLagrangian
from widemargin.solvers.linear.stack import Goal, solve_stack
from widemargin.solvers.linear.stopping import (
    ROUGH_GAP,
    Outcome,
    Route,
    StopRule,
    minimise,
    tolerance,
)
from widemargin.solvers.problem import (
    Certificate,
    DualProblem,
    NotSeparableError,
    ScalingError,
    Solution,
)
from widemargin.solvers.solutions import Solutions

DUAL_MODEL_GAP = 1e-4  # what is proved at the least when `tol` is a KKT violation
EXACT_ROWS = 256  # with no more rows in all, SMO goes on to the last digits
SMALLEST_COST = 1e-200  # below it, the floor under a stack's curvatures would swallow the steps
FINEST_VIOLATION = 1e-11  # of the targets' size; a `tol` below it is only met for targets near 1


class Costs(Protocol):
    """What `solvers/choice.py` estimates for problems of a given number of variables."""

    def route(self, n: int) -> Route:
        """Return the general solver's methods."""

    def smo_work(self, sizes: Indices) -> Any:
        """Return the cycles to expect in a stack; ∞ where it is not worth trying."""

    def smo_budget(self, n: int, squared: bool) -> Any:
        """Return the cycles after which a problem leaves the stack."""


class LinearSolver(Solver):
    """Solves problems under the L2 penalty."""

    def __init__(self, design: DesignMatrix, costs: Costs, *, dual_model: bool = False) -> None:
        """A `dual_model` is that of the linear kernel: w is Σ β_i x_i, and `tol` is for KKT too."""
        self._design, self._costs, self._dual_model = design, costs, dual_model

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap."""
        design, route = self._design, self._costs.route(len(problem.ids))
        problem, unit = self._normalise(problem)
        gap, violation = self._tolerances(control, unit)
        rule = StopRule[Iterate](
            partial(certify, design, problem, control.team, self._dual_model),
            gap,
            lambda iterate: violation == math.inf or iterate.violation(problem) <= violation,
        )
        stages: list[Callable[..., Any]] = []
        if route.epochs > 0:
            stages.append(partial(CoordinateDescent, design, problem, route.epochs))
        if route.epochs < math.inf:
            stages.append(partial(AugmentedLagrangian.begin, design, problem))
        outcome = minimise(stages, rule, control, route.polish_gap)
        if outcome.converged and route.polish_gap < math.inf:
            outcome = outcome._replace(iterate=outcome.iterate.rounded(problem))
        if self._dual_model:
            outcome = outcome._replace(iterate=refine_beta(design, problem, outcome.iterate))
        return solution_of(design, problem, outcome, unit)

    def stacked_work(self, sizes: Indices) -> Any:
        """Return the cycles that SMO is expected to take on problems of these sizes."""
        return self._costs.smo_work(sizes)

    def solve_stack(self, stack: Stack, control: Control) -> Solutions:
        """Solve the easy problems of a stack by SMO."""
        if stack.whole.cost.max() < SMALLEST_COST:
            raise ScalingError
        gap, violation = self._tolerances(control, 1.0)
        exact = self._design.rows.n_rows <= EXACT_ROWS and gap < ROUGH_GAP
        budget = float(self._costs.smo_budget(int(stack.starts[1]), stack.whole.ridge > 0))
        goal = Goal(gap, violation, exact, float(control.max_iter), budget)
        return solve_stack(self._design, stack, goal)

    def _tolerances(self, control: Control, unit: float) -> tuple[float, float]:
        """Return the gap and the KKT violation to reach, for scores in this unit."""
        if not self._dual_model:
            return tolerance(control), math.inf
        violation = min(control.tol, max(control.tol / unit, FINEST_VIOLATION))
        return min(control.tol, DUAL_MODEL_GAP), violation

    def _normalise(self, problem: DualProblem) -> tuple[DualProblem, float]:
        """Rescale a problem to scores of about 1, which the methods expect. Return their unit."""
        problem = problem._replace(intercept=self._design.intercept)
        if problem.hard:  # the cost of a hard margin only sets the methods' scale
            scale = 1e3 / (self._design.mean_squared_norm * problem.cost.mean() or 1.0)
            return problem._replace(cost=scale * problem.cost), 1.0
        typical = np.abs(problem.linear[:: 1 + len(problem.ids) // 1000]).mean()
        unit = 2.0 ** round(math.log2(typical or np.abs(problem.linear).max() or 1.0))
        if unit == 1:
            return problem, unit
        return problem._replace(
            linear=problem.linear / unit,
            lower=problem.lower / unit,
            upper=problem.upper / unit,
            cost=problem.cost if problem.ridge else problem.cost / unit,
            start=problem.start / unit,
        ), unit


def solution_of(
    design: DesignMatrix, problem: DualProblem, outcome: Outcome[Iterate], unit: float = 1.0
) -> Solution:
    """Return a run's result for the caller's own rows, and targets in this unit."""
    if outcome.hopeless:
        raise NotSeparableError if problem.hard else ScalingError
    iterate, factor = outcome.iterate, unit * outcome.iterate.multiple
    (w,), intercepts = design.for_caller(factor * iterate.model[None])
    support, bounds = np.flatnonzero(iterate.beta != 0), iterate.certificate
    return Solution(
        ids=problem.ids[support],
        beta=unit * iterate.beta[support],
        intercepts=intercepts,
        squared_norm=float(w @ w),
        certificate=Certificate(unit * unit * bounds.primal, unit * unit * bounds.dual),
        converged=outcome.converged,
        iterations=outcome.steps,
        weights=w,
        scores=factor * iterate.scores,
        method=outcome.method,
    )
