"""Novelty detection."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.chunked import lazy
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.batch import Settings
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import Solution, one_class
from widemargin.solvers.tasks import Solver, Tasks


class OneClassSVM(OutlierMixin, KernelMachine):
    """Finds a region that holds most of the training rows, solved to a proven optimum.

    Minimises ½‖w‖² − ν ρ Σ weight_i + Σ weight_i · max(0, ρ − w·φ(x_i)).

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the region, and at least this share is
        on support vectors.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ρ: `decision_function` is `score_samples` less this.

    The other parameters and attributes are those of `SVC` that do not concern classes.
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region; `y` is ignored. A weight of k acts as k copies of the row."""
        return super().fit(X, y, sample_weight)

    @lazy
    def decision_function(self, X: ArrayLike) -> Floats:
        """Positive inside the region, negative outside."""
        return self._scores(X)[:, 0]

    @lazy
    def score_samples(self, X: ArrayLike) -> Floats:
        """Higher for rows that are more like the training rows."""
        return self.decision_function(X) + self.offset_

    @lazy
    def predict(self, X: ArrayLike) -> Indices:
        """+1 inside the region or on its boundary, −1 outside."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _check_training_data(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        return self._check_rows(X, reset=True), None

    def _solver(self, X: Matrix, cache_bytes: int, matrix: Callable[[], KernelMatrix]) -> Solver:
        # The origin matters here, so even the linear kernel's rows are not centred.
        return KernelSolver(matrix(), cache_bytes, inclusive=True)

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        ids = np.flatnonzero(weights > 0)
        task = Tasks.lone(one_class(ids, weights[ids], float(self.nu)))
        solutions = self._solve(X, weights, task, settings)
        self._keep_single(X, solutions[0])
        self.offset_: Floats = -self.intercept_
        return solutions
