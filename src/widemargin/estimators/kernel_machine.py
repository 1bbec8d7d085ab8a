"""What the estimators with support vectors share: kernels in training and in prediction."""

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.cluster import cluster_threads, spread
from widemargin.compute.memory import memory_limit
from widemargin.compute.threads import thread_count, usable_cores
from widemargin.estimators.base import SupportVectorMachine, as_sparse, count_rows, dense
from widemargin.estimators.linear_machine import linear_scores
from widemargin.estimators.weights import weighted_variance
from widemargin.kernels.expansion import Expansion, Terms
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.kernel.plain import PlainKernelSolver
from widemargin.solvers.kernel.solver import KernelSolver
from widemargin.solvers.problem import ScalingError, Solution
from widemargin.solvers.reuse import Workspace
from widemargin.solvers.tasks import Solver, Tasks

CACHE_SHARE = 0.25  # of the memory that the process may use, shared with sibling workers


class _Scorer(NamedTuple):
    """An expansion, and the attributes that it was made from."""

    vectors: Matrix
    dual_coef: Matrix
    kernel: tuple[Any, ...]
    expansion: Expansion


# Kept beside the estimators, not on them: predicting must not change what is pickled or saved.
_SCORERS: "weakref.WeakKeyDictionary[Any, _Scorer]" = weakref.WeakKeyDictionary()


