"""The linear classifier."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from widemargin.compute.arrays import Floats, Matrix
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.linear_machine import LinearMachine, SparseCoefficients
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule, one_of
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.problem import Solution, classification


class LinearSVC(SparseCoefficients, Classifier, LinearMachine):
    """Linear support vector classification, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · loss(y_i (w·x_i + b)). The intercept b is not penalised.

    Parameters
    ----------
    penalty : {"l2"}, default="l2"
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual, intercept_scaling
        Accepted for compatibility. They only steer scikit-learn's solvers, and have no effect.
    tol : float, default=1e-4
        The relative duality gap to prove.
    C : float, default=1.0
        The price of violating the margin. `np.inf` asks for a hard margin.
    multi_class : {"ovr", "ovo"}, default="ovr"
        A binary problem for each class against the rest, or for each pair.
    fit_intercept : bool, default=True
    max_iter : int, default=-1
        The most Newton steps or epochs for each binary problem; -1 is no limit.
    class_weight, verbose, random_state, n_jobs, max_time
        As in `SVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_problems, n_features)
    intercept_ : ndarray of shape (n_problems,)
    objective_, dual_gap_, converged_, margin_
        As in `SVC`.
    classes_, class_weight_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from widemargin import LinearSVC
    >>> model = LinearSVC(C=float("inf")).fit([[0.0], [1.0], [3.0], [5.0]], [0, 0, 1, 1])
    >>> model.coef_.round(6).tolist(), model.margin_.round(6).tolist()
    ([[1.0]], [2.0])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **RULES,
        "C": POSITIVE_OR_INFINITE,
        "loss": one_of("hinge", "squared_hinge"),
        "penalty": one_of("l2"),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = -1,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        contests = self._contests(y, weights)
        formulate = partial(classification, C=float(self.C), squared=self.loss == "squared_hinge")
        solver = LinearSolver(X, intercept=bool(self.fit_intercept))
        solutions = solve_all(solver, contests.tasks(formulate, positives_first=False), settings)
        self._keep_boundaries(contests, solutions)
        self.coef_ = contests.spread_coefficients(np.array([s.weights for s in solutions]))
        self.n_iter_ = max(solution.iterations for solution in solutions)
        return solutions
