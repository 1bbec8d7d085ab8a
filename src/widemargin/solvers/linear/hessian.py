"""Newton systems  (I + κ Σ cost_i x_i x_iᵀ) Δ = −g  for narrow data, by Cholesky.

The sum is over the free rows, and follows them as they come and go. Each x_i has a final 1
for the intercept, whose own entry of I is 0.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, implements
from widemargin.compute.lanes import at
from widemargin.compute.lapack import add_gram
from widemargin.compute.rows import DenseRows, Rows, SparseRows, mean_length, span
from widemargin.compute.threads import STEP_WORK, Team
from widemargin.solvers.cholesky import damped_factor, solve_with

ROUNDING = 2e-15
_BUFFER_ROWS = 256  # dense rows are copied for BLAS in pieces that stay in cache

# Places in `Hessian.counts`.
FREE, CHANGES, FACTORED = range(3)


class Hessian(NamedTuple):
    """The sum and its factor. For wide data they are empty."""

    sum: Floats
    factor: Floats
    diagonal: Floats
    buffer: Floats
    counts: Indices
    row_work: float  # cycles to add one row

    @classmethod
    def create(cls, rows: Rows, size: int) -> "Hessian":
        """With no rows in it; `size` is d + 1, or 0."""
        length, dense = mean_length(rows), isinstance(rows, DenseRows)
        total, factor = np.zeros((2, size, size))
        buffer = np.empty((_BUFFER_ROWS * dense, size))
        work = length * (length / 12 + 3 if dense else length + 3)
        return cls(total, factor, np.ones(size), buffer, np.zeros(3, np.intp), work)


def add_rows_shared(rows: Rows, hessian: Hessian, ids: Indices, costs: Floats, team: Team) -> None:
    """`add_rows` in pieces, on threads."""

    def add(some: slice) -> Floats:
        own = hessian if some.start == 0 else Hessian.create(rows, len(hessian.sum))
        add_rows(rows, own, ids[some], costs[some])
        return own.sum

    step = max(1, int(team.size * STEP_WORK / hessian.row_work))  # bounds the partial sums
    all_ids, all_costs = ids, costs
    for first in range(0, len(all_ids), step):
        ids, costs = all_ids[first : first + step], all_costs[first : first + step]
        for extra in team.split(add, len(ids), len(ids) * hessian.row_work - 8 * hessian.sum.size)[
            1:
        ]:
            np.add(hessian.sum, extra, out=hessian.sum)


@compiled
def add_rows(rows: Rows, hessian: Hessian, ids: Indices, costs: Floats) -> None:
    """sum += Σ cost · x xᵀ, where a negative cost takes a row out."""
    _add_outer_products(rows, hessian, ids, costs)


@compiled
def solve_narrow(hessian: Hessian, stiffness: float, intercept: bool, vector: Floats) -> None:
    """Replace `vector` by H⁻¹ vector, where `hessian.diagonal` stands for I."""
    if not hessian.counts[FACTORED]:
        if not intercept:
            hessian.diagonal[-1] = 1
        damped_factor(hessian.sum, stiffness, hessian.diagonal, ROUNDING, hessian.factor)
        hessian.counts[FACTORED] = 1
    solve_with(hessian.factor, vector)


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
