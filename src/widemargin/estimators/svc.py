"""The kernel classifiers."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from sklearn.exceptions import ConvergenceWarning

from widemargin.estimators.base import Fit, TrainingSet, with_parameters
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.kernel_fit import KernelFitter, KernelParameters
from widemargin.estimators.multiclass import BinaryProblems
from widemargin.estimators.parameters import POSITIVE_OR_INFINITE, RULES, Rule
from widemargin.models.coding import Scheme
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import classification, nu_classification


@with_parameters
class KernelClassifier(Classifier, KernelParameters):
    """The parameters that `SVC` and `NuSVC` share."""

    multi_class: Scheme = "ovo"
    decision_function_shape: str = "ovr"
    break_ties: bool = True

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        if self.decision_function_shape == "ovo" and self.multi_class == "ovr":
            raise ValueError("decision_function_shape='ovo' needs multi_class='ovo'.")
        return super()._solve(data, settings)


@with_parameters
class SVC(KernelClassifier):
    """Support vector classification with any kernel, solved to a proven optimum.

    Minimises ½‖w‖² + C Σ weight_i · max(0, 1 − y_i f(x_i)).

    Parameters
    ----------
    C : float, default=1.0
        The cost of violating the margin. `np.inf` asks for a hard margin.
    kernel : str or callable, default="rbf"
        One of "linear", "rbf", "laplacian", "chi2" (for histograms), "tanimoto" (for
        fingerprints), "poly", "sigmoid" and "precomputed". A callable takes two sets of rows and
        returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel (gamma · x·z + coef0)^degree.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is 1 / (n_features · X.var()), and "auto" is 1 / n_features. For "laplacian",
        "scale" is 1 over the mean Manhattan distance from the mean row, and for "chi2" 1 over the
        mean sum of a row. "tanimoto" has no gamma.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.
    shrinking
        Accepted for compatibility. The solver decides when to shrink.
    probability : bool, default=False
        Calibrate on out-of-fold scores. This gives `predict_proba`, which `predict` and
        `decision_function` then follow.
    tol : float, default=1e-3
        The largest violation of the optimality (KKT) conditions, as in LIBSVM. It is tightened
        until the duality gap is at most 1%.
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
        Whether `tol` was met and the gap is at most 1%.
    solver_ : str
        The method that was chosen, or several where the binary problems differ.
    model_, coding_
        The frozen values that predict: see `widemargin.models`.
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

    C: float = 1.0

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        queue = problems.queue(partial(classification, C=float(self.C)))
        return KernelFitter.of(self, "c_svc", data).fit_classes(data.X, problems, queue, settings)


@with_parameters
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

    nu: float = 0.5

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        fit = super()._solve(data, settings)
        count = len(fit.solutions.places)
        if empty := count - len(set(fit.solutions.owners.tolist())):
            warning = ConvergenceWarning(
                f"nu is too small for {empty} of the {count} binary problems: their "
                "classes overlap by more than that share, or their margin is too thin for "
                "float64, so the model scores every row 0. Raise nu, or use another kernel or "
                "gamma."
            )
            return fit._replace(warnings=(warning,))
        return fit

    def _solve_problems(
        self, data: TrainingSet, problems: BinaryProblems, settings: Settings
    ) -> Fit:
        queue = problems.queue(partial(nu_classification, nu=float(self.nu)), by_sign=True)
        queue.build(problems.least_balanced())  # refuses an infeasible ν before any kernel value
        return KernelFitter.of(self, "nu_svc", data).fit_classes(data.X, problems, queue, settings)
