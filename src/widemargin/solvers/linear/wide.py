"""Newton systems  (diag(D) + Σ c_i x_i x_iᵀ) Δ = v  with too many features to form.

Each x_i has a final 1 for the intercept. Few rows are solved through their Gram matrix,
by the Woodbury identity; many by conjugate gradients.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.rows import DenseRows, Rows, column_squares
from widemargin.compute.threads import Team
from widemargin.solvers.cholesky import damped_factor, solve_with
from widemargin.solvers.linear.evidence import scores_of, weighted_sum
from widemargin.solvers.linear.hessian import ROUNDING

LARGEST_FACTOR = 2500  # 50 MB, and 150 ms to compute
LARGEST_SPARSE_GRAM = 500  # sparse products are slow beside the steps of conjugate gradients
CG_RESIDUAL = 0.03


def solve_wide(
    rows: Rows, ids: Indices, curvatures: Floats, diagonal: Floats, vector: Floats, team: Team
) -> Floats:
    """Δ for these rows and their c. An infinite last entry of `diagonal` means no intercept."""
    if len(ids) == 0:
        return vector / diagonal
    if len(ids) <= (LARGEST_FACTOR if isinstance(rows, DenseRows) else LARGEST_SPARSE_GRAM):
        return _by_gram_matrix(_take(rows, ids), curvatures, diagonal, vector)
    return _by_conjugate_gradients(rows, ids, curvatures, diagonal, vector, team)


def _take(rows: Rows, ids: Indices) -> Matrix:
    if isinstance(rows, DenseRows):
        return rows.values[ids]
    arrays = rows.values, rows.columns.view(np.int32), rows.starts
    return sp.csr_array(arrays, shape=(rows.n_rows, rows.n_features))[ids]


def _by_gram_matrix(X: Matrix, curvatures: Floats, diagonal: Floats, vector: Floats) -> Floats:
    root = 1 / np.sqrt(diagonal[:-1])
    X = X * root
    gram = X @ X.T
    gram = gram.toarray(order="C") if sp.issparse(gram) else gram
    factor = np.empty_like(gram)
    damped_factor(gram, 1.0, 1 / curvatures, ROUNDING, factor)
    change, response = X @ (root * vector[:-1]), np.ones(len(gram))
    solve_with(factor, change)
    solve_with(factor, response)
    shift = (vector[-1] - change.sum()) / (response.sum() + diagonal[-1])
    return np.append(root * (root * vector[:-1] - (change + shift * response) @ X), shift)


def _by_conjugate_gradients(
    rows: Rows, ids: Indices, curvatures: Floats, diagonal: Floats, vector: Floats, team: Team
) -> Floats:
    intercept, size = diagonal[-1] < np.inf, len(vector)

    def multiply(step: Floats) -> Floats:
        team.checkpoint()
        change = curvatures * scores_of(rows, ids, step, team)
        pull = diagonal[:-1] * step[:-1] + weighted_sum(rows, ids, change, team)
        return np.append(pull, diagonal[-1] * step[-1] + change.sum() if intercept else 0.0)

    squares = column_squares(rows, ids, curvatures)
    # Scaling by the whole diagonal would break up the large cluster of eigenvalues at 1.
    scaling = sp.diags_array(1 / (1 + squares / np.quantile(squares[squares > 0], 0.9)))
    system = LinearOperator((size, size), multiply, dtype=np.float64)
    step: Floats = cg(system, vector, rtol=CG_RESIDUAL, maxiter=500, M=scaling)[0]
    return step
