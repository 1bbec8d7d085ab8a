"""Rows whose values lie on a grid of 256 levels, as pixels do, in the form of bytes.

One instruction of AVX-512 VNNI sums four products of bytes in each lane, exactly. So four bytes
take the place of one float32, and pass through the same loops under the pairing BYTES.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.rows import DenseRows
from widemargin.compute.target import has_vnni

FEWEST_COLUMNS, FEWEST_VALUES = 64, 2**18  # with fewer, sums take little of a fit's time
SAMPLE_ROWS = 64
ON_GRID = 2.0**-23  # a value within this share of a level is on it, as it would be in float32


class ByteRows(NamedTuple):
    """Each value as its level k, which stands for low + unit · k."""

    rows: DenseRows  # a row's last float is 128 Σ k, which the pairing leaves out of its sums
    unit: float
    squared_norms: Floats  # Σ k²


def bytes_may_pay(X: Matrix) -> bool:
    """Say whether this processor would gain from bytes, on rows of this form and size."""
    large = X.shape[1] >= FEWEST_COLUMNS and X.size >= FEWEST_VALUES
    return bool(large and isinstance(X, np.ndarray) and has_vnni() and len(np.unique(X[0])) <= 256)


def as_bytes(X: Floats) -> ByteRows | None:
    """Return X as bytes, if it is on such a grid."""
    n_rows, width = X.shape
    levels = np.unique(X[:: 1 + n_rows // SAMPLE_ROWS]).astype(np.float64)
    low, span = levels[0], levels[-1] - levels[0]
    if not (2 < len(levels) <= 256 and span < 255.5 * np.diff(levels).min()):
        return None  # two levels are mostly sparse, and quicker as such
    unit = span / round(span / np.diff(levels).min())
    values = np.zeros((n_rows, (width + 3) // 4 + 1), np.float32)
    norms, step = np.empty(n_rows), 1 + FEWEST_VALUES // width
    for first in range(0, n_rows, step):
        some = slice(first, first + step)
        piece, out = np.require(X[some], np.float64, ["C", "A", "W", "E"]), values[some]
        if not _write_levels(piece, low, unit, out.view(np.uint8), out, norms[some]):
            return None
    if (values[:, -1] > np.maximum(2 * norms, 2**24)).any():  # it would cancel digits
        return None
    return ByteRows(DenseRows(values, *values.shape), float(unit), norms)


@compiled
def _write_levels(
    X: Floats, low: float, unit: float, levels: NDArray[np.uint8], values: Floats, norms: Floats
) -> bool:
    """Fill `levels`, which is a view of `values`. Say whether all of X is on the grid."""
    inverse, misses = 1 / unit, 0
    for i in range(X.shape[0]):
        mass = squares = 0.0
        for j in range(X.shape[1]):
            exact = (X[i, j] - low) * inverse
            level = min(max(np.rint(exact), 0.0), 255.0)
            misses += not abs(exact - level) <= ON_GRID * level
            levels[i, j] = np.uint8(np.int32(level))
            mass, squares = mass + level, squares + level * level
        values[i, -1], norms[i] = 128 * mass, squares
    return misses == 0
