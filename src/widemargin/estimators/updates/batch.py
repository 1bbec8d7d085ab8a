"""The rows of an update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.matrices import dense
from widemargin.models.base import check_array_field


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows with their weights, and with their targets or their places in `classes_`."""

    X: Matrix
    y: NDArray[Any]
    weights: Floats

    def __post_init__(self) -> None:
        check_array_field("y", self.y, "if", self.X.shape[0])
        check_array_field("weights", self.weights, "f", self.X.shape[0])

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Batch":
        return Batch(self.X[rows], self.y[rows], self.weights[rows])

    def scaled(self, factors: float | Floats) -> "Batch":
        """Return the same rows with their weights multiplied."""
        return replace(self, weights=self.weights * factors)


def joined(parts: Sequence[Batch]) -> Batch:
    """Concatenate batches."""
    X, y = stacked([part.X for part in parts]), np.concatenate([part.y for part in parts])
    return Batch(X, y, np.concatenate([part.weights for part in parts]))


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Concatenate rows, as a sparse matrix if the first are one."""
    if sp.issparse(parts[0]):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.concatenate([dense(part) for part in parts])
