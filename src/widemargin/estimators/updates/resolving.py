"""Update a model that keeps its support vectors, by solving again on them and the new rows.

This is the incremental method of Syed, Liu and Sung (1999). The problem is the estimator's own.
"""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.compute.arrays import Floats
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.svc import SVC, NuSVC
from widemargin.estimators.svr import SVR, NuSVR
from widemargin.estimators.updates.batch import Batch, joined
from widemargin.models.support import Support
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver
from widemargin.solvers.problem import Solution
from widemargin.solvers.reuse import WORTH_STARTING, Memory, WarmStart

VIOLATION = 0.02  # of the scores' unit: a support vector beyond this is sure to be at its bound
_SOLVED = ("objective_", "dual_gap_", "converged_", "n_iter_", "solver_", "margin_")


class _Resume(Memory):
    """Starts each problem from the old model's coefficients, and from 0 for the new rows."""

    wants = WORTH_STARTING

    def __init__(self, support: Support, n_new: int) -> None:
        self._support, self._n_new = support, n_new

    @cached_property
    def _beta(self) -> Floats:
        return np.pad(self._support.by_problem(), ((0, 0), (0, self._n_new)))

    def solve(self, key: int, solver: Solver, problem: Any, control: Control) -> Solution:
        """Solve a problem from there, unless its own start states its constraint, as ν's does."""
        if len(problem.ids) < self.wants or problem.start.any():
            return solver(problem, control)
        beta = self._beta[key, problem.ids] * (1 + 1e-14)  # lands on bounds exactly
        return solver(problem._replace(start=beta.clip(problem.lower, problem.upper)), control)


def with_cost(svm: Any) -> Any:
    """Return a `NuSVC` or `NuSVR` as the `SVC` or `SVR` that has the same optimum.

    ν is a share of all training rows, and so means nothing for the support vectors alone.
    """
    if not isinstance(svm, NuSVC | NuSVR):
        return svm
    model: Any = svm.model_
    parameters, support = svm.get_params(), model.support
    del parameters["nu"]
    if isinstance(svm, NuSVC):
        relative = np.abs(support.coefficients) / svm.class_weight_.repeat(support.counts)
        result: Any = SVC(**parameters, C=float(relative.max()))
    else:
        errors = _targets(svm, 0.0) - svm.model_.scores(support.vectors)[:, 0]
        result = SVR(**parameters, epsilon=float(np.abs(errors).min()))
    vars(result).update({name: value for name, value in vars(svm).items() if name.endswith("_")})
    return result


def support_rows(svm: Any) -> Batch:
    """Return a model's support vectors, with the labels and weights that they had.

    A row that violates its margin has α = C · weight. Any other gets the usual weight, or more
    if its α needs that.
    """
    support = svm.model_.support
    scores = svm.model_.scores(support.vectors, svm.n_jobs)
    y: Any = np.zeros(len(support.indices))
    usual: Floats | float
    if isinstance(svm, Classifier):
        y = np.arange(len(support.counts)).repeat(support.counts)
        violations, usual = 1 - svm.coding_.margins(scores, y), svm.class_weight_[y]
    elif isinstance(svm, OneClassSVM):
        violations, usual = -scores[:, 0] / abs(svm.intercept_[0]), _mean_weight(svm)
    else:
        y, usual = _targets(svm, svm.epsilon), 1.0
        violations = (np.abs(y - scores[:, 0]) - svm.epsilon) / (y.std() or 1.0)
    least = np.abs(support.coefficients).max(axis=0) / getattr(svm, "C", 1.0)
    bounded = (violations > VIOLATION) & (least > 0)
    return Batch(support.vectors, y, np.where(bounded, least, np.maximum(least, usual)))


def solved_again(svm: Any, kept: Batch, new: Batch) -> Any:
    """Return a copy of the estimator that is optimal on its `support_rows` and the new rows."""
    support, fresh = svm.model_.support, clone(svm).set_params(verbose=False)
    n_old = support.training_shape[0]
    if svm.gamma_:
        fresh.set_params(gamma=svm.gamma_)
    if isinstance(svm, Classifier):
        fresh.set_params(class_weight=None, probability=False)
        rows = joined([kept, new.scaled(svm.class_weight_[new.y])])
    elif isinstance(svm, OneClassSVM):  # Σα stays, and with it the scale of the scores
        rows = joined([kept, new.scaled(_mean_weight(svm))])
        rows = rows.scaled(n_old / (n_old + new.weights.sum()))
        fresh.set_params(nu=min(1.0, support.coefficients.sum() / rows.weights.sum()))
    else:
        rows = joined([kept, new])
    start = WarmStart(memory=_Resume(support, len(new)))
    fresh.fit_from(start, rows.X, rows.y, rows.weights)
    numbers = np.append(support.indices, n_old + np.arange(len(new))).astype(np.int32)
    shape = (n_old + len(new), *support.training_shape[1:])
    found = fresh.model_.support
    found = replace(found, indices=numbers[found.indices], training_shape=shape)
    result = copy.copy(svm)
    vars(result).update({name: vars(fresh)[name] for name in _SOLVED if name in vars(fresh)})
    result.model_ = replace(fresh.model_, support=found)
    return result


def _mean_weight(svm: Any) -> float:
    support = svm.model_.support
    return float(support.coefficients.sum() / (svm.nu * support.training_shape[0]))


def _targets(svm: Any, epsilon: float) -> Floats:
    """Return a regressor's support vectors' targets or, if it lacks them, its tube's edges."""
    support = svm.model_.support
    if support.targets is not None:
        return np.asarray(support.targets)
    scores = svm.model_.scores(support.vectors, svm.n_jobs)[:, 0]
    return np.asarray(scores + epsilon * np.sign(support.coefficients[0]))
