"""Evaluate a fitted model's Σ β_i K(x_i, x) on new rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import Layout
from widemargin.kernels.blocks import Computed
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix

FLOAT32_ERROR = 1e-4  # float32 rows are scored in float32 if scores stay about this accurate


class Expansion:
    """Support vectors, kept in the form that the kernel loops read."""

    def __init__(self, vectors: Matrix, kernel: Kernel) -> None:
        self.vectors, self.kernel = vectors, kernel
        self._layout = Layout.choose(vectors)
        self._matrices: dict[Any, KernelMatrix] = {}

    def sums(self, X: Matrix, terms: Sequence[tuple[Indices, Floats]], team: Team) -> list[Floats]:
        """For each (some vectors, their factors by output): the sums, a row for each x."""
        with np.errstate(all="ignore"):  # the caller refuses what is not finite
            if X.dtype == np.float32 and self._float32_will_do(terms):
                sums = self._sums(X, terms, np.float32, team)
                if all(np.isfinite(part).all() for part in sums):
                    return sums
            return self._sums(X, terms, np.float64, team)

    def _float32_will_do(self, terms: Sequence[tuple[Indices, Floats]]) -> bool:
        matrix = self._matrix(np.float32)
        errors = sum(factors**2 @ matrix.rounding[some] ** 2 for some, factors in terms)
        return matrix.in_range and bool(np.max(errors) < FLOAT32_ERROR**2)

    def _matrix(self, dtype: Any) -> KernelMatrix:
        if dtype not in self._matrices:
            self._matrices[dtype] = KernelMatrix.in_layout(
                self.vectors, self.kernel, self._layout, dtype
            )
        return self._matrices[dtype]

    def _sums(
        self, X: Matrix, terms: Sequence[tuple[Indices, Floats]], dtype: Any, team: Team
    ) -> list[Floats]:
        matrix, rows = self._matrix(dtype), self._layout.rows(X, dtype)
        offsets = self.kernel.offsets(rows, self._layout.centre)[0].astype(dtype)
        assert isinstance(matrix.source, Computed)
        source = matrix.source._replace(targets=rows, target_offsets=offsets)
        matrix, targets = dataclasses.replace(matrix, source=source), np.arange(rows.n_rows)
        return [matrix.multiply(some, factors, targets, team) for some, factors in terms]
