"""The kernel model, for built-in kernels and for those whose values the user supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import all_finite, count_rows, dense
from widemargin.kernels.expansion import Expansion, Terms
from widemargin.kernels.functions import FAMILIES, Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.models.base import Model, check_array_field, floating
from widemargin.models.support import Support


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelModel(Model):
    """Scores f(x) = Σ β_i K(x_i, x) + b, for one or more problems that share support vectors."""

    kernel: Kernel
    support: Support

    def __post_init__(self) -> None:
        if self.kernel.name not in FAMILIES:
            raise ValueError(f"there is no kernel named {self.kernel.name!r}")
        check_array_field("intercepts", self.intercepts, "f", self.support.n_problems)
        check_array_field("vectors", self.support.vectors, "f", len(self.support.indices), None)

    def training_scores(
        self, matrix: KernelMatrix, rows: Indices, tol: float, threads: int
    ) -> Floats | None:
        """Score some training rows from the training kernel, unless its rounding passes `tol`."""
        indices = self.support.indices
        errors = self.support.coefficients * matrix.rounding[indices]
        if not np.linalg.norm(errors, axis=1).max() <= tol:
            return None
        return _terms(self.support, indices).of_rows(matrix, rows, threads) + self.intercepts

    def _sums(self, X: Matrix, n_jobs: int | None) -> Floats:
        if X.shape[1] != (width := self.support.vectors.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but the model has {width}.")
        if len(self.support.indices) == 0:
            return np.zeros((X.shape[0], len(self.intercepts)))
        return self._expansion.scores(floating(X), n_jobs)

    @cached_property
    def _expansion(self) -> Expansion:
        terms = _terms(self.support, np.arange(len(self.support.indices)))
        return Expansion(self.support.vectors, self.kernel, terms)


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomKernelModel(Model):
    """A kernel model whose kernel is the user's `function` of two sets of rows.

    Without one it is precomputed: a row of X holds the kernel values against all training rows.
    """

    support: Support
    function: Callable[[Any, Any], Any] | None = None

    def __post_init__(self) -> None:
        check_array_field("intercepts", self.intercepts, "f", self.support.n_problems)

    def _sums(self, X: Any, n_jobs: int | None) -> Floats:
        if self.function is None:
            values = X[:, self.support.indices]
        elif len(self.support.indices):
            values = call_kernel(self.function, X, self.support.vectors)
        else:
            values = np.empty((count_rows(X), 0))
        if not self.support.paired:
            return np.asarray(values @ self.support.coefficients.T)
        (blocks, places), n = self._by_class, len(values)
        sums = np.concatenate([values[:, own] @ beta for own, beta in blocks], axis=1)
        return np.asarray(sums[:, places].reshape(n, 2, -1).sum(axis=1))

    def _piece_rows(self, X: Any) -> int:
        # A function's input may not be one that can be sliced.
        return super()._piece_rows(X) if self.function is None else max(count_rows(X), 1)

    @cached_property
    def _by_class(self) -> tuple[list[tuple[slice, Floats]], Indices]:
        """Each class's vectors and coefficients, and where each pair's two partial sums lie."""
        sizes, problems = self.support.groups()
        spans = [slice(end - size, end) for end, size in zip(sizes.cumsum(), sizes, strict=True)]
        blocks = [(own, self.support.coefficients[:, own].T.copy()) for own in spans]
        return blocks, problems.ravel().argsort().reshape(-1, 2).T.ravel()


def call_kernel(function: Callable[[Any, Any], Any], X: Any, Z: Any) -> Floats:
    """Return a user's kernel between two sets of rows, checked and in float64."""
    values = dense(function(X, Z)).astype(np.float64, copy=False)
    if values.shape != (wanted := (count_rows(X), count_rows(Z))):
        raise ValueError(f"The kernel function must return shape {wanted}, not {values.shape}.")
    if not all_finite(values):
        raise ValueError("The kernel function's result contains NaN or infinity.")
    return values


def _terms(support: Support, places: Any) -> Terms:
    """`places` says where each support vector is among the rows of a kernel matrix."""
    return Terms.in_groups(places.astype(np.intp), support.coefficients, *support.groups())
