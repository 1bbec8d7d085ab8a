"""Solve Newton systems  (I + κ Σ cost_i x_i x_iᵀ) Δ = −g  by Cholesky's method.

The sum is over the free rows. Each x_i has a final 1 for the intercept, whose own entry of I is 0.
For narrow data the sum follows the rows as they come and go. With far more features than rows,
the system is solved through the rows' Gram matrix, by the Woodbury identity.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, implements, inner
from widemargin.compute.lanes import at
from widemargin.compute.lapack import add_gram
from widemargin.compute.rows import DenseRows, Rows, SparseRows, as_matrix, mean_length, span
from widemargin.compute.threads import STEP_WORK, Team
from widemargin.solvers.cholesky import damped_factor, solve_with

LARGEST_FACTOR = 2500  # 50 MB, and 150 ms to compute
ROUNDING = 2e-15  # the share by which the diagonal is raised, so that the factor exists
_BUFFER_ROWS = 256  # dense rows are copied for BLAS in pieces that stay in cache
_STATUS = np.dtype((np.record, [("n_free", np.intp), ("n_updates", np.intp), ("factored", bool)]))


class Hessian(NamedTuple):
    """The sum over the free rows, and the factor of the whole system. Wide data has neither."""

    sum: Floats
    factor: Floats
    diagonal: Floats  # stands for I
    buffer: Floats
    status: Any  # `n_free` rows, `n_updates` since the sum was fresh, and whether it is `factored`
    row_work: float  # cycles to add one row

    @classmethod
    def create(cls, rows: Rows, size: int) -> "Hessian":
        """Return a Hessian with no rows in it; `size` is d + 1, or 0."""
        length, dense = mean_length(rows), isinstance(rows, DenseRows)
        total, factor = np.zeros((2, size, size))
        buffer = np.empty((_BUFFER_ROWS if dense else 0, size))
        work = length * (length / 12 + 3 if dense else length + 3)
        return cls(total, factor, np.ones(size), buffer, np.zeros(1, _STATUS)[0], work)


def add_rows_shared(rows: Rows, hessian: Hessian, ids: Indices, costs: Floats, team: Team) -> None:
    """Do as `add_rows` does, in pieces and on threads."""

    def add(ids: Indices, costs: Floats, some: slice) -> Floats:
        own = hessian if some.start == 0 else Hessian.create(rows, len(hessian.sum))
        add_rows(rows, own, ids[some], costs[some])
        return own.sum

    step = max(1, int(team.size * STEP_WORK / hessian.row_work))  # bounds the partial sums
    for first in range(0, len(ids), step):
        piece, count = slice(first, first + step), min(step, len(ids) - first)
        work = count * hessian.row_work - 8 * hessian.sum.size
        for extra in team.split(partial(add, ids[piece], costs[piece]), count, work)[1:]:
            np.add(hessian.sum, extra, out=hessian.sum)


@compiled
def add_rows(rows: Rows, hessian: Hessian, ids: Indices, costs: Floats) -> None:
    """Add Σ cost · x xᵀ to the sum, where a negative cost takes a row out."""
    _add_outer_products(rows, hessian, ids, costs)


@inner
def solve_narrow(hessian: Hessian, stiffness: float, vector: Floats) -> None:
    """Replace `vector` by H⁻¹ vector."""
    if not hessian.status.factored:
        damped_factor(hessian.sum, stiffness, hessian.diagonal, ROUNDING, hessian.factor)
        hessian.status.factored = True
    solve_with(hessian.factor, vector)


def solve_wide(
    rows: Rows, ids: Indices, curvatures: Floats, corner: float, vector: Floats
) -> Floats:
    """Return H⁻¹ vector for these free rows, whose κ · cost is `curvatures`.

    `corner` is the intercept's entry of I, and ∞ holds the intercept still.
    """
    if len(ids) == 0:
        return np.append(vector[:-1], vector[-1] / corner)
    X = as_matrix(rows)[ids].astype(np.float64, copy=False)
    gram = X @ X.T
    gram = gram.toarray(order="C") if sp.issparse(gram) else gram
    factor = np.empty_like(gram)
    damped_factor(gram, 1.0, 1 / curvatures, ROUNDING, factor)
    change, response = X @ vector[:-1], np.ones(len(gram))
    solve_with(factor, change)
    solve_with(factor, response)
    shift = (vector[-1] - change.sum()) / (response.sum() + corner)
    return np.append(vector[:-1] - (change + shift * response) @ X, shift)


def _add_outer_products(rows: Rows, hessian: Hessian, ids: Indices, costs: Floats) -> None:
    raise NotImplementedError("compiled code only")


@implements(_add_outer_products, DenseRows)
def _add_dense(rows: DenseRows, hessian: Hessian, ids: Indices, costs: Floats) -> None:
    for sign in (1.0, -1.0):
        filled = 0
        for k in range(len(ids)):
            if sign * costs[k] > 0:
                root, line = np.sqrt(sign * costs[k]), hessian.buffer[filled]
                for j in range(rows.n_features):
                    line[j] = root * at(rows.values, ids[k] * rows.n_features + j)
                line[rows.n_features] = root
                filled += 1
            if filled == len(hessian.buffer) or (filled > 0 and k == len(ids) - 1):
                add_gram(hessian.buffer[:filled], sign, hessian.sum)
                filled = 0


@implements(_add_outer_products, SparseRows)
def _add_sparse(rows: SparseRows, hessian: Hessian, ids: Indices, costs: Floats) -> None:
    last = rows.n_features
    for k in range(len(ids)):
        start, stop = span(rows, ids[k])
        for a in range(start, stop):
            line, factor = hessian.sum[at(rows.columns, a)], costs[k] * at(rows.values, a)
            for b in range(a, stop):
                line[at(rows.columns, b)] += factor * at(rows.values, b)
            line[last] += factor
        hessian.sum[last, last] += costs[k]
