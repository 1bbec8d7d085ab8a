"""What the estimators that hold only a weight vector share."""

from typing import Self

from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Matrix
from widemargin.estimators.base import SupportVectorMachine, as_sparse, dense


class LinearMachine(SupportVectorMachine):
    """A model of the form coef · x + intercept."""

    coef_: Matrix

    def _score_piece(self, X: Matrix) -> Floats:
        return dense(X @ self.coef_.T).reshape(X.shape[0], -1)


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
