"""The classifier whose parameter is a share of the rows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.kernel_classifier import KernelClassifier
from widemargin.estimators.multiclass import Contests
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.kernel.nu import NuSolver
from widemargin.solvers.problem import Solution, nu_classification
from widemargin.solvers.tasks import Solver, Tasks


class NuSVC(KernelClassifier):
    """Support vector classification with ν in place of C.

    Minimises ½‖w‖² − ν ρ Σ weight_i + Σ weight_i · max(0, ρ − y_i f(x_i)) over the model and
    ρ, and then divides the model by ρ. `objective_` is the value before that division.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight violates the margin, and at least this share is on
        support vectors. It cannot exceed twice the smaller class's share in any problem.

    The other parameters, and the attributes, are those of `SVC`.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: int | np.random.RandomState | None = None,
        multi_class: str = "ovo",
        calibration: str = "sigmoid",
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _tasks(self, contests: Contests) -> Tasks:
        return contests.tasks(partial(nu_classification, nu=float(self.nu)), by_sign=True)

    def _balanced_as(self, kept: Floats, weights: Floats, codes: Indices) -> Floats:
        """Each class keeps its total, so that ν stays feasible."""
        lost = (
            np.bincount(codes, kept)[codes] / np.maximum(np.bincount(codes, weights), 1e-300)[codes]
        )
        return np.divide(kept, lost, out=np.zeros(len(kept)), where=kept > 0)

    def _keep_boundaries(self, contests: Contests, solutions: Sequence[Solution]) -> None:
        super()._keep_boundaries(contests, solutions)
        if empty := sum(len(solution.ids) == 0 for solution in solutions):
            warnings.warn(
                f"nu is too small for {empty} of the {len(solutions)} binary problems: their "
                "classes overlap by more than that share, so the optimum scores every row 0. "
                "Raise nu, or use another kernel or gamma.",
                stacklevel=4,
            )

    def _solver(self, X: Matrix, cache_bytes: int, matrix: Callable[[], KernelMatrix]) -> Solver:
        return NuSolver(super()._solver(X, cache_bytes, matrix))
