"""Newton systems  (I + Σ c_i x_i x_iᵀ) Δ = v  with far more features than rows.

They are solved through the rows' Gram matrix, by the Woodbury identity. Each x_i has a
final 1 for the intercept.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.rows import Rows, as_matrix
from widemargin.solvers.cholesky import damped_factor, solve_with
from widemargin.solvers.linear.hessian import ROUNDING

LARGEST_FACTOR = 2500  # 50 MB, and 150 ms to compute


def solve_wide(
    rows: Rows, ids: Indices, curvatures: Floats, corner: float, vector: Floats
) -> Floats:
    """Δ for these rows and their c. `corner` is the intercept's entry of I; ∞ holds it still."""
    if len(ids) == 0:
        return np.append(vector[:-1], vector[-1] / corner)
    X = as_matrix(rows)[ids]
    gram = X @ X.T
    gram = gram.toarray(order="C") if sp.issparse(gram) else gram
    factor = np.empty_like(gram)
    damped_factor(gram, 1.0, 1 / curvatures, ROUNDING, factor)
    change, response = X @ vector[:-1], np.ones(len(gram))
    solve_with(factor, change)
    solve_with(factor, response)
    shift = (vector[-1] - change.sum()) / (response.sum() + corner)
    return np.append(vector[:-1] - (change + shift * response) @ X, shift)
