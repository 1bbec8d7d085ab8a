"""Parameter ranges that suit the data, for a search that was given none."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor
from sklearn.utils.sparsefuncs import mean_variance_axis

from widemargin.compute.arrays import Floats, Matrix

PRICES = (0.1, 1.0, 10.0, 100.0, 1000.0)
WIDTHS = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)
SHARES = (0.1, 0.2, 0.4, 0.6, 0.8)


def default_grid(svm: Any, X: Matrix, y: Any) -> dict[str, list[float]]:
    """C (or ν) and gamma around what the spread of the features X and the targets suggests."""
    params = svm.get_params()
    if not {"C", "nu"} & set(params):
        raise ValueError(f"There is no default range for {type(svm).__name__}: give `params`.")
    kernel = params.get("kernel", "linear")
    computed = kernel in ("linear", "rbf", "poly", "sigmoid")
    variances = _variances(X) if computed else np.zeros(1)
    variances = variances[variances > 0] if variances.any() else np.ones(1)
    spread = variances.sum()  # half the mean squared distance between two rows
    grid = {}
    if "C" in params:
        # The linear kernel's values are of the size of the spread, and the others' about 1.
        unit = float(np.std(y) or 1.0) if is_regressor(svm) else 1.0
        if kernel == "linear" and params.get("penalty") != "l1":
            # One huge column must not starve the others of weight.
            typical = spread if sp.issparse(X) else np.median(variances) * len(variances)
            unit /= min(spread, typical)
        grid["C"] = [_rounded(price * unit) for price in PRICES]
    elif y is not None and hasattr(svm, "class_weight"):
        counts = np.unique(y, return_counts=True)[1]
        largest = 2 * counts.min() / (counts.min() + counts.max())
        grid["nu"] = [_rounded(share * largest) for share in SHARES]
    else:
        grid["nu"] = list(SHARES)
    if kernel in ("rbf", "sigmoid"):  # for the polynomial, gamma mostly rescales C
        grid["gamma"] = [_rounded(width / spread) for width in WIDTHS]
    return grid


def _variances(X: Matrix) -> Floats:
    if not sp.issparse(X):
        sample = np.asarray(X)[:: 1 + np.size(X) // 2**22]
        return np.asarray(np.var(sample, axis=0, dtype=np.float64))
    return np.asarray(mean_variance_axis(sp.csr_array(X, dtype=np.float64), axis=0)[1])


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
