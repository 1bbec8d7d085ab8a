"""Solve an estimator's problems under its kernel, and gather the solutions into a model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.cluster import cluster_threads, spread
from widemargin.compute.matrices import dense
from widemargin.compute.memory import memory_limit
from widemargin.compute.threads import thread_count, usable_cores
from widemargin.estimators.attributes import SupportAttributes
from widemargin.estimators.base import Fit, TrainingSet, with_parameters
from widemargin.estimators.multiclass import BinaryProblems
from widemargin.kernels.functions import FAMILIES, Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.models.base import Model
from widemargin.models.kernel import CustomKernelModel, KernelModel, call_kernel
from widemargin.models.linear import LinearModel
from widemargin.models.support import Support
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.choice import SvmType, kernel_solver
from widemargin.solvers.interface import ProblemQueue, Solver
from widemargin.solvers.problem import ScalingError
from widemargin.solvers.reuse import WarmStart
from widemargin.solvers.solutions import Solutions

CACHE_SHARE = 0.25  # of the memory that the process may use, shared with sibling workers


@with_parameters
class KernelParameters(SupportAttributes):
    """The parameters that all exact kernel estimators take, as `SVC` describes them."""

    kernel: str | Callable[[Any, Any], Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    cache_size: float | None = None
    max_iter: int = -1


@dataclass(frozen=True)
class KernelFitter:
    """One formulation under one kernel: all that a cluster's worker needs besides the rows."""

    svm_type: SvmType
    kernel: Kernel | Callable[[Any, Any], Any] | str  # the strings are "linear" and "precomputed"
    cache_size: float | None

    @classmethod
    def of(cls, svm: KernelParameters, svm_type: SvmType, data: TrainingSet) -> Self:
        """Take an estimator's parameters, and settle its gamma on the training rows."""
        if callable(svm.kernel) or svm.kernel in ("linear", "precomputed"):
            return cls(svm_type, svm.kernel, svm.cache_size)
        return cls(svm_type, resolve_kernel(svm, data.X, data.weights), svm.cache_size)

    def fit_classes(
        self, X: Matrix, problems: BinaryProblems, queue: ProblemQueue, settings: Settings
    ) -> Fit:
        """Solve a classifier's binary problems."""
        solutions = self._solve(X, queue, settings, problems.codes)
        used = np.flatnonzero(np.bincount(solutions.ids))
        used = used[np.argsort(problems.codes[used], kind="stable")]
        counts = np.bincount(problems.codes[used], minlength=problems.n_classes)
        coefficients = _libsvm_layout(problems, solutions, used)
        support = self._support(X, used, coefficients, counts, problems.coding.paired)
        weights = None
        if self.kernel == "linear":
            weights = problems.spread_coefficients(solutions.weights)
        model = self._model(support, problems.spread_intercepts(solutions.intercepts), weights)
        iterations = problems.spread(solutions.iterations)
        return Fit(model, solutions, iterations, problems.margins(solutions))

    def fit_single(
        self, X: Matrix, queue: ProblemQueue, settings: Settings, level: float = 0.0
    ) -> Fit:
        """Solve one problem, in which a row may have two variables. `level` joins the intercept."""
        solution = self._solve(X, queue, settings, None)
        beta = np.bincount(solution.ids, solution.beta).astype(np.float64)
        used = beta.nonzero()[0]
        support = self._support(X, used, beta[used][None], np.array([len(used)]), False)
        model = self._model(support, solution.intercepts + level, solution.weights)
        return Fit(model, solution, int(solution.iterations[0]))

    def _solve(
        self, X: Matrix, queue: ProblemQueue, settings: Settings, codes: Indices | None
    ) -> Solutions:
        if (total := len(queue.keys)) > 1 and (count := min(cluster_threads(), total)):
            seconds = settings.deadline - time.monotonic()
            portable = replace(settings, threads=1, deadline=seconds, report=None, warm_start=None)  # type: ignore[arg-type]
            shares = [np.arange(k, total, count) for k in range(count)]
            parts = spread(partial(self._solve_on_worker, portable), X, [*map(queue.take, shares)])
            return Solutions.joined([*map(Solutions.within, parts, shares)])
        shared, budget = settings.warm_start.shared, cache_bytes(self.cache_size)

        def matrix() -> KernelMatrix:
            if callable(self.kernel):
                return KernelMatrix.of_values(call_kernel(self.kernel, X, X))
            if self.kernel == "precomputed":
                return KernelMatrix.of_values(X)
            kernel = self.kernel if isinstance(self.kernel, Kernel) else Kernel("poly")
            return shared.share(KernelMatrix.of_rows(X, kernel), budget, queue.sizes, codes)

        def solver() -> Solver:
            each = budget // min(settings.threads, total)
            return kernel_solver(
                self.svm_type, matrix, each, X if self.kernel == "linear" else None
            )

        return solve_all(shared.solver(solver), queue, settings)

    def _solve_on_worker(self, settings: Settings, X: Matrix, queue: ProblemQueue) -> Solutions:
        deadline = time.monotonic() + settings.deadline  # a worker has a clock of its own
        own = replace(settings, deadline=deadline, warm_start=WarmStart())
        return self._solve(X, queue, own, None)

    def _support(
        self, X: Any, used: Indices, coefficients: Floats, counts: Indices, paired: bool
    ) -> Support:
        if callable(self.kernel):
            vectors = _safe_indexing(X, used)
        else:
            vectors = np.empty((0, 0)) if self.kernel == "precomputed" else as_vectors(X[used])
        shape = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        indices, sizes = used.astype(np.int32), counts.astype(np.int32)
        return Support(indices, vectors, coefficients, sizes, shape, paired)

    def _model(self, support: Support, intercepts: Floats, weights: Floats | None) -> Model:
        if isinstance(self.kernel, Kernel):
            return KernelModel(kernel=self.kernel, support=support, intercepts=intercepts)
        if self.kernel == "linear":
            weights = dense(support.coefficients @ support.vectors) if weights is None else weights
            return LinearModel(weights=weights, intercepts=intercepts, support=support)
        function = self.kernel if callable(self.kernel) else None
        return CustomKernelModel(function=function, support=support, intercepts=intercepts)


