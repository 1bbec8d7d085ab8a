"""Kernel regressors."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from widemargin.compute.arrays import Floats, Matrix
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule
from widemargin.estimators.regressor import Formulation, Regressor
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.batch import Settings
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.problem import Solution, nu_regression, regression
from widemargin.solvers.tasks import Solver


class KernelRegressor(Regressor, KernelMachine):
    """Subclasses provide the formulation."""

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        task, level = self._task(y, weights, self._formulation())
        solutions = self._solve(X, weights, task, settings)
        self._keep_single(X, solutions[0])
        self.intercept_ += level
        return solutions


class SVR(KernelRegressor):
    """Support vector regression with any kernel, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · max(0, |y_i − f(x_i)| − epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond `epsilon`. `np.inf` allows none.
    epsilon : float, default=0.1
        Errors up to this size are free.

    The other parameters, and the attributes, are those of `SVC` that do not concern classes.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**RULES, "C": POSITIVE_OR_INFINITE}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return partial(regression, C=float(self.C), epsilon=float(self.epsilon))

    def _solver(self, X: Matrix, cache_bytes: int, matrix: Callable[[], KernelMatrix]) -> Solver:
        if self.kernel == "linear" and math.isfinite(self.C):
            return LinearSolver(X, kkt=True)
        return super()._solver(X, cache_bytes, matrix)


class NuSVR(KernelRegressor):
    """Support vector regression that finds its own `epsilon`.

    Minimises `SVR`'s objective plus C ν epsilon Σ weight_i, over the model and epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is on
        support vectors.

    The other parameters, and the attributes, are those of `SVR`.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return partial(nu_regression, C=float(self.C), nu=float(self.nu))
