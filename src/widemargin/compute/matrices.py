"""Small operations that dense arrays and sparse matrices need alike."""

from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Matrix


def dense(matrix: Matrix) -> Floats:
    """Return values that may be stored sparse as an array."""
    array: Floats = matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
    return array


def count_rows(X: Any) -> int:
    """Count the rows of a matrix or, for a callable kernel, the items of any sequence."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def all_finite(values: Floats) -> bool:
    """Say whether no value is NaN or infinite; on a few values this beats a reduction."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)
