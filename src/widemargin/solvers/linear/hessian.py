"""Newton systems  (I + κ Σ cost_i x_i x_iᵀ) Δ = −g,  summed over the rows that are free.

Each x_i has a final 1 for the intercept, whose own entry of I is 0. Narrow data keeps the
sum itself; wide data works from the free rows.
"""

from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrs
from scipy.sparse.linalg import LinearOperator, cg

from widemargin.compute.arrays import Flags, Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import DenseRows, Rows, SparseRows, column, mean_length, span
from widemargin.compute.threads import Team
from widemargin.solvers.cholesky import upper_factor
from widemargin.solvers.linear.evidence import scores_of, weighted_sum

LARGEST_FACTOR = 2500  # 50 MB, and 150 ms to compute
_DAMPING = 2e-15
_CHUNK_VALUES = 2**15  # dense rows are copied for BLAS in pieces that stay in cache


class Hessian(Protocol):
    """Solves Newton systems as the set of free rows changes."""

    def toggle(self, ids: Indices, costs: Floats) -> bool:
        """Add rows with a positive cost and remove the others. False asks for a `reset`."""

    def reset(self, ids: Indices, costs: Floats) -> None:
        """Start again from these free rows."""

    def solve(self, stiffness: float, gradient: Floats, ids: Indices, costs: Floats, free: Flags) -> Floats:
        """The Newton direction, with κ = `stiffness`."""


def choose_hessian(rows: Rows, n: int, intercept: bool, team: Team) -> Hessian:
    """By the shape of a problem with n variables."""
    narrow = rows.n_features <= min(LARGEST_FACTOR, max(2 * n, 64))
    return (FeatureHessian if narrow else RowHessian)(rows, intercept, team)


class FeatureHessian:
    """The (d + 1)² sum, updated for the rows that come and go, and solved by Cholesky."""

    def __init__(self, rows: Rows, intercept: bool, team: Team) -> None:
        self._rows, self._intercept, self._team = rows, intercept, team
        self._sum = np.zeros((rows.n_features + 1,) * 2)
        self._count = self._changes = 0
        self._factor: tuple[float, Floats] | None = None

    def toggle(self, ids: Indices, costs: Floats) -> bool:
        """See `Hessian`."""
        entering = costs > 0
        added = np.count_nonzero(entering)
        self._count += 2 * added - len(ids)
        self._changes += len(ids)
        # Subtraction leaves rounding behind, so start afresh whenever that costs little more.
        if len(ids) > self._count or self._changes > 8 * self._count:
            return False
        if isinstance(self._rows, SparseRows):
            self._add(ids, costs)
        else:
            self._add(ids[entering], costs[entering])
            self._add(ids[~entering], costs[~entering])
        return True

    def reset(self, ids: Indices, costs: Floats) -> None:
        """See `Hessian`."""
        self._sum[:] = 0
        self._count, self._changes, self._factor = len(ids), 0, None
        self._add(ids, costs)

    def solve(self, stiffness: float, gradient: Floats, ids: Indices, costs: Floats, free: Flags) -> Floats:
        """See `Hessian`."""
        if self._count == 0:
            return _without_curvature(gradient, self._intercept)
        if self._factor is None or self._factor[0] != stiffness:
            matrix = stiffness * self._sum
            matrix.reshape(-1)[: -1 : len(matrix) + 1] += 1
            if not self._intercept:
                matrix[:-1, -1] = 0
            self._factor = stiffness, upper_factor(matrix, _DAMPING)
        return _solve_factored(self._factor[1], -gradient)

    def _add(self, ids: Indices, costs: Floats) -> None:
        if len(ids) == 0:
            return
        self._factor = None
        rows, length = self._rows, mean_length(self._rows)

        def part(some: slice) -> Floats | None:
            into = self._sum if some.start == 0 else np.zeros_like(self._sum)
            if isinstance(rows, SparseRows):
                _add_outer_products(rows, ids[some], costs[some], into)
            else:
                _add_dense_products(rows, ids[some], costs[some], into)
            return into

        work = len(ids) * length * (length if isinstance(rows, SparseRows) else length / 12 + 3)
        for extra in self._team.split(part, len(ids), work)[1:]:
            self._sum += extra


