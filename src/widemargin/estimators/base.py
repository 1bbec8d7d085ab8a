"""What every estimator shares: input checks, running the solver, and the certificate."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.threads import thread_count
from widemargin.estimators.parameters import RULES, Rule, check_parameters
from widemargin.estimators.weights import check_weights
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import Solution
from widemargin.solvers.reuse import WarmStart, Workspace

PIECE_VALUES = 2**22  # rows are scored in pieces of about this many values, to bound memory
FEW_VALUES = 2**22
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_NUMBERS = {int, float}
_CSR = sp.csr_array, sp.csr_matrix
_ARRAYS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Estimator(BaseEstimator):
    """Its constructor only stores its arguments."""

    if TYPE_CHECKING:  # the parameters that `_store` has set

        def __getattr__(self, name: str) -> Any: ...

    def _store(self, arguments: Mapping[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes, unchanged, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _altered(self) -> ValueError:
        """For fitted attributes that do not match each other."""
        return ValueError(f"The internal representation of {type(self).__name__} was altered")

    def _check_rows(self, X: Any, *, reset: bool = False) -> Matrix:
        if not reset:
            rows = _as_array(X, self.__dict__.get("feature_names_in_"))
            if _is_plain(rows) and rows.shape[1] == self.__dict__.get("n_features_in_"):
                return rows
        return validate_data(self, X, reset=reset, **_ARRAYS)


class SupportVectorMachine(Estimator):
    """Subclasses provide `_fit` and `_score_piece`."""

    _rules: ClassVar[Mapping[str, Rule]] = RULES

    tol: float
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    verbose: bool | int
    intercept_: Floats
    _foreseen: tuple[Any, Floats] | None = None  # rows that a search will score, and their scores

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
        return self._fit_after(WarmStart(), X, y, sample_weight)

    def _fit_after(
        self, inherited: WarmStart, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> Self:
        """`fit`, with what earlier fits on the same X have left."""
        started = time.monotonic()
        check_parameters(self, self._rules)
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            X, y, weights = self._check_fit_input(X, y, sample_weight)
            with progress_bar(f"Fitting {type(self).__name__}", self.verbose) as report:
                settings = replace(self._settings(started, report), inherited=inherited)
                solutions = self._fit(X, y, weights, settings)
        except BaseException:  # a failed or interrupted fit leaves the estimator as it was
            self.__dict__ = before
            raise
        self._keep_certificate(solutions)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, X: Matrix, y: Any, weights: Floats, settings: Settings) -> list[Solution]:
        raise NotImplementedError

    def _score_piece(self, X: Matrix) -> Floats:
        """A column for each binary problem, without the intercept."""
        raise NotImplementedError

    def _check_fit_input(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Any, Any]:
        X, y = self._check_training_data(X, y)
        return X, y, check_weights(sample_weight, count_rows(X))

    def _check_training_data(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        if (
            _is_plain(X)
            and type(y) is np.ndarray
            and y.dtype.kind in "iub"
            and y.shape == X.shape[:1]
        ):
            self.n_features_in_ = X.shape[1]
            return X, y
        X, y = validate_data(self, X, y, **_ARRAYS)
        return X, y

    def _piece_width(self, X: Matrix) -> float:
        """Values that scoring holds for each row."""
        return float(X.size / X.shape[0]) + len(self.intercept_)

    def _scores(
        self, X: ArrayLike, finish: Callable[[Floats], NDArray[Any]] = lambda scores: scores
    ) -> NDArray[Any]:
        """Score the rows piece by piece; `finish` reduces each piece before they are joined."""
        if self._foreseen is not None and X is self._foreseen[0]:
            return finish(self._foreseen[1].copy())
        if "intercept_" not in vars(self):
            check_is_fitted(self, "intercept_")
        return self._checked_scores(self._check_rows(X), finish)

    def _checked_scores(
        self, rows: Matrix, finish: Callable[[Floats], NDArray[Any]] = lambda scores: scores
    ) -> NDArray[Any]:
        n, step = count_rows(rows), max(1, int(PIECE_VALUES / self._piece_width(rows)))
        results = []
        for first in range(0, n, step):
            with np.errstate(all="ignore"):
                scores = self._score_piece(rows[first : first + step] if step < n else rows)
                scores += self.intercept_
            if not all_finite(scores):
                raise ValueError(
                    "Some scores overflow: X has values far beyond those that the model was "
                    "trained on. Apply the same feature scaling as in training."
                )
            results.append(finish(scores))
        return np.concatenate(results) if step < n else results[0]

    def _foresee(self, X: Matrix, ids: Indices, workspace: Workspace) -> None:
        """Score X once for many calls. It holds the rows `ids` of what was just fitted."""
        scores = self._scores_within(workspace, ids, 1)  # a search has the other threads at work
        self._foreseen = X, self._scores(X) if scores is None else scores

    def _scores_within(self, workspace: Workspace, ids: Indices, threads: int) -> Floats | None:
        """Of some rows of what was just fitted, if the fit's workspace gives them sooner."""
        return None

    def _settings(self, started: float, report: Callable[..., None] | None) -> Settings:
        seed = getattr(self, "random_state", None) or 0
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        limit = getattr(self, "max_iter", -1)
        max_iter = math.inf if limit < 0 else max(int(limit), 1)
        return Settings(
            float(self.tol),
            thread_count(self.n_jobs),
            max_iter,
            started + (self.max_time or math.inf),
            int(seed),
            report,
        )

    def _keep_certificate(self, solutions: Sequence[Solution]) -> None:
        self.objective_ = float(sum(solution.certificate.primal for solution in solutions))
        self.dual_gap_ = float(np.max([solution.certificate.gap for solution in solutions]))
        self.converged_ = all(solution.converged for solution in solutions)
        if self.converged_:
            return
        steps = max(solution.iterations for solution in solutions)
        warnings.warn(self._shortfall(steps), ConvergenceWarning, stacklevel=4)

    def _shortfall(self, steps: int) -> str:
        """Why a fit has not converged."""
        if 0 <= self.max_iter <= steps:
            cause = f"Solver terminated early (max_iter={self.max_iter})"
        elif self.max_time is not None:
            cause = f"Solver terminated early (max_time={self.max_time})"
        else:
            cause = f"The solver cannot reach tol={self.tol} on these values"
        return (
            f"{cause}. {type(self).__name__} has not converged: its relative duality gap is "
            f"{self.dual_gap_:.2g}. Feature scaling or a smaller C usually helps."
        )


