"""The linear regressor."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.estimators.linear_machine import LinearMachine
from widemargin.estimators.parameters import RULES, Rule, one_of
from widemargin.estimators.regressor import Regressor
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.problem import Solution, regression


class LinearSVR(Regressor, LinearMachine):
    """Linear support vector regression, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · max(0, |y_i − w·x_i − b| − epsilon), or the same with the
    max squared. The intercept b is not penalised.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size are free.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"

    The other parameters, and the attributes, are those of `LinearSVC` that do not concern
    classes. `coef_` has shape (n_features,).
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **RULES,
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        squared, intercept = self.loss != "epsilon_insensitive", bool(self.fit_intercept)
        formulate = partial(
            regression, C=float(self.C), epsilon=float(self.epsilon), squared=squared
        )
        task, level = self._task(y, weights, formulate, intercept=intercept)
        solver = settings.inherited.workspace.solver(lambda: LinearSolver(X, intercept=intercept))
        (solution,) = solve_all(solver, task, settings)
        self.coef_, self.intercept_ = solution.weights, solution.intercepts + level
        self.n_iter_ = solution.iterations
        return [solution]
