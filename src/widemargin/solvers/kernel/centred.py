"""The linear kernel in the kernel solver, for the problems that the linear solvers do not take."""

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
from widemargin.solvers.interface import Solver, Stack
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import DualProblem, Solution
from widemargin.solvers.solutions import Solutions


class LinearKernelSolver(Solver):
    """Solves problems with Σβ = 0. They ignore the origin, so it is put within the data."""

    def __init__(self, X: Matrix, cache_bytes: int) -> None:
        self._X, self._layout = X, Layout.choose(X)
        matrix = KernelMatrix.of_rows(X, Kernel("centred"), self._layout)
        self._solver = KernelSolver(matrix, cache_bytes)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Return the kernel solver's solution, with its weights."""
        solution = self._solver(problem, control)
        moved = self._with_weights(Solutions.of([solution]))
        return solution._replace(intercepts=moved.intercepts, weights=np.asarray(moved.weights)[0])

    def stacked_work(self, sizes: Indices) -> Any:
        """Return the kernel solver's estimate."""
        return self._solver.stacked_work(sizes)

    def solve_stack(self, stack: Stack, control: Control) -> Solutions:
        """Return the kernel solver's solutions, with their weights."""
        return self._with_weights(self._solver.solve_stack(stack, control))

    def _with_weights(self, solutions: Solutions) -> Solutions:
        """Add each w = Σ β_i x_i, and move the intercepts back to the user's origin."""
        used, columns = np.unique(solutions.ids, return_inverse=True)
        entries = solutions.beta, (solutions.places.searchsorted(solutions.owners), columns)
        rows = as_matrix(self._layout.rows(self._X[used], np.float64))
        weights = dense(sp.csr_array(entries, (len(solutions.places), len(used))) @ rows)
        shifts = np.einsum("ij,j->i", weights, self._layout.centre)
        return solutions._replace(intercepts=solutions.intercepts - shifts, weights=weights)
