"""Rows whose cells have been parsed, but not yet encoded as features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix


@dataclass(frozen=True)
class Fields:
    """Parsed rows in four blocks, any of which may have no columns. Indexing selects rows."""

    numbers: Matrix  # NaN where one is missing
    categories: NDArray[np.object_]  # each cell's level, which is "" where it is missing
    texts: NDArray[np.object_]
    vectors: Floats  # features that need no scaling: embeddings and pictures

    @classmethod
    def of(cls, X: Any) -> "Fields":
        """Take a matrix as numbers alone, and leave `Fields` as they are."""
        if isinstance(X, Fields):
            return X
        no_words = np.empty((X.shape[0], 0), object)
        return cls(X, no_words, no_words, np.empty((X.shape[0], 0), np.float32))

    @classmethod
    def of_vectors(cls, vectors: Floats) -> "Fields":
        """Make rows that consist of ready features alone."""
        return replace(cls.of(np.empty((len(vectors), 0))), vectors=vectors)

    @classmethod
    def joined(cls, parts: Sequence["Fields"]) -> "Fields":
        """Put the rows of several parts together."""
        blocks = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(
            *(
                sp.vstack(each, "csr") if sp.issparse(each[0]) else np.vstack(each)
                for each in blocks
            )
        )

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, in the form that scikit-learn's indexing looks for."""
        return (len(self.texts),)

    def __getitem__(self, rows: Any) -> "Fields":
        return Fields(*(block[rows] for block in vars(self).values()))
