"""The linear classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import pdist

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.linear_classifier import LinearClassifier
from widemargin.estimators.linear_machine import LinearMachine, SparseCoefficients
from widemargin.estimators.multiclass import Contests
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule, one_of
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.joint.problem import JointProblem
from widemargin.solvers.joint.solver import JointSolver
from widemargin.solvers.linear.lasso import LassoSolver
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.problem import Solution
from widemargin.solvers.tasks import Tasks


class LinearSVC(SparseCoefficients, LinearClassifier, LinearMachine):
    """Linear support vector classification, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · loss(y_i (w·x_i + b)). The intercept b is not penalised.
    Dask collections and large memory-mapped arrays are read in a few passes, a chunk at a time.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" has ‖w‖₁ in place of ½‖w‖², which sets many weights to zero.
        It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual, intercept_scaling
        Accepted for compatibility. They only steer scikit-learn's solvers, and have no effect.
    tol : float, default=1e-4
        The relative duality gap to prove.
    C : float, default=1.0
        The price of violating the margin. `np.inf` asks for a hard margin.
    multi_class : {"ovr", "ovo", "crammer_singer"}, default="ovr"
        A binary problem for each class against the rest, or for each pair; or one joint
        problem, which always has the hinge loss and the L2 penalty.
    fit_intercept : bool, default=True
    max_iter : int, default=-1
        The most Newton steps or epochs for each binary problem, or passes over chunks;
        -1 is no limit.
    class_weight, probability, calibration, verbose, random_state, n_jobs, max_time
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
        "penalty": one_of("l2", "l1"),
        "multi_class": one_of("ovr", "ovo", "crammer_singer"),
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
        probability: bool = False,
        calibration: str = "sigmoid",
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _fit_margins(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings
    ) -> list[Solution]:
        joint, squared = self.multi_class == "crammer_singer", self.loss == "squared_hinge"
        if self.penalty == "l1" and not (squared or joint):
            raise ValueError(
                "Unsupported set of arguments: penalty='l1' needs loss='squared_hinge'."
            )
        if np.inf == self.C and (joint or self.penalty == "l1"):
            raise ValueError("C=inf needs penalty='l2' and multi_class='ovr' or 'ovo'.")
        if joint:
            return self._fit_jointly(X, self._contests(y, weights), settings)
        kind = LassoSolver if self.penalty == "l1" else LinearSolver
        self.coef_, solutions = self._fit_linear(X, y, weights, settings, kind)
        return solutions

    @property
    def _needs_memory(self) -> str:
        if self.multi_class == "crammer_singer":
            return "multi_class='crammer_singer'"
        return "penalty='l1'" if self.penalty == "l1" else super()._needs_memory

    def _fit_jointly(self, X: Matrix, contests: Contests, settings: Settings) -> list[Solution]:
        ids, intercept = np.flatnonzero(contests.weights > 0), bool(self.fit_intercept)
        places = contests.weighted.cumsum() - 1  # among the classes that have weight
        cost = self.C * contests.weights[ids]
        problem = JointProblem(
            ids, places[contests.codes[ids]], cost, int(places[-1]) + 1, intercept
        )
        task = Tasks.lone(problem)
        solver = settings.inherited.workspace.solver(lambda: JointSolver(X, intercept=intercept))
        (solution,) = solve_all(solver, task, settings)
        w, b = np.asarray(solution.weights), solution.intercepts
        if contests.n_classes == 2:
            self.coef_, self.intercept_ = w[1:] - w[:1], b[1:] - b[:1]
        else:
            self.coef_, self.intercept_ = (
                contests.spread_coefficients(w),
                contests.spread_intercepts(b),
            )
        with np.errstate(divide="ignore"):
            self.margin_ = 2 / pdist(w if contests.n_classes == 2 else self.coef_)
        self.n_iter_ = solution.iterations
        return [solution]

    def _margins(self, scores: Floats, codes: Indices) -> Floats:
        if self.multi_class != "crammer_singer" or len(self.classes_) == 2:
            return super()._margins(scores, codes)
        own = codes[:, None] == np.arange(len(self.classes_))
        lead: Floats = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        return lead
