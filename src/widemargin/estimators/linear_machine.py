"""What the estimators that hold only a weight vector share."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Matrix
from widemargin.estimators.base import SupportVectorMachine, as_sparse, dense


def linear_scores(X: Matrix, coef: Matrix) -> Floats:
    """X @ coef.T, with a column for each row of `coef`."""
    if sp.issparse(X) and isinstance(coef, np.ndarray) and X.nnz < coef.shape[-1] // 2:
        # SciPy would first copy all of `coef`.
        used = np.atleast_2d(coef).T[X.indices] * X.data[:, None]
        scores, filled = np.zeros((X.shape[0], used.shape[1])), X.indptr[:-1] < X.indptr[1:]
        scores[filled] = np.add.reduceat(used, X.indptr[:-1][filled])
        return scores
    return dense(X @ coef.T).reshape(X.shape[0], -1)


class LinearMachine(SupportVectorMachine):
    """A model of the form coef · x + intercept."""

    coef_: Matrix

    def _score_piece(self, X: Matrix) -> Floats:
        return linear_scores(X, self.coef_)


class SparseCoefficients:
    """Lets a model whose coefficients are mostly zero store just the others."""

    coef_: Matrix

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self
