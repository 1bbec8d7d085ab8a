"""Turn the ν-classifier's dual solution into a model whose margin is at ±1."""

from dataclasses import replace

import numpy as np

from widemargin.solvers.control import Control
from widemargin.solvers.problem import Certificate, DualProblem, ScalingError, Solution
from widemargin.solvers.reuse import Solver

THINNEST_MARGIN = 1e-9  # a ρ below this, beside kernel values of about 1, is rounding


def solve_nu_classification(solver: Solver, problem: DualProblem, control: Control) -> Solution:
    """The two intercepts put the classes' free rows at ±ρ, and the model is divided by ρ.

    Dividing by a ρ below 1 magnifies the KKT violation, so the solver goes on until `tol`
    holds for the model that is returned.
    """
    tol, steps, reached = control.tol, 0, 0.0
    while True:
        solution = solver(problem, replace(control, tol=tol, max_iter=control.max_iter - steps))
        steps += solution.iterations
        positive, negative = solution.intercepts
        rho = (negative - positive) / 2
        if not solution.converged:
            blurred = THINNEST_MARGIN < reached > rho
            if blurred and not control.exhausted(steps):  # rounding is wider than the margin
                raise ScalingError
            break
        if tol <= control.tol * rho or tol < 1e-13 or max(rho, tol) <= THINNEST_MARGIN:
            break
        reached = tol
        tol = max(control.tol * rho / 2, tol / 100)
        start = np.zeros(problem.ids.max() + 1)
        start[solution.ids] = solution.beta
        problem = problem._replace(start=start[problem.ids])
    if rho <= THINNEST_MARGIN and not control.exhausted(steps):
        # The classes overlap by more than ν, and the optimum is the zero function.
        return Solution(
            solution.ids[:0],
            solution.beta[:0],
            np.zeros(1),
            0.0,
            Certificate(0.0, 0.0, 1.0),
            True,
            steps,
            None if solution.weights is None else 0 * solution.weights,
        )
    rho = rho if rho > THINNEST_MARGIN else 1.0
    return replace(
        solution,
        beta=solution.beta / rho,
        intercepts=np.array([(positive + negative) / 2 / rho]),
        squared_norm=solution.squared_norm / rho**2,
        iterations=steps,
        weights=None if solution.weights is None else solution.weights / rho,
    )
