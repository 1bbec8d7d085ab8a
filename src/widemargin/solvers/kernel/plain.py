"""The linear kernel: by the linear solvers where they apply, else by the kernel solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Indices, Matrix
from widemargin.compute.rows import as_matrix
from widemargin.compute.working_copy import Layout
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import DualProblem, Solution
from widemargin.solvers.tasks import Solver, Stack


class PlainKernelSolver(Solver):
    """For problems with Σβ = 0. The origin is immaterial to them, so it is put in the data."""

    def __init__(self, X: Matrix, cache_bytes: int, *, precise: bool = False) -> None:
        self._X, self._layout, kernel = X, Layout.choose(X), Kernel("centred")
        if precise:
            matrix = KernelMatrix.in_layout(X, kernel, self._layout, np.float64)
        else:
            matrix = KernelMatrix.of_rows(X, kernel, self._layout)
        self._solver = KernelSolver(matrix, cache_bytes)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """A solution that also holds its weights."""
        return self._with_weights([self._solver(problem, control)], scaled=False)[0]

    def stacked_work(self, sizes: Indices) -> Any:
        """As the kernel solver's."""
        return self._solver.stacked_work(sizes)

    def solve_stack(
        self, stack: Stack, control: Control, *, relative: bool = False, scaled: bool = False
    ) -> Sequence[Solution | None]:
        """Solutions that also hold their weights."""
        found = self._solver.solve_stack(stack, control, relative=relative)
        weighted = iter(self._with_weights(list(filter(None, found)), scaled) if any(found) else ())
        return [solution and next(weighted) for solution in found]

    def _with_weights(self, solutions: list[Solution], scaled: bool) -> list[Solution]:
        """If `scaled`, each model is the multiple that its certificate is for."""
        used, places = np.unique(np.concatenate([s.ids for s in solutions]), return_inverse=True)
        starts = np.cumsum([0, *(len(s.ids) for s in solutions)])
        beta = np.concatenate([s.beta for s in solutions])
        rows = as_matrix(self._layout.rows(self._X[used], np.float64))
        weights = sp.csr_array((beta, places, starts), (len(solutions), len(used))) @ rows
        weights = weights.toarray() if sp.issparse(weights) else weights
        b = np.array([s.intercepts for s in solutions])
        b -= np.einsum("ij,j->i", weights, self._layout.centre)[:, None]
        multiples = np.array([s.certificate.multiple if scaled else 1.0 for s in solutions])
        weights *= multiples[:, None]
        parts = zip(solutions, b * multiples[:, None], multiples.tolist(), weights, strict=True)
        return [
            Solution(s.ids, s.beta, own, t * t * s.squared_norm, *s[4:7], w, s.scores)
            for s, own, t, w in parts
        ]
