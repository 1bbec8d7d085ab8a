"""Check the rows that an estimator is given.

scikit-learn's check costs more than a small fit or a one-row prediction, so input that it would
pass unchanged goes round it.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import column_or_1d, validate_data

from widemargin.compute.arrays import Matrix
from widemargin.compute.matrices import all_finite

FEW_VALUES = 2**22  # beyond this many, scikit-learn's check is as quick and takes less memory
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_NARROW = np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.float16  # exact in float32
_OPTIONS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [*_FLOATS, *_NARROW]}


def check_training_data(estimator: Any, X: Any, y: Any) -> tuple[Matrix, Any]:
    """Return X in floating point and y as a vector, and note X's columns on the estimator."""
    kernel, supervised = getattr(estimator, "kernel", None), not isinstance(estimator, OutlierMixin)
    if callable(kernel):  # it may take anything: strings, graphs, ...
        check_consistent_length(X, y)
        _check_names(estimator, X, reset=True)
        X = X.tocsr() if sp.issparse(X) else X  # its support vectors are taken by index
        return X, column_or_1d(y, warn=True) if supervised else None
    # The kernel matrix's test of symmetry finds values that are not finite, without a further pass.
    square = kernel == "precomputed" and type(X) is np.ndarray and X.ndim == 2 and X.size > 0
    plain = X.dtype in _FLOATS if square else _is_plain(X)
    if plain and type(y) is np.ndarray and y.dtype.kind in "iub" and y.shape == X.shape[:1]:
        estimator.n_features_in_ = X.shape[1]
    elif supervised:
        X, y = validate_data(estimator, X, y, **_OPTIONS)
    else:
        X = validate_data(estimator, X, **_OPTIONS)
    if kernel == "precomputed":
        _check_precomputed(X, X.shape[0])
    return X if X.dtype in _FLOATS else X.astype(np.float32), y


def check_new_rows(estimator: Any, X: Any) -> Matrix:
    """Return rows with the columns of training. Narrow numbers are left for the model to widen."""
    kernel = getattr(estimator, "kernel", None)
    if callable(kernel):
        _check_names(estimator, X, reset=False)
        return X
    rows = _as_array(X, vars(estimator).get("feature_names_in_"))
    if not (_is_plain(rows) and rows.shape[1] == vars(estimator).get("n_features_in_")):
        rows = validate_data(estimator, X, reset=False, **_OPTIONS)
    if kernel == "precomputed":
        _check_precomputed(rows, estimator.n_features_in_)
    return rows


def check_batch(estimator: Any, X: Any, first: bool) -> Matrix:
    """Return a stream's next rows in floating point. The `first` batch sets the columns."""
    rows = validate_data(estimator, X, **_OPTIONS) if first else check_new_rows(estimator, X)
    return rows if rows.dtype in _FLOATS else rows.astype(np.float32)


def _check_names(estimator: Any, X: Any, reset: bool) -> None:
    if nw.dependencies.is_into_dataframe(X):
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def _check_precomputed(X: Matrix, n_training_rows: int) -> None:
    if sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    if X.shape[1] != n_training_rows:
        raise ValueError(
            "Precomputed matrix must be a square matrix, or at prediction have a column for "
            f"each training row. Input is a {X.shape[0]}x{X.shape[1]} matrix."
        )


def _as_array(X: Any, names: NDArray[Any] | None) -> Any:
    """Return a few rows of numbers as an array if any column names are `names`; else None or X."""
    if names is not None:
        pandas = type(X).__name__ == "DataFrame" and hasattr(X, "iloc") and X.size < FEW_VALUES
        X = X.to_numpy() if pandas and X.columns.tolist() == names.tolist() else None
    elif type(X) is list and len(X) == 1 and type(X[0]) is list:
        X = np.array(X) if {*map(type, X[0])} <= {int, float} else X
    whole = type(X) is np.ndarray and X.dtype.kind in "iu" and X.size < FEW_VALUES
    return X.astype(np.float64) if whole else X


def _is_plain(X: Any) -> bool:
    if type(X) not in (np.ndarray, sp.csr_array, sp.csr_matrix):
        return False
    shaped = X.ndim == 2 and 0 < X.size < FEW_VALUES and X.dtype in _FLOATS
    return bool(shaped) and all_finite(X if type(X) is np.ndarray else X.data)
