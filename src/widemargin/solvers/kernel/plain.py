"""The kernel solver on the linear kernel, for the problems that the linear solvers do not take."""

from dataclasses import replace

import numpy as np

from widemargin.compute.arrays import Matrix
from widemargin.compute.rows import as_matrix
from widemargin.compute.working_copy import Layout
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import DualProblem, Solution


class PlainKernelSolver:
    """For problems with Σβ = 0. The origin is immaterial to them, so it is put in the data."""

    def __init__(self, X: Matrix, cache_bytes: int) -> None:
        self._X, self._layout = X, Layout.choose(X)
        matrix = KernelMatrix.of_rows(X, Kernel("centred"), self._layout)
        self._solver = KernelSolver(matrix, cache_bytes)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """A solution that also holds its weights."""
        solution, centre = self._solver(problem, control), self._layout.centre
        w = solution.beta @ as_matrix(self._layout.rows(self._X[solution.ids], np.float64))
        return replace(solution, intercepts=solution.intercepts - w @ centre, weights=w)