def _as_array(X: Any, names: NDArray[Any] | None) -> Any:
    """A few rows of numbers as an array, if any column names are `names`. Else None or X."""
    if names is not None:
        table = type(X).__name__ == "DataFrame" and hasattr(X, "iloc") and X.size < FEW_VALUES
        X = X.to_numpy() if table and X.columns.tolist() == names.tolist() else None
    elif type(X) is list and len(X) == 1 and type(X[0]) is list and {*map(type, X[0])} <= _NUMBERS:
        X = np.array(X)
    whole = type(X) is np.ndarray and X.dtype.kind in "iu" and X.size < FEW_VALUES
    return X.astype(np.float64) if whole else X


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's check, which costs more than a small job, would pass it as it is."""
    if type(X) is not np.ndarray and type(X) not in _CSR:
        return False
    shaped = X.ndim == 2 and 0 < X.size < FEW_VALUES and X.dtype in _FLOATS
    return bool(shaped) and all_finite(X if type(X) is np.ndarray else X.data)


def all_finite(values: Floats) -> bool:
    """Quickly for a few, as a reduction is not."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def count_rows(X: Any) -> int:
    """Of a matrix or, for a callable kernel, of any sequence."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def dense(matrix: Matrix) -> Floats:
    """Coefficients that may be stored sparse, as an array."""
    array: Floats = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
    return array


def as_sparse(matrix: Matrix) -> Matrix:
    """CSR, of the class that scikit-learn is configured to return."""
    arrays = sklearn.get_config()["sparse_interface"] == "sparray"
    return (sp.csr_array if arrays else sp.csr_matrix)(matrix)


@contextmanager
def progress_bar(title: str, verbose: bool | int) -> Iterator[Callable[..., None] | None]:
    """If `verbose`, a function that takes the share that is done, and any line of news."""
    if not verbose:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1.0)

        def report(done: float, news: str = "") -> None:
            bar.update(task, completed=done)
            if news:
                bar.console.print(news, highlight=False)

        yield report
        bar.update(task, completed=1.0)
