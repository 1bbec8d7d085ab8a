"""Turn the caller's matrix into the rows that solvers read. The caller's arrays never change.

Columns are shifted by their median. That keeps digits when data lies far from the origin,
and it turns a column's most common value into zero, so that standardised one-hot columns
and image backgrounds become sparse. The form is chosen by content, not by the input's type.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.rows import DenseRows, Rows, SparseRows, span

SAMPLE_ROWS = 63  # enough to find a column's bulk; any shift gives the same model
SAMPLE_VALUES, FEWEST_ROWS = 2**16, 5  # fewer rows of wide data, where sorting them would show
LARGE_VALUES = 2**22  # a smaller matrix is widened, which spares compiling for float32
PIECE_VALUES = 2**18  # converted at once: bounds the temporary copies
SPARSE_COST = 3.0  # a stored value costs about as much as this many dense ones
SPARSE_ROW_COST = 6.0  # and each sparse row as much as this many more


@dataclass(frozen=True)
class Layout:
    """How rows are stored: what is subtracted from them, and whether zeros are left out."""

    centre: Floats
    sparse: bool

    @classmethod
    def choose(cls, X: Matrix, *, shift: bool = True, thrifty: bool = False) -> "Layout":
        """Choose from a sample of X. When `thrifty`, shift only if that is worth a copy."""
        n_rows, n_features = X.shape
        wanted = max(SAMPLE_VALUES * n_rows // max(X.size, 1), FEWEST_ROWS, n_rows // 64)
        wanted = min(wanted, SAMPLE_ROWS)
        sample = X[:: max(1, n_rows // wanted)]
        size = sample.shape[0]
        if sp.issparse(X):
            present, counts = np.unique(sample.indices, return_counts=True)
            filled = present[2 * counts >= size]  # any other column's median is zero
            stored, sample = sample.count_nonzero(), sample[:, filled].toarray()
        else:
            filled, stored = slice(None), np.count_nonzero(sample)
        centre = np.zeros(n_features)
        if not shift:
            return cls(centre, _sparse_pays(stored / size, n_features))
        ordered = np.sort(sample, axis=0)
        median = ordered[size // 2]
        gained = (sample == median).sum(axis=0) - (sample == 0).sum(axis=0)
        left = stored - gained[gained > 0].sum()
        sparse = _sparse_pays(left / size, n_features)
        sparser = sparse and left < (0.4 if sp.issparse(X) else 0.75) * stored
        doubt = (SAMPLE_ROWS / wanted) ** 2  # a few rows may miss most of a column's spread
        if thrifty and not sparser and (np.abs(median) <= doubt * (ordered[-1] - ordered[0])).all():
            return cls(centre, _sparse_pays(stored / size, n_features))
        centre[filled] = np.where(gained >= 0, median, 0) if sparse else median
        return cls(centre, sparse)

    @cached_property
    def shifted(self) -> bool:
        """Whether the centre is not the origin."""
        return bool(self.centre.any())

    @cached_property
    def squared_shift(self) -> float:
        """The squared length of the centre."""
        return float(np.einsum("j,j", self.centre, self.centre))

    @cached_property
    def _shifted_columns(self) -> Indices:
        return np.flatnonzero(self.centre)

    def rows(self, X: Matrix, dtype: DTypeLike) -> Rows:
        """Return X − centre in `dtype`. It shares X's memory where nothing has to change."""
        if not isinstance(X, np.ndarray):
            if self.sparse:
                return self._sparse_from_sparse(X, dtype)
            X = X.toarray()
        if self.sparse:
            return self._sparse_from_dense(X, dtype)
        if self.shifted:
            return DenseRows(np.subtract(X, self.centre, np.empty(X.shape, dtype)), *X.shape)
        return DenseRows(_plain(X, dtype), *X.shape)

    def exact_rows(self, X: Matrix) -> Rows:
        """Return X − centre in float64 or, if X is large and no digit is lost, in its float32."""
        narrow = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.size >= LARGE_VALUES
        if self.sparse or not narrow:
            return self.rows(X, np.float64)
        for piece in _pieces(X) if self.shifted else ():
            differences = X[piece] - self.centre
            with np.errstate(over="ignore"):
                if (differences.astype(np.float32) != differences).any():
                    return self.rows(X, np.float64)
        return self.rows(X, np.float32)

    def _sparse_from_sparse(self, X: Matrix, dtype: DTypeLike) -> SparseRows:
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        columns, starts = _plain(X.indices, np.int32).view(np.uint32), _plain(X.indptr, np.intp)
        if not self.shifted:
            return SparseRows(_plain(X.data, dtype), columns, starts, *X.shape)
        given = SparseRows(_plain(X.data, np.float64), columns, starts, *X.shape)
        out = sparse_buffer(X.nnz + X.shape[0] * len(self._shifted_columns), X.shape, dtype)
        _append_differences(given, self.centre, self._shifted_columns, out)
        return trimmed(out)

    def _sparse_from_dense(self, X: Floats, dtype: DTypeLike) -> SparseRows:
        out = sparse_buffer(X.size, X.shape, dtype)
        for piece in _pieces(X):
            values, starts = _plain(X[piece], np.float64), out.starts[piece.start :]
            _append_nonzeros(values, self.centre, out.values, out.columns, starts)
        return trimmed(out)


_UNSHIFTED = Layout(np.zeros(0), sparse=True)


def plain_rows(X: Matrix) -> Rows:
    """Return X in float64, dense or sparse as it is."""
    if isinstance(X, np.ndarray):
        return DenseRows(_plain(X, np.float64), *X.shape)
    return _UNSHIFTED.rows(X, np.float64)


def sparse_buffer(size: int, shape: tuple[int, ...], dtype: DTypeLike) -> SparseRows:
    """Return empty rows for up to `size` values. Pages that are never written cost nothing."""
    starts = np.zeros(shape[0] + 1, np.intp)
    return SparseRows(np.empty(size + 1, dtype), np.empty(size + 1, np.uint32), starts, *shape)


def trimmed(rows: SparseRows) -> SparseRows:
    """Return the rows of a buffer without the space that was not filled."""
    end = rows.starts[-1]
    return SparseRows(rows.values[:end], rows.columns[:end], *rows[2:])


def _pieces(X: Floats) -> list[slice]:
    step = max(1, PIECE_VALUES // X.shape[1])
    return [slice(first, first + step) for first in range(0, len(X), step)]


def _sparse_pays(stored_per_row: float, n_features: int) -> bool:
    return bool(SPARSE_COST * stored_per_row + SPARSE_ROW_COST < n_features)


def _plain(array: NDArray[np.generic], dtype: DTypeLike) -> Floats:
    """Return the array C-ordered and writeable, because each other form would compile anew."""
    ready = type(array) is np.ndarray and array.dtype == dtype and array.flags.carray
    return array if ready else np.array(array, dtype, order="C")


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


@compiled
def _append_differences(
    rows: SparseRows, centre: Floats, shifted: Indices, out: SparseRows
) -> None:
    """Merge each row's columns with those that are `shifted`."""
    end, past = np.uint64(0), rows.n_features
    for i in range(rows.n_rows):
        (k, stop), m = span(rows, i), 0
        while k < stop or m < len(shifted):
            own = np.int64(rows.columns[k]) if k < stop else past
            other = shifted[m] if m < len(shifted) else past
            j = min(own, other)
            value = (rows.values[k] if own == j else 0.0) - centre[j]
            out.values[end], out.columns[end] = value, j
            end += np.uint64(value != 0)
            k, m = k + (own == j), m + (other == j)
        out.starts[i + 1] = end
