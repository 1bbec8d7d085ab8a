"""scikit-learn's fitted attributes, read from the model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Matrix
from widemargin.compute.matrices import dense
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel


class SupportAttributes:
    """For an estimator whose model has support vectors."""

    model_: Any
    converged_: bool

    @property
    def support_(self) -> NDArray[np.int32]:
        """The support vectors' places among the training rows."""
        return np.asarray(self.model_.support.indices)

    @property
    def support_vectors_(self) -> Any:
        """Those rows; none under a precomputed kernel."""
        return self._in_their_form(self.model_.support.vectors)

    @property
    def n_support_(self) -> NDArray[np.int32]:
        """Their number in each class."""
        return np.asarray(self.model_.support.counts)

    @property
    def dual_coef_(self) -> Matrix:
        """Their coefficients y·α, in LIBSVM's layout."""
        return self._in_their_form(self.model_.support.coefficients)

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        """The shape of the training rows."""
        return tuple(self.model_.support.training_shape)

    @property
    def fit_status_(self) -> int:
        """0 if the fit converged, and otherwise 1."""
        return int(not self.converged_)

    @property
    def gamma_(self) -> float:
        """The value that `gamma` came to; 0 for a kernel that has none."""
        return self.model_.kernel.gamma if isinstance(self.model_, KernelModel) else 0.0

    @property
    def coef_(self) -> Matrix:
        """Each problem's weight vector; for the linear kernel only."""
        if getattr(self, "kernel", None) == "linear":
            check_is_fitted(self)
        if not isinstance(getattr(self, "model_", None), LinearModel):
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._in_their_form(self.model_.weights.view())
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _in_their_form(self, values: Any) -> Any:
        return _as_sparse(values) if sp.issparse(self.model_.support.vectors) else values


class LinearAttributes:
    """For an estimator whose model is a `LinearModel`."""

    model_: Any

    @property
    def coef_(self) -> Matrix:
        """Each problem's weight vector; a regressor's only one."""
        weights = self.model_.weights
        return weights[0] if is_regressor(self) else weights

    @coef_.setter
    def coef_(self, values: Matrix) -> None:
        weights = values if sp.issparse(values) else np.array(values, np.float64, ndmin=2)
        self.model_ = replace(self.model_, weights=weights)


class SparseCoefficients(LinearAttributes):
    """Lets a model whose weights are mostly zero store just the others."""

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = _as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self


def _as_sparse(matrix: Matrix) -> Matrix:
    """Return CSR, of the class that scikit-learn is configured to give."""
    arrays = sklearn.get_config()["sparse_interface"] == "sparray"
    return (sp.csr_array if arrays else sp.csr_matrix)(matrix)
