"""What linear and kernel models share: scoring rows in pieces, and checking their own shapes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.matrices import all_finite, count_rows

Reduction: TypeAlias = Callable[[Floats], NDArray[Any]]

PIECE_VALUES = 2**22  # rows are scored in pieces of about this many values, to bound memory


class Value:
    """A frozen dataclass that is copied and pickled without what it has cached."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def check_array_field(name: str, values: Any, kinds: str, *shape: int | None) -> None:
    """Refuse an array of another kind or shape, since compiled loops check no bounds.

    `kinds` lists NumPy's letters for the allowed types, and None allows any length.
    """
    found = getattr(values, "shape", ())
    fits = len(found) == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, found, strict=True)
    )
    if not fits or values.dtype.kind not in kinds:
        raise ValueError(
            f"{name} must be an array of shape {shape} and kind {kinds!r}, but it has shape "
            f"{found} and type {getattr(values, 'dtype', type(values).__name__)}."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Value):
    """Scores f(x) for one or more binary problems, or for one regression or novelty problem."""

    intercepts: Floats  # (n_problems,)

    def scores(self, X: Matrix, n_jobs: int | None = None, then: Reduction | None = None) -> Floats:
        """Return f(x) as [row, problem], for rows of finite numbers.

        `then` reduces each piece of rows before the pieces are joined, so that the scores of
        thousands of pairs need never be held for all rows at once.
        """
        n, step = count_rows(X), self._piece_rows(X)
        results = []
        for first in range(0, n, step):
            with np.errstate(all="ignore"):
                scores = self._sums(X[first : first + step] if step < n else X, n_jobs)
                scores += self.intercepts
            if not all_finite(scores):
                raise ValueError(
                    "Some scores overflow: X has values far beyond those that the model was "
                    "trained on. Apply the same feature scaling as in training."
                )
            results.append(scores if then is None else then(scores))
        return np.concatenate(results) if step < n else results[0]

    def _sums(self, X: Matrix, n_jobs: int | None) -> Floats:
        """Return the scores without their intercepts."""
        raise NotImplementedError

    def _piece_rows(self, X: Matrix) -> int:
        return max(1, int(PIECE_VALUES / (X.size / X.shape[0] + len(self.intercepts))))


def floating(X: Matrix) -> Matrix:
    """Widen a piece of rows that are narrow numbers."""
    return X if X.dtype.char in "fd" else X.astype(np.float64)
