"""Solve the joint problem: row by row at first, then by Newton steps where they can be afforded."""

import math
from dataclasses import replace

import numpy as np

from widemargin.compute.arrays import Matrix
from widemargin.compute.rows import squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.solvers.control import Control
from widemargin.solvers.joint.newton import JointNewton
from widemargin.solvers.joint.problem import JointProblem
from widemargin.solvers.joint.sequential import Sequential
from widemargin.solvers.linear.goal import HOPELESS_GAP, pursue
from widemargin.solvers.linear.newton import FIRST_STIFFNESS
from widemargin.solvers.problem import LARGEST_COST, ScalingError, Solution
from widemargin.solvers.tasks import Solver

LARGEST_MODEL = 4000  # weights; Newton's system and its factor then take 256 MB


class JointSolver(Solver):
    """Crammer and Singer's machine on X."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        layout = Layout.choose(X, shift=intercept, thrifty=True)
        self._rows, self._centre = layout.rows(X, np.float64), layout.centre
        self._mean_norm = float(squared_norms(self._rows).mean())
        if not self._mean_norm < 1e150:
            raise ScalingError

    def __call__(self, problem: JointProblem, control: Control) -> Solution:
        """Converge on the duality gap. `weights` has a row for each class."""
        if problem.cost.max() > LARGEST_COST:
            raise ScalingError
        rows, size = self._rows, problem.n_classes * (self._rows.n_features + 1)
        budget = math.inf if size > LARGEST_MODEL else size**3  # what Newton's method may take
        first = Sequential(rows, problem, budget, control)
        evidence, steps = pursue(first, control.tol, control), first.steps
        if evidence.gap > control.tol and size <= LARGEST_MODEL and not control.exhausted(steps):
            control = replace(control, max_iter=control.max_iter - steps)
            softness = max(0.3, problem.cost.mean() * self._mean_norm / FIRST_STIFFNESS)
            newton = JointNewton(rows, problem, evidence, softness, control)
            evidence, steps = pursue(newton, control.tol, control, evidence), steps + newton.steps
            if newton.stalled and not evidence.gap <= max(control.tol, HOPELESS_GAP):
                raise ScalingError
        w = np.ascontiguousarray(evidence.model[:-1].T)
        intercepts = evidence.model[-1] - w @ self._centre
        return Solution(
            problem.ids[:0],
            np.empty(0),
            intercepts - intercepts.mean(),
            float(np.vdot(w, w)),
            evidence.certificate,
            evidence.gap <= control.tol,
            steps,
            w,
        )
