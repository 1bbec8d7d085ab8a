"""The linear kernel in the kernel solver, for the problems that the linear solvers do not take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Indices, Matrix
from widemargin.compute.matrices import dense
from widemargin.compute.rows import as_matrix
from widemargin.compute.working_copy import Layout
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import DualProblem, Solution
from widemargin.solvers.tasks import Solver, Stack


class LinearKernelSolver(Solver):
    """Solves problems with Σβ = 0. They ignore the origin, so it is put within the data."""

    def __init__(self, X: Matrix, cache_bytes: int) -> None:
        self._X, self._layout = X, Layout.choose(X)
        matrix = KernelMatrix.of_rows(X, Kernel("centred"), self._layout)
        self._solver = KernelSolver(matrix, cache_bytes)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Return the kernel solver's solution, with its weights."""
        return self._with_weights([self._solver(problem, control)])[0]

    def stacked_work(self, sizes: Indices) -> Any:
        """Return the kernel solver's estimate."""
        return self._solver.stacked_work(sizes)

    def solve_stack(self, stack: Stack, control: Control) -> Sequence[Solution | None]:
        """Return the kernel solver's solutions, with their weights."""
        found = self._solver.solve_stack(stack, control)
        weighted = iter(self._with_weights(list(filter(None, found))) if any(found) else ())
        return [solution and next(weighted) for solution in found]

    def _with_weights(self, solutions: list[Solution]) -> list[Solution]:
        """Add w = Σ β_i x_i to each solution, and move its intercept back to the user's origin."""
        used, places = np.unique(np.concatenate([s.ids for s in solutions]), return_inverse=True)
        starts = np.cumsum([0, *(len(s.ids) for s in solutions)])
        beta = np.concatenate([s.beta for s in solutions])
        rows = as_matrix(self._layout.rows(self._X[used], np.float64))
        by_row = sp.csr_array((beta, places, starts), (len(solutions), len(used)))
        by_row.sum_duplicates()  # a regression row's two variables may cancel, and do so exactly
        weights = dense(by_row @ rows)
        shifts = np.einsum("ij,j->i", weights, self._layout.centre)
        return [
            solution._replace(intercepts=solution.intercepts - shift, weights=w)
            for solution, shift, w in zip(solutions, shifts, weights, strict=True)
        ]
