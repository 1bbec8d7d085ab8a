"""Rows whose columns have been read, but not yet encoded."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix


@dataclass(frozen=True)
class Fields:
    """Four blocks of columns, any of which may have none. Rows are chosen as from an array."""

    numbers: Matrix  # NaN where one is missing
    categories: NDArray[np.object_]
    texts: NDArray[np.object_]
    vectors: Floats  # that need no scaling: embeddings and pictures

    @classmethod
    def of(cls, X: Any) -> "Fields":
        """A matrix is numbers alone."""
        if isinstance(X, Fields):
            return X
        return cls(X, *(np.empty((X.shape[0], 0), kind) for kind in (object, object, np.float32)))

    def with_vectors(self, vectors: Floats) -> "Fields":
        """In the place of its own."""
        return replace(self, vectors=vectors)

    @property
    def shape(self) -> tuple[int]:
        """The number of rows."""
        return (len(self.texts),)

    def __getitem__(self, rows: Any) -> "Fields":
        return Fields(*(block[rows] for block in vars(self).values()))
