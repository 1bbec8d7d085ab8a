"""The linear classifier."""

from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import pdist

from widemargin.compute.arrays import Matrix
from widemargin.estimators.attributes import SparseCoefficients
from widemargin.estimators.base import Fit, TrainingSet, with_parameters
from widemargin.estimators.linear_fit import LinearClassifier, fit_linear
from widemargin.estimators.multiclass import BinaryProblems
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule, one_of
from widemargin.models.linear import LinearModel
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.interface import ProblemQueue
from widemargin.solvers.joint.problem import JointProblem


@with_parameters
class LinearSVC(LinearClassifier, SparseCoefficients):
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
        The cost of violating the margin. `np.inf` asks for a hard margin.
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
    objective_, dual_gap_, converged_, margin_, solver_, model_, coding_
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

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    dual: bool | str = "auto"
    fit_intercept: bool = True
    intercept_scaling: float = 1

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        joint = self.multi_class == "crammer_singer"
        if self.penalty == "l1" and not (self.loss == "squared_hinge" or joint):
            raise ValueError(
                "Unsupported set of arguments: penalty='l1' needs loss='squared_hinge'."
            )
        if np.inf == self.C and (joint or self.penalty == "l1"):
            raise ValueError("C=inf needs penalty='l2' and multi_class='ovr' or 'ovo'.")
        if joint:
            return _fit_jointly(data.X, problems, self.C, bool(self.fit_intercept), settings)
        return fit_linear(self, data.X, problems, settings)


def _fit_jointly(
    X: Matrix, problems: BinaryProblems, C: float, intercept: bool, settings: Settings
) -> Fit:
    """Solve Crammer and Singer's one problem over all classes."""
    ids = np.flatnonzero(problems.weights > 0)
    places = problems.weighted.cumsum() - 1  # among the classes that have weight
    codes, cost = places[problems.codes[ids]], C * problems.weights[ids]
    queue = ProblemQueue.lone(JointProblem(ids, codes, cost, int(places[-1]) + 1, intercept))
    solver = settings.warm_start.shared.solver(partial(linear_solver, X, intercept, joint=True))
    solution = solve_all(solver, queue, settings)
    w, b = np.asarray(solution.weights)[0], solution.intercepts
    if problems.n_classes == 2:
        model = LinearModel(weights=w[1:] - w[:1], intercepts=b[1:] - b[:1])
    else:
        w = problems.spread_coefficients(w)
        model = LinearModel(weights=w, intercepts=problems.spread_intercepts(b))
    with np.errstate(divide="ignore"):
        return Fit(model, solution, int(solution.iterations[0]), 2 / pdist(w))
