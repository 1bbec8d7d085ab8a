"""The row interface: what compiled code may ask of a matrix, dense or sparse alike."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled, implements, inline
from widemargin.compute.lanes import at, prefetch


class DenseRows(NamedTuple):
    """The rows of a C-ordered matrix."""

    values: Floats
    n_rows: int
    n_features: int


class SparseRows(NamedTuple):
    """The rows of a CSR matrix, each with ascending, distinct columns."""

    values: Floats
    columns: NDArray[np.uint32]  # unsigned, which spares the test for negative indices
    starts: Indices
    n_rows: int
    n_features: int


Rows: TypeAlias = DenseRows | SparseRows


def mean_length(rows: Rows) -> float:
    """Return the number of stored values in the average row."""
    return rows.values.size / max(rows.n_rows, 1)


def as_matrix(rows: Rows) -> Matrix:
    """Return a view of the rows as a NumPy array or a SciPy CSR array."""
    if isinstance(rows, DenseRows):
        return rows.values
    arrays = rows.values, rows.columns.view(np.int32), rows.starts
    return sp.csr_array(arrays, shape=(rows.n_rows, rows.n_features))


def span(rows: Rows, i: int) -> tuple[int, int]:
    """Return where row i starts and stops among the flat values."""
    raise NotImplementedError("compiled code only")


def column(rows: Rows, start: int, k: int) -> Any:
    """Return the column of the k-th value of the row that begins at `start`."""
    raise NotImplementedError("compiled code only")


def fetch(rows: Rows, i: int) -> None:
    """Start to load row i, which a loop that jumps between rows will need soon."""
    raise NotImplementedError("compiled code only")


@implements(span, DenseRows, inlined=True)
def _dense_span(rows: DenseRows, i: int) -> tuple[int, int]:
    return i * rows.n_features, (i + 1) * rows.n_features


@implements(span, SparseRows, inlined=True)
def _sparse_span(rows: SparseRows, i: int) -> tuple[int, int]:
    return at(rows.starts, i), at(rows.starts, i + 1)


@implements(column, DenseRows, inlined=True)
def _dense_column(rows: DenseRows, start: int, k: int) -> Any:
    return k


@implements(column, SparseRows, inlined=True)
def _sparse_column(rows: SparseRows, start: int, k: int) -> Any:
    return at(rows.columns, start + k)


@implements(fetch, DenseRows, inlined=True)
def _dense_fetch(rows: DenseRows, i: int) -> None:
    prefetch(rows.values, i * rows.n_features)


@implements(fetch, SparseRows, inlined=True)
def _sparse_fetch(rows: SparseRows, i: int) -> None:
    start, stop = span(rows, i)
    for position in range(start, min(stop, start + 128), 16):
        prefetch(rows.columns, position)
        prefetch(rows.values, position)
        prefetch(rows.values, position + 8)


def dot(rows: Rows, i: int, w: Floats) -> float:
    """Return x_i · w."""
    raise NotImplementedError("compiled code only")


@implements(dot, DenseRows, inlined=True)
def _dense_dot(rows: DenseRows, i: int, w: Floats) -> float:
    start = i * rows.n_features
    result = 0.0
    for k in range(rows.n_features):
        result += at(rows.values, start + k) * at(w, k)
    return result


@implements(dot, SparseRows, inlined=True)
def _sparse_dot(rows: SparseRows, i: int, w: Floats) -> float:
    values, columns = rows.values, rows.columns
    k, stop = span(rows, i)
    s0 = s1 = s2 = s3 = 0.0  # four sums hide the latency of each other
    while k + 3 < stop:
        s0 += at(values, k) * at(w, at(columns, k))
        s1 += at(values, k + 1) * at(w, at(columns, k + 1))
        s2 += at(values, k + 2) * at(w, at(columns, k + 2))
        s3 += at(values, k + 3) * at(w, at(columns, k + 3))
        k += 4
    for last in range(k, k + 3):  # a fixed count keeps LLVM from vectorising so short a loop
        if last < stop:
            s0 += at(values, last) * at(w, at(columns, last))
    return (s0 + s1) + (s2 + s3)


@inline
def vector_dot(a: Floats, b: Floats) -> float:
    """Return a · b, for two vectors of one length."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@inline
def axpy(rows: Rows, i: int, factor: float, w: Floats) -> None:
    """Add factor · x_i to w."""
    start, stop = span(rows, i)
    for k in range(stop - start):
        w[column(rows, start, k)] += factor * at(rows.values, start + k)


@inline
def squared_distance(rows: Rows, i: int, others: Rows, j: int, limit: float) -> float:
    """Return ‖x_i − z_j‖² from differences, or any value above `limit` once it passes that."""
    (start, stop), (other_start, other_stop) = span(rows, i), span(others, j)
    a, b, result = start, other_start, 0.0
    while (a < stop or b < other_stop) and result <= limit:
        here = column(rows, start, a - start) if a < stop else rows.n_features
        there = column(others, other_start, b - other_start) if b < other_stop else rows.n_features
        x = at(rows.values, a) if here <= there else 0.0
        z = at(others.values, b) if there <= here else 0.0
        result += (x - z) * (x - z)
        a, b = a + (here <= there), b + (there <= here)
    return result


def squared_norms(rows: Rows) -> Floats:
    """Return ‖x_i‖² for every row, in float64."""
    norms = np.empty(rows.n_rows)
    _write_squared_norms(rows, norms)
    return norms


@compiled
def _write_squared_norms(rows: Rows, norms: Floats) -> None:
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        result = 0.0
        for k in range(stop - start):
            value = np.float64(at(rows.values, start + k))
            result += value * value
        norms[i] = result


@compiled
def project(rows: Rows, ids: Indices, w: Floats, b: float, out: Floats) -> None:
    """Write x · w + b into `out` for each of the rows `ids`."""
    for k in range(len(ids)):
        out[k] = dot(rows, ids[k], w) + b


@compiled
def combine(rows: Rows, ids: Indices, factors: Floats, w: Floats) -> None:
    """Add Σ factors[k] · x_ids[k] to w."""
    for k in range(len(ids)):
        if factors[k] != 0:
            axpy(rows, ids[k], factors[k], w)


def column_squares(rows: Rows, ids: Indices, factors: Floats) -> Floats:
    """Return Σ factors[k] · x_ids[k]² for each column."""
    squares = np.zeros(rows.n_features)
    _add_squares(rows, ids, factors, squares)
    return squares


@compiled
def _add_squares(rows: Rows, ids: Indices, factors: Floats, squares: Floats) -> None:
    for k in range(len(ids)):
        start, stop = span(rows, ids[k])
        for j in range(stop - start):
            value = at(rows.values, start + j)
            squares[column(rows, start, j)] += factors[k] * value * value
