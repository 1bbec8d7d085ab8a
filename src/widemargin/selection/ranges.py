"""Parameter ranges that suit the data, for a search that was given none."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import mean_variance_axis

from widemargin.compute.arrays import Floats, Matrix
from widemargin.kernels.functions import FAMILIES, POWER
from widemargin.kernels.pairings import PRODUCT

C_VALUES = (0.1, 1.0, 10.0, 100.0, 1000.0)
GAMMA_VALUES = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)
NU_VALUES = (0.1, 0.2, 0.4, 0.6, 0.8)


def default_grid(
    svm: Any, X: Matrix, y: Any, weights: Floats | None = None
) -> dict[str, list[float]]:
    """Return values of C (or ν) and gamma around those that the spreads of X and y suggest."""
    params = svm.get_params()
    if not {"C", "nu"} & set(params):
        raise ValueError(f"There is no default range for {type(svm).__name__}: give `params`.")
    kernel = params.get("kernel", "linear")
    computed = isinstance(kernel, str) and kernel != "precomputed"
    variances = variances_of(X, weights) if computed else np.zeros(1)
    variances = variances[variances > 0] if variances.any() else np.ones(1)
    spread = variances.sum()  # half the mean squared distance between two rows
    grid = {}
    if "C" in params:
        # The linear kernel's values are of the size of the spread, and the others' about 1.
        unit = 1 / weight_unit(weights)
        if is_regressor(svm):
            unit *= math.sqrt(variances_of(np.reshape(y, (-1, 1)), weights)[0]) or 1.0
        if kernel == "linear" and params.get("penalty") != "l1":
            # One huge column must not starve the others of weight.
            typical = spread if sp.issparse(X) else np.median(variances) * len(variances)
            unit /= min(spread, typical)
        grid["C"] = [rounded(C * unit) for C in C_VALUES]
    elif y is not None and hasattr(svm, "class_weight"):
        counts = np.unique(y, return_counts=True)[1]
        largest = 2 * counts.min() / (counts.min() + counts.max())
        grid["nu"] = [rounded(share * largest) for share in NU_VALUES]
    else:
        grid["nu"] = list(NU_VALUES)
    family = FAMILIES.get(kernel) if computed else None
    if family and family.spread and family.shape != POWER:  # where gamma mostly rescales C
        if family.pairing != PRODUCT:
            rows = check_array(X, accept_sparse="csr")
            spread = (
                family.spread(rows, np.ones(rows.shape[0]) if weights is None else weights) or 1
            )
        grid["gamma"] = [rounded(gamma / spread) for gamma in GAMMA_VALUES]
    return grid


def weight_unit(weights: Floats | None) -> float:
    """Return the power of ten by which these weights multiply C, as a survey's large ones do."""
    return 1.0 if weights is None else 10.0 ** math.trunc(math.log10(weights[weights > 0].mean()))


def variances_of(X: Matrix, weights: Floats | None) -> Floats:
    """Return each column's variance, from a sample of the rows if they are many."""
    if sp.issparse(X):
        X = sp.csr_array(X, dtype=np.float64)
        return np.asarray(mean_variance_axis(X, axis=0, weights=weights)[1])
    rows = slice(None, None, 1 + np.size(X) // 2**22)
    sample = np.asarray(np.asarray(X)[rows], np.float64)
    shares = None if weights is None else weights[rows]
    deviations = sample - sample[0]  # exactly 0 in a constant column
    deviations -= np.average(deviations, axis=0, weights=shares)
    return np.asarray(np.average(deviations**2, axis=0, weights=shares))


def rounded(value: float) -> float:
    """Keep three significant digits."""
    return float(f"{value:.3g}")