class KernelMachine(SupportVectorMachine):
    """A model of the form Σ dual_coef_i · K(support vector_i, x) + intercept."""

    kernel: str | Callable[[Any, Any], Any]
    gamma: str | float
    degree: int
    coef0: float
    cache_size: float | None
    dual_coef_: Matrix
    support_: NDArray[Any]

    @property
    def coef_(self) -> Matrix:
        """The weight vector of each binary problem; for the linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self, "intercept_")
        sparse = sp.issparse(self.support_vectors_)
        coef: Matrix = as_sparse(self._weights) if sparse else self._weights.view()
        (coef.data if sparse else coef).flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _solver(self, X: Matrix, cache_bytes: int, matrix: Callable[[], KernelMatrix]) -> Solver:
        """The solver for the training rows X, whose kernel matrix is `matrix()`."""
        if self.kernel == "linear":
            return PlainKernelSolver(X, cache_bytes)
        return KernelSolver(matrix(), cache_bytes)

    def _solve(
        self,
        X: Matrix,
        weights: Floats,
        tasks: Tasks,
        settings: Settings,
        codes: Indices | None = None,
    ) -> list[Solution]:
        def matrix() -> KernelMatrix:
            if callable(self.kernel):
                return KernelMatrix.of_values(self._call_kernel(X, X))
            if self.kernel == "precomputed":
                return KernelMatrix.of_values(X)
            computed = KernelMatrix.of_rows(X, self._kernel())
            return settings.inherited.workspace.share(computed, room, tasks.sizes, codes)

        self.gamma_, room = self._resolve_gamma(X, weights), self._cache_bytes()
        if len(tasks.keys) > 1 and (workers := cluster_threads()):
            solutions = self._solve_on_cluster(X, tasks, settings, workers)
        else:
            each = room // min(settings.threads, len(tasks.keys))
            solver = settings.inherited.workspace.solver(lambda: self._solver(X, each, matrix))
            solutions = solve_all(solver, tasks, settings)
        self.fit_status_ = int(not all(solution.converged for solution in solutions))
        return solutions

    def _solve_on_cluster(
        self, X: Matrix, tasks: Tasks, settings: Settings, workers: int
    ) -> list[Solution]:
        total, remote = len(tasks.keys), clone(self).set_params(gamma=self.gamma_)
        count, left = min(workers, total), settings.deadline - time.monotonic()
        limits = settings.tol, settings.max_iter, left, settings.seed
        shares = [tasks.take(slice(k, None, count)) for k in range(count)]
        parts = spread(partial(_solve_part, remote, limits), X, shares)
        return [parts[k % count][k // count] for k in range(total)]

    def _cache_bytes(self) -> int:
        if self.cache_size is None:
            return int(CACHE_SHARE * memory_limit() * thread_count(None) / usable_cores())
        return int(min(self.cache_size * 2**20, memory_limit()))

    def _scores_within(self, workspace: Workspace, ids: Indices, threads: int) -> Floats | None:
        if (matrix := workspace.matrix) is None or self.kernel == "linear":
            return None
        errors = dense(self.dual_coef_) * matrix.rounding[self.support_]
        if not np.linalg.norm(errors, axis=1).max() <= self.tol:
            return None
        return self._terms(self.support_).of_rows(matrix, ids, threads) + self.intercept_

    def _keep_single(self, X: Matrix, solution: Solution) -> None:
        """The attributes of a model with one problem, in which a row may have two variables."""
        beta = np.bincount(solution.ids, solution.beta)
        support = beta.nonzero()[0]
        self._keep_support(X, support, beta[support][None].astype(np.float64))
        self.n_support_ = np.array([len(support)], np.int32)
        self.intercept_ = solution.intercepts.mean(keepdims=True)  # of a tube's two sides
        self.n_iter_: Any = solution.iterations
        if self.kernel == "linear":
            w = solution.weights
            self._weights = dense(self.dual_coef_ @ self.support_vectors_) if w is None else w[None]

    def _keep_support(self, X: Matrix, support: Indices, dual_coef: Floats) -> None:
        self.support_ = support.astype(np.int32)
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.dual_coef_ = dual_coef
        if callable(self.kernel):
            self._training_rows = X
        if callable(self.kernel) or self.kernel == "precomputed":
            self.support_vectors_ = np.empty((0, 0))
        elif sp.issparse(X):
            self.support_vectors_ = as_sparse(X[support].astype(np.float64))
            self.dual_coef_ = as_sparse(dual_coef)
        else:
            self.support_vectors_ = np.ascontiguousarray(X[support], dtype=np.float64)

    def _kernel(self) -> Kernel:
        if self.kernel == "linear":
            return Kernel("poly")
        return Kernel(str(self.kernel), self.gamma_, float(self.coef0), int(self.degree))

    def _resolve_gamma(self, X: Matrix, weights: Floats) -> float:
        if self.kernel not in ("rbf", "poly", "sigmoid"):
            return 0.0
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        with np.errstate(all="ignore"):
            variance = weighted_variance(X, weights) if self.gamma == "scale" else 1.0
        if not variance < np.inf:
            raise ScalingError
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _check_training_data(self, X: Any, y: Any) -> tuple[Matrix, Any]:
        if callable(self.kernel):  # it may take anything: strings, graphs, ...
            check_consistent_length(X, y)
            return X, column_or_1d(y, warn=True)
        X, y = super()._check_training_data(X, y)
        self._check_precomputed(X, X.shape[0])
        return X, y

    def _check_rows(self, X: Any, *, reset: bool = False) -> Matrix:
        if callable(self.kernel):
            return X
        X = super()._check_rows(X, reset=reset)
        self._check_precomputed(X, X.shape[0] if reset else self.shape_fit_[0])
        return X

    def _check_precomputed(self, X: Matrix, n_training_rows: int) -> None:
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if self.kernel == "precomputed" and X.shape[1] != n_training_rows:
            raise ValueError(
                "Precomputed matrix must be a square matrix, or at prediction have a column for "
                f"each training row. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )

    def _call_kernel(self, X: Any, training_rows: Any) -> Floats:
        assert callable(self.kernel)
        values: Floats = check_array(
            dense(self.kernel(X, training_rows)), dtype=np.float64, input_name="the kernel's result"
        )
        if values.shape != (wanted := (count_rows(X), count_rows(training_rows))):
            raise ValueError(f"The kernel function must return shape {wanted}, not {values.shape}.")
        return values

    def _piece_width(self, X: Matrix) -> float:
        if callable(self.kernel):
            return 1e-9  # its input may not be one that can be sliced
        return super()._piece_width(X)

    def _score_piece(self, X: Matrix) -> Floats:
        if self.kernel == "linear":
            return linear_scores(X, self._weights)
        if callable(self.kernel):
            return self._terms(self.support_).of_values(self._call_kernel(X, self._training_rows))
        if self.kernel == "precomputed":
            return self._terms(self.support_).of_values(X)
        if len(self.support_) == 0:
            return np.zeros((X.shape[0], len(self.intercept_)))
        return self._expansion().scores(X, self.n_jobs)

    def _groups(self) -> tuple[Indices, Indices]:
        """Of each group of support vectors: its size, and the score for each row of factors."""
        return self.n_support_.sum(keepdims=True), np.arange(self.dual_coef_.shape[0])[None]

    def _terms(self, vectors: NDArray[Any]) -> Terms:
        """Given the support vectors' places among the rows of a kernel matrix."""
        (sizes, routes), factors = self._groups(), dense(self.dual_coef_)
        # Compiled loops check no bounds, so the shapes are checked here.
        whole = len(sizes) == len(routes) and sizes.min() >= 0 and sizes.sum() == len(vectors)
        if not whole or factors.shape != (routes.shape[1], len(vectors)):
            raise self._altered()
        return Terms.in_groups(vectors.astype(np.intp), factors, sizes, routes)

    def _expansion(self) -> Expansion:
        vectors, dual_coef, known = self.support_vectors_, self.dual_coef_, _SCORERS.get(self)
        kernel = self.kernel, self.gamma_, self.coef0, self.degree, self.n_features_in_
        if not (
            known
            and known.vectors is vectors
            and known.dual_coef is dual_coef
            and known.kernel == kernel
        ):
            if vectors.shape[1] != self.n_features_in_:
                raise self._altered()
            expansion = Expansion(vectors, self._kernel(), self._terms(np.arange(vectors.shape[0])))
            known = _SCORERS[self] = _Scorer(vectors, dual_coef, kernel, expansion)
        return known.expansion


def _solve_part(model: KernelMachine, limits: Any, X: Matrix, tasks: Tasks) -> list[Solution]:
    tol, max_iter, seconds, seed = limits  # a worker has a clock of its own
    settings = Settings(tol, 1, max_iter, time.monotonic() + seconds, seed)
    return model._solve(X, np.empty(0), tasks, settings)