def resolve_kernel(svm: Any, X: Matrix, weights: Floats) -> Kernel:
    """Return an estimator's built-in kernel, with a number for its gamma."""
    gamma, spread_of = svm.gamma, FAMILIES[svm.kernel].spread
    if spread_of is None:
        gamma = 0.0
    elif isinstance(gamma, str):
        with np.errstate(all="ignore"):
            distance = spread_of(X, weights) if gamma == "scale" else X.shape[1]
        if not distance < np.inf:
            raise ScalingError
        gamma = 1 / distance if distance > 0 else 1.0
    return Kernel(str(svm.kernel), float(gamma), float(svm.coef0), int(svm.degree))


def cache_bytes(cache_size: float | None) -> int:
    """Return the memory for kernel values, given that parameter in megabytes."""
    if cache_size is None:
        return int(CACHE_SHARE * memory_limit() * thread_count(None) / usable_cores())
    return int(min(cache_size * 2**20, memory_limit()))


def as_vectors(rows: Matrix) -> Matrix:
    """Return rows in the form in which a model keeps them."""
    if sp.issparse(rows):
        return sp.csr_array(rows.astype(np.float64))
    return np.ascontiguousarray(rows, dtype=np.float64)


def _libsvm_layout(problems: BinaryProblems, solutions: Solutions, used: Indices) -> Floats:
    """Return the coefficients of the `used` rows, as `Support` describes them."""
    column, paired = np.empty(len(problems.codes), np.intp), problems.coding.paired
    column[used] = np.arange(len(used))
    rows, ids = solutions.owners, solutions.ids
    if paired:
        own = problems.codes[ids]
        other = problems.sides[problems.solved].sum(axis=1)[rows] - own
        rows = other - (other > own)
    beta = np.zeros((problems.n_classes - 1 if paired else len(solutions.places), len(used)))
    beta[rows, column[ids]] = solutions.beta
    return beta if paired else problems.spread_coefficients(beta)
