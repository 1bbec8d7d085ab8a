"""The kernel classifier."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from widemargin.compute.arrays import Matrix
from widemargin.estimators.kernel_classifier import KernelClassifier
from widemargin.estimators.multiclass import Contests
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.kernel.plain import LinearKernelSolver
from widemargin.solvers.problem import classification
from widemargin.solvers.tasks import Solver, Tasks


class SVC(KernelClassifier):
    """Support vector classification with any kernel, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · max(0, 1 − y_i f(x_i)).

    Parameters
    ----------
    C : float, default=1.0
        The price of violating the margin. `np.inf` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows and returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel (gamma · x·z + coef0)^degree.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features · X.var()), and "auto" is 1 / n_features.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.
    shrinking
        Accepted for compatibility. The solver decides when to shrink.
    probability : bool, default=False
        Calibrate on out-of-fold scores. This gives `predict_proba`, which `predict` and
        `decision_function` then follow.
    tol : float, default=1e-3
        The largest violation of the optimality (KKT) conditions, as in LIBSVM.
    cache_size : float, optional
        Megabytes of kernel values to keep, over all threads. By default, up to a quarter
        of the memory that the process may use.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows.
    verbose : bool, default=False
        Show a progress bar on standard error.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair.
    break_ties : bool, default=True
        Let scores decide tied votes. Otherwise the first of the tied classes wins.
    random_state : int or RandomState, optional
        Draws the folds of `probability`, and orders the rows of wide linear problems. None is
        a fixed seed: fits always repeat.
    multi_class : {"ovo", "ovr"}, default="ovo"
        A binary problem for each pair of classes, or for each class against the rest.
    calibration : {"sigmoid", "isotonic"}, default="sigmoid"
        Platt scaling, or isotonic regression, which needs a thousand rows or more.
    n_jobs : int, optional
        Threads; all cores by default.
    max_time : float, optional
        Seconds after which the solver returns what it has, with `converged_` False.

    Attributes
    ----------
    objective_ : float
        The primal objective, summed over the binary problems.
    dual_gap_ : float
        The largest relative duality gap among them: no model is better by more than this share.
    converged_ : bool
    margin_ : ndarray of shape (n_problems,)
        The width 2/‖w‖ of each margin.
    gamma_ : float
        The value that `gamma` came to.
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, coef_, \
intercept_, n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn. One-vs-rest, `dual_coef_` has a row for each class.

    Examples
    --------
    >>> from widemargin import SVC
    >>> model = SVC(kernel="linear").fit([[0, 0], [1, 1], [3, 3], [4, 4]], ["a", "a", "b", "b"])
    >>> model.predict([[1.5, 2.0]]).tolist(), model.support_.tolist(), model.converged_
    (['a'], [1, 2], True)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**RULES, "C": POSITIVE_OR_INFINITE}

    def __init__(
        self,
        *,
        C: float = 1.0,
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
        return contests.tasks(partial(classification, C=float(self.C)))

    def _solver(self, X: Matrix, cache_bytes: int, matrix: Callable[[], KernelMatrix]) -> Solver:
        if self.kernel == "linear":
            return LinearKernelSolver(X, cache_bytes)
        return super()._solver(X, cache_bytes, matrix)
