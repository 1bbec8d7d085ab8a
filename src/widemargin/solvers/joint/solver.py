"""Solve Crammer and Singer's problem: row by row, then by Newton steps if they can be afforded."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver
from widemargin.solvers.joint.newton import JointNewton
from widemargin.solvers.joint.problem import JointProblem, certify
from widemargin.solvers.joint.sequential import SequentialDual
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.stopping import Route, StopRule, minimise, tolerance
from widemargin.solvers.problem import LARGEST_COST, ScalingError, Solution


class JointSolver(Solver):
    """Solves one problem over all classes."""

    def __init__(self, design: DesignMatrix, route: Callable[[int, int], Route]) -> None:
        """`route` takes the numbers of rows and of classes."""
        self._design, self._route = design, route

    def __call__(self, problem: JointProblem, control: Control) -> Solution:
        """Converge on the duality gap. The solution's `weights` have a row for each class."""
        if problem.cost.max() > LARGEST_COST:
            raise ScalingError
        design, epochs = self._design, self._route(len(problem.ids), problem.n_classes).epochs
        stages: list[Callable[..., Any]] = [partial(SequentialDual, design, problem, epochs)]
        if epochs < math.inf:
            stages.append(partial(JointNewton, design, problem))
        rule = StopRule(partial(certify, design, problem, control.team), tolerance(control))
        outcome = minimise(stages, rule, control)
        if outcome.hopeless:
            raise ScalingError
        w, intercepts = design.for_caller(outcome.iterate.model.T)
        return Solution(
            ids=problem.ids[:0],
            beta=np.empty(0),
            intercepts=intercepts.copy(),
            squared_norm=float(np.vdot(w, w)),
            certificate=outcome.iterate.certificate,
            converged=outcome.converged,
            iterations=outcome.steps,
            weights=np.ascontiguousarray(w),
            method=outcome.method,
        )
