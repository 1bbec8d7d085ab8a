"""The linear model."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.matrices import dense
from widemargin.models.base import Model, check_array_field, floating
from widemargin.models.support import Support


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(Model):
    """Scores f(x) = w·x + b, with a row of weights for each problem."""

    weights: Matrix  # (n_problems, n_features), dense or sparse
    support: Support | None = None  # prediction does not need it

    def __post_init__(self) -> None:
        check_array_field("intercepts", self.intercepts, "f", None)
        check_array_field("weights", self.weights, "f", len(self.intercepts), None)

    def _sums(self, X: Matrix, n_jobs: int | None) -> Floats:
        X, weights = floating(X), self.weights
        if sp.issparse(X) and isinstance(weights, np.ndarray) and X.nnz < weights.shape[1] // 2:
            # SciPy would first copy all of the weights.
            terms = weights.T[X.indices] * X.data[:, None]
            sums, filled = np.zeros((X.shape[0], len(weights))), X.indptr[:-1] < X.indptr[1:]
            sums[filled] = np.add.reduceat(terms, X.indptr[:-1][filled])
            return sums
        return dense(X @ weights.T)
