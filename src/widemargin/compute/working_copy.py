"""Turn the caller's matrix into the rows that solvers read. The caller's arrays never change.

Columns are shifted by their median. That keeps digits when data lies far from the origin,
and it turns a column's most common value into zero, so that standardised one-hot columns
and image backgrounds become sparse. The form is chosen by content, not by the input's type.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.rows import DenseRows, Rows, SparseRows

SAMPLE_ROWS = 63  # enough to find a column's bulk; any shift gives the same model
SPARSE_COST = 3.0  # a stored value costs about as much as this many dense ones
SPARSE_ROW_COST = 6.0  # and each sparse row as much as this many more


@dataclass(frozen=True)
class Layout:
    """How rows are stored: what is subtracted from them, and whether zeros are left out."""

    centre: Floats
    sparse: bool

    @classmethod
    def choose(cls, X: Matrix, *, shift: bool = True, thrifty: bool = False) -> "Layout":
        """Judge from a sample of X. When `thrifty`, shift only if that is worth a copy."""
        n_rows, n_features = X.shape
        sample = X[:: max(1, n_rows // SAMPLE_ROWS)]
        size = sample.shape[0]
        if sp.issparse(X):
            present, counts = np.unique(sample.indices, return_counts=True)
            filled = present[2 * counts >= size]  # any other column's median is zero
            stored, sample = sample.count_nonzero(), sample[:, filled].toarray()
        else:
            filled, stored = np.arange(n_features), np.count_nonzero(sample)
        centre = np.zeros(n_features)
        if not shift:
            return cls(centre, _sparse_pays(stored / size, n_features))
        ordered = np.sort(sample, axis=0)
        median = ordered[size // 2]
        gained = (sample == median).sum(axis=0) - (sample == 0).sum(axis=0)
        left = stored - gained[gained > 0].sum()
        sparse = _sparse_pays(left / size, n_features)
        sparser = sparse and left < (0.4 if sp.issparse(X) else 0.75) * stored
        if thrifty and not sparser and (np.abs(median) <= ordered[-1] - ordered[0]).all():
            return cls(centre, _sparse_pays(stored / size, n_features))
        centre[filled] = np.where(gained >= 0, median, 0) if sparse else median
        return cls(centre, sparse)

    def rows(self, X: Matrix, dtype: DTypeLike) -> Rows:
        """X − centre in `dtype`. It shares X's memory where nothing has to change."""
        if sp.issparse(X):
            if self.sparse:
                return self._sparse_from_sparse(X, dtype)
            X = X.toarray()
        if self.sparse:
            return self._sparse_from_dense(X, dtype)
        if self.centre.any():
            X = np.subtract(X, self.centre, out=np.empty(X.shape, dtype), casting="same_kind")
        return DenseRows(_plain(X, dtype), *X.shape)

    def _sparse_from_sparse(self, X: Matrix, dtype: DTypeLike) -> SparseRows:
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        if self.centre.any():
            X = X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(self.centre[None])
            X.sort_indices()
        columns = _plain(X.indices, np.int32).view(np.uint32)
        return SparseRows(_plain(X.data, dtype), columns, _plain(X.indptr, np.intp), *X.shape)

    def _sparse_from_dense(self, X: Floats, dtype: DTypeLike) -> SparseRows:
        # Only the pages that are written become real, so room for every value costs nothing.
        values, columns = np.empty(X.size + 1, dtype), np.empty(X.size + 1, np.uint32)
        starts = np.zeros(len(X) + 1, np.intp)
        step = max(1, 2**18 // X.shape[1])  # rows converted at once: bounds the temporary copy
        for first in range(0, len(X), step):
            piece = _plain(X[first : first + step], np.float64)
            _append_nonzeros(piece, self.centre, values, columns, starts[first:])
        return SparseRows(values[: starts[-1]], columns[: starts[-1]], starts, *X.shape)


def plain_rows(X: Matrix) -> Rows:
    """X in float64, in the form that it has."""
    if isinstance(X, np.ndarray):
        ready = X.dtype == np.float64 and X.flags.carray
        return DenseRows(X if ready else _plain(X, np.float64), *X.shape)
    return Layout(np.zeros(1), True).rows(X, np.float64)


def _sparse_pays(stored_per_row: float, n_features: int) -> bool:
    return bool(SPARSE_COST * stored_per_row + SPARSE_ROW_COST < n_features)


def _plain(array: NDArray[np.generic], dtype: DTypeLike) -> Floats:
    """C-ordered and writeable, copied only if need be: each other form would compile anew."""
    return np.require(array, dtype, ["C", "A", "W", "E"])


@compiled
def _append_nonzeros(
    X: Floats, centre: Floats, values: Floats, columns: NDArray[np.uint32], starts: Indices
) -> None:
    end = np.uint64(starts[0])
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            value = X[i, j] - centre[j]
            # Always write, and advance only past a non-zero: there is no branch to mispredict.
            values[end] = value
            columns[end] = j
            end += np.uint64(value != 0)
        starts[i + 1] = end
