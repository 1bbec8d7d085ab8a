"""Turn the ν-classifier's dual solution into a model whose margin is at ±1."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Certificate, DualProblem, ScalingError, Solution
from widemargin.solvers.tasks import Solver, Stack

THINNEST_MARGIN = 1e-9  # a ρ below this, beside kernel values of about 1, is rounding


class NuSolver(Solver):
    """The two intercepts put the classes' free rows at ±ρ, and the model is divided by ρ.

    Dividing by a ρ below 1 magnifies the KKT violation, so the solver goes on until `tol`
    holds for the model that is returned.
    """

    def __init__(self, solver: Any) -> None:
        """Around a kernel solver."""
        self._solver = solver

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """With one intercept."""
        tol, steps, reached = control.tol, 0, 0.0
        while True:
            solution = self._solver(
                problem, replace(control, tol=tol, max_iter=control.max_iter - steps)
            )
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
        return _divided(solution._replace(iterations=steps))

    def stacked_work(self, sizes: Indices) -> Any:
        """As the kernel solver's."""
        return self._solver.stacked_work(sizes)

    def solve_stack(self, stack: Stack, control: Control) -> Sequence[Solution | None]:
        """With one intercept each."""
        found = self._solver.solve_stack(stack, control, relative=True)
        return [solution and _divided(solution) for solution in found]


def _divided(solution: Solution) -> Solution:
    ids, beta, intercepts, squared_norm, certificate, converged, steps, w, *_ = solution
    positive, negative = intercepts.tolist()
    rho = (negative - positive) / 2
    rho = rho if rho > THINNEST_MARGIN else 1.0
    b, w = np.array([(positive + negative) / 2 / rho]), None if w is None else w / rho
    return Solution(ids, beta / rho, b, squared_norm / rho**2, certificate, converged, steps, w)