class RowHessian:
    """By the Woodbury identity on the free rows' Gram matrix or, if they are many, by CG."""

    def __init__(self, rows: Rows, intercept: bool, team: Team) -> None:
        self._rows, self._intercept, self._team = rows, intercept, team
        self._matrix = _as_matrix(rows)

    def toggle(self, ids: Indices, costs: Floats) -> bool:
        """See `Hessian`."""
        return True

    def reset(self, ids: Indices, costs: Floats) -> None:
        """See `Hessian`."""

    def solve(self, stiffness: float, gradient: Floats, ids: Indices, costs: Floats, free: Flags) -> Floats:
        """See `Hessian`."""
        ids, curvatures = ids[free], stiffness * costs[free]
        if len(ids) == 0:
            return _without_curvature(gradient, self._intercept)
        # Forming the Gram matrix of sparse rows costs as much as one CG step for every few rows.
        if len(ids) <= (LARGEST_FACTOR if isinstance(self._rows, DenseRows) else 500):
            return self._by_gram_matrix(gradient, ids, curvatures)
        return self._by_conjugate_gradients(gradient, ids, curvatures)

    def _by_gram_matrix(self, gradient: Floats, ids: Indices, curvatures: Floats) -> Floats:
        X = self._matrix[ids]
        gram = X @ X.T
        gram = gram.toarray(order="C") if sp.issparse(gram) else gram
        gram.reshape(-1)[:: len(ids) + 1] += 1 / curvatures
        factor = upper_factor(gram, _DAMPING)
        change, shift = _solve_factored(factor, -(X @ gradient[:-1])), 0.0
        if self._intercept:
            response = _solve_factored(factor, np.ones(len(ids)))
            shift = -(gradient[-1] + change.sum()) / response.sum()
            change += shift * response
        return np.append(-gradient[:-1] - change @ X, shift)

    def _by_conjugate_gradients(self, gradient: Floats, ids: Indices, curvatures: Floats) -> Floats:
        rows, team, size = self._rows, self._team, len(gradient)

        def multiply(vector: Floats) -> Floats:
            team.checkpoint()
            change = curvatures * scores_of(rows, ids, vector, team)
            pull = weighted_sum(rows, ids, change, team)
            return np.append(vector[:-1] + pull, change.sum() * self._intercept)

        diagonal = np.zeros(size)
        _add_squares(rows, ids, curvatures, diagonal)
        # Scaling by the whole diagonal would break up the large cluster of eigenvalues at 1.
        diagonal = 1 + diagonal / np.quantile(diagonal[diagonal > 0], 0.9)
        system = LinearOperator((size, size), multiply, dtype=np.float64)
        direction: Floats
        direction, _ = cg(system, -gradient, rtol=0.03, maxiter=500, M=sp.diags_array(1 / diagonal))
        return direction


def _without_curvature(gradient: Floats, intercept: bool) -> Floats:
    """With no free row nothing holds the intercept, so it may move by a whole margin."""
    return np.append(-gradient[:-1], -np.sign(gradient[-1]) * intercept)


def _solve_factored(upper: Floats, right_side: Floats) -> Floats:
    solution: Floats = dpotrs(upper.T, right_side, lower=True, overwrite_b=True)[0]
    return solution


def _as_matrix(rows: Rows) -> Matrix:
    if isinstance(rows, DenseRows):
        return rows.values
    arrays = rows.values, rows.columns.view(np.int32), rows.starts
    return sp.csr_array(arrays, shape=(rows.n_rows, rows.n_features))


def _add_dense_products(rows: DenseRows, ids: Indices, costs: Floats, into: Floats) -> None:
    """into += Σ cost · x xᵀ, for costs of one sign."""
    step = max(_CHUNK_VALUES // len(into), 512)
    room = np.empty((min(step, len(ids)), len(into)))
    for first in range(0, len(ids), step):
        some = ids[first : first + step]
        scaled = room[: len(some)]
        _copy_scaled(rows, some, costs[first : first + step], scaled)
        (np.add if costs[0] > 0 else np.subtract)(into, scaled.T @ scaled, out=into)


@compiled
def _copy_scaled(rows: DenseRows, ids: Indices, costs: Floats, out: Floats) -> None:
    for k in range(len(ids)):
        root = np.sqrt(abs(costs[k]))
        for j in range(rows.n_features):
            out[k, j] = root * at(rows.values, ids[k] * rows.n_features + j)
        out[k, rows.n_features] = root


@compiled
def _add_outer_products(rows: SparseRows, ids: Indices, costs: Floats, into: Floats) -> None:
    """The upper triangle of `into` += Σ cost · x xᵀ."""
    last = rows.n_features
    for k in range(len(ids)):
        start, stop = span(rows, ids[k])
        for a in range(start, stop):
            line, factor = into[at(rows.columns, a)], costs[k] * at(rows.values, a)
            for b in range(a, stop):
                line[at(rows.columns, b)] += factor * at(rows.values, b)
            line[last] += factor
        into[last, last] += costs[k]


@compiled
def _add_squares(rows: Rows, ids: Indices, costs: Floats, diagonal: Floats) -> None:
    for k in range(len(ids)):
        start, stop = span(rows, ids[k])
        for j in range(stop - start):
            diagonal[column(rows, start, j)] += costs[k] * at(rows.values, start + j) ** 2
        diagonal[rows.n_features] += costs[k]
