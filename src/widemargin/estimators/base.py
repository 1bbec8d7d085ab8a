"""What every estimator shares: parameters in, one fit, and its model and certificate out."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import count_rows
from widemargin.compute.threads import thread_count
from widemargin.estimators.inputs import check_new_rows, check_training_data
from widemargin.estimators.parameters import RULES, Rule, check_parameters
from widemargin.estimators.progress import progress_bar
from widemargin.estimators.weights import check_weights
from widemargin.models.base import Model, Reduction
from widemargin.solvers.batch import Settings
from widemargin.solvers.reuse import WarmStart
from widemargin.solvers.solutions import Solutions

Class = TypeVar("Class", bound=type)


def fitted(*, init: Literal[False] = False) -> Any:
    """Declare an attribute that `fit` sets. A model file holds those that are declared."""
    return field(init=init)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, fitted))
def with_parameters(cls: Class) -> Class:
    """Give a class the constructor that scikit-learn requires, which only stores its arguments."""
    dataclass(cls, kw_only=True, repr=False, eq=False)
    return cls


class TrainingSet(NamedTuple):
    """Checked rows, with their labels or targets and their sample weights."""

    X: Matrix
    y: Any
    weights: Floats
    folds: Sequence[tuple[Indices, Indices]] | None = None  # for calibration


class Fit(NamedTuple):
    """A model, and the solutions of the problems that it was made from."""

    model: Model
    solutions: Solutions
    n_iter: int | NDArray[Any]
    margins: Floats | None = None  # of a classifier
    warnings: tuple[Warning, ...] = ()


@with_parameters
class SupportVectorMachine(BaseEstimator):
    """A subclass states its problem in `_solve`. All that it predicts comes from `model_`."""

    _rules: ClassVar[Mapping[str, Rule]] = RULES

    tol: float = 1e-3
    verbose: bool | int = False
    n_jobs: int | None = None
    max_time: float | None = None

    model_: Model = fitted()
    n_features_in_: int = fitted()
    feature_names_in_: NDArray[Any] = fitted()
    objective_: float = fitted()
    dual_gap_: float = fitted()
    converged_: bool = fitted()
    n_iter_: Any = fitted()  # a count, or one for each binary problem
    solver_: str = fitted()

    @property
    def intercept_(self) -> Floats:
        """Each problem's b."""
        return self.model_.intercepts

    @intercept_.setter
    def intercept_(self, values: ArrayLike) -> None:
        self.model_ = replace(self.model_, intercepts=np.array(values, np.float64, ndmin=1))

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum, and prove it.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Or (n_samples, n_samples) for a precomputed kernel. It is never changed.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            A weight of k acts as k copies of the row.
        """
        warn(self.fit_from(WarmStart(), X, y, sample_weight))
        return self

    def fit_from(
        self, warm_start: WarmStart, X: Any, y: Any, sample_weight: Any, folds: Any = None
    ) -> list[Warning]:
        """Fit with what earlier fits on the same X have left. Return the warnings, unissued."""
        started = time.monotonic()
        check_parameters(self, self._rules)
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            with progress_bar(f"Fitting {type(self).__name__}", self.verbose) as report:
                settings = _settings(self, started, report, warm_start)
                data = self._training_set(X, y, sample_weight, settings)
                fit = self._solve(data._replace(folds=folds), settings)
                self.solver_ = ", ".join(sorted(fit.solutions.methods))
                if report is not None:
                    report(1.0, f"Solved by {self.solver_}.")
        except BaseException:  # a failed or interrupted fit leaves the estimator as it was
            self.__dict__ = before
            raise
        self.model_, self.n_iter_ = fit.model, fit.n_iter
        self.objective_ = float(fit.solutions.primals.sum())
        self.dual_gap_ = float(fit.solutions.gaps.max())
        self.converged_ = not fit.solutions.limits
        # A ν that leaves no margin has a warning of its own.
        if limits := fit.solutions.limits - {"nu"}:
            return [*fit.warnings, ConvergenceWarning(_why_unconverged(self, limits))]
        return [*fit.warnings]

    def problem_scores(self, X: ArrayLike, then: Reduction | None = None) -> NDArray[Any]:
        """Return f(x) as [row, binary problem], or what `then` makes of those scores."""
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self.model_.scores(check_new_rows(self, X), self.n_jobs, then)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _training_set(self, X: Any, y: Any, sample_weight: Any, settings: Settings) -> TrainingSet:
        X, y = check_training_data(self, X, y)
        return TrainingSet(X, y, check_weights(sample_weight, count_rows(X)))

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        raise NotImplementedError


def warn(found: Iterable[Warning]) -> None:
    """Issue warnings on behalf of the caller of `fit`."""
    for warning in found:
        warnings.warn(warning, stacklevel=3)


def seed_of(state: int | np.random.RandomState | None) -> int:
    """Return the seed for a `random_state`. None is 0, so that fits repeat."""
    return int(state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0)


def _settings(
    svm: SupportVectorMachine,
    started: float,
    report: Callable[..., None] | None,
    warm_start: WarmStart,
) -> Settings:
    max_iter = getattr(svm, "max_iter", -1)
    return Settings(
        tol=float(svm.tol),
        threads=thread_count(svm.n_jobs),
        max_iter=math.inf if max_iter < 0 else max(int(max_iter), 1),
        deadline=started + (svm.max_time or math.inf),
        seed=seed_of(getattr(svm, "random_state", None)),
        report=report,
        warm_start=warm_start,
    )


def _why_unconverged(svm: SupportVectorMachine, limits: frozenset[str]) -> str:
    """Name each cause: a parameter that set a limit, or rounding."""
    causes = [
        f"Solver terminated early ({limit}={getattr(svm, limit)})."
        if limit
        else f"The solver cannot reach tol={svm.tol} on these values."
        for limit in sorted(limits, reverse=True)
    ]
    return (
        f"{' '.join(causes)} {type(svm).__name__} has not converged: its relative duality gap is "
        f"{svm.dual_gap_:.2g}. Feature scaling or a smaller C usually helps."
    )
