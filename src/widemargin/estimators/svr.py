"""The regressors."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from widemargin.compute.arrays import Floats
from widemargin.estimators.attributes import LinearAttributes
from widemargin.estimators.base import (
    Fit,
    SupportVectorMachine,
    TrainingSet,
    fitted,
    with_parameters,
)
from widemargin.estimators.chunked import lazy
from widemargin.estimators.kernel_fit import KernelFitter, KernelParameters
from widemargin.estimators.multiclass import Formulation
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule, one_of
from widemargin.models.linear import LinearModel
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.interface import ProblemQueue
from widemargin.solvers.problem import LARGEST_COST, ScalingError, nu_regression, regression


@with_parameters
class Regressor(RegressorMixin, SupportVectorMachine):
    """An estimator of one problem, whose score is the prediction."""

    C: float = 1.0

    pending_: Any = fitted()  # the rows of the latest updates: see `updates.updating.Pending`

    @lazy
    def predict(self, X: ArrayLike) -> Floats:
        """Return the estimated target of each row."""
        return self.problem_scores(X)[:, 0]


@with_parameters
class SVR(Regressor, KernelParameters):
    """Support vector regression with any kernel, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · max(0, |y_i − f(x_i)| − epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The cost of an error beyond `epsilon`. `np.inf` allows none.
    epsilon : float, default=0.1
        Errors up to this size are free.

    The other parameters, and the attributes, are those of `SVC` that do not concern classes.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**RULES, "C": POSITIVE_OR_INFINITE}

    epsilon: float = 0.1

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        queue, level = _queue(
            data, partial(regression, C=float(self.C), epsilon=float(self.epsilon))
        )
        fitter = KernelFitter.of(self, "hard_svr" if math.isinf(self.C) else "epsilon_svr", data)
        return _with_targets(fitter.fit_single(data.X, queue, settings, level), data)


@with_parameters
class NuSVR(Regressor, KernelParameters):
    """Support vector regression that finds its own `epsilon`.

    Minimises `SVR`'s objective plus C ν epsilon Σ weight_i, over the model and epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is on
        support vectors.

    The other parameters, and the attributes, are those of `SVR`.
    """

    nu: float = 0.5

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        queue, level = _queue(data, partial(nu_regression, C=float(self.C), nu=float(self.nu)))
        fitter = KernelFitter.of(self, "nu_svr", data)
        return _with_targets(fitter.fit_single(data.X, queue, settings, level), data)


@with_parameters
class LinearSVR(Regressor, LinearAttributes):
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

    epsilon: float = 0.0
    tol: float = 1e-4
    loss: str = "epsilon_insensitive"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    random_state: int | np.random.RandomState | None = None
    max_iter: int = -1

    total_weight_: float = fitted()  # of the training rows, against which an update is weighed

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        squared, intercept = self.loss != "epsilon_insensitive", bool(self.fit_intercept)
        formulate = partial(
            regression, C=float(self.C), epsilon=float(self.epsilon), squared=squared
        )
        queue, level = _queue(data, formulate, intercept)
        solver = settings.warm_start.shared.solver(partial(linear_solver, data.X, intercept))
        solution = solve_all(solver, queue, settings)
        weights, self.total_weight_ = np.asarray(solution.weights), float(data.weights.sum())
        model = LinearModel(weights=weights, intercepts=solution.intercepts + level)
        return Fit(model, solution, int(solution.iterations[0]))


def _with_targets(fit: Fit, data: TrainingSet) -> Fit:
    """Note the support vectors' targets in a kernel regressor's model."""
    model: Any = fit.model
    targets = np.asarray(data.y)[model.support.indices].astype(np.float64)
    return fit._replace(model=replace(model, support=replace(model.support, targets=targets)))


def _queue(
    data: TrainingSet, formulate: Formulation, intercept: bool = True
) -> tuple[ProblemQueue, float]:
    """Return the problem on targets less their mean, which keeps their digits, and that mean."""
    ids = np.flatnonzero(data.weights > 0)
    targets = check_array(data.y, dtype=np.float64, ensure_2d=False, input_name="y")[ids]
    if np.abs(targets).max() > LARGEST_COST:
        raise ScalingError
    level = float(np.average(targets, weights=data.weights[ids])) if intercept else 0.0
    return ProblemQueue.lone(formulate(ids, targets - level, data.weights[ids])), level
