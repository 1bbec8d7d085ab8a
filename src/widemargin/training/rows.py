"""Training rows, with all that has to be divided when they are."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from widemargin.compute.arrays import Floats
from widemargin.estimators.folds import Split, TimeSplit
from widemargin.selection.intervals import Dependence


@dataclass(frozen=True, repr=False)
class Rows:
    """Some examples, as fields or as features. Indexing selects rows."""

    X: Any
    y: NDArray[Any]
    weights: Floats | None
    split: Split

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.X[rows], self.y[rows], weights, self.split[rows])

    def encoded_by(self, encoder: Any) -> "Rows":
        """Fit the encoder to these rows alone, and return them as its features."""
        weighing = {} if self.weights is None else {"sample_weight": self.weights}
        return replace(self, X=encoder.fit_transform(self.X, self.y, **weighing))


def dependence_of(split: Split, *, cross_validated: bool = False) -> Dependence:
    """Say how rows of this split depend on each other, for the intervals of their figures."""
    blocks = isinstance(split, TimeSplit)
    return Dependence(split.independent_units(), blocks, cross_validated, refitted=True)
