"""Support vectors and their dual coefficients, in LIBSVM's layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.models.base import Value, check_array_field
from widemargin.models.coding import problems_by_class, sides


@dataclass(frozen=True, eq=False)
class Support(Value):
    """The training rows x_i that a model rests on, and their β_i = y_i α_i.

    `coefficients` has a row for each problem, unless the problems are `paired`. Then the vectors
    are sorted by class, and each one's column lists its pairs with the other classes in order.
    """

    indices: NDArray[np.int32]  # (n_support,), among the training rows
    vectors: Any  # (n_support, n_features); (0, 0) if precomputed; any items under a callable
    coefficients: Floats  # (n_problems or n_classes − 1, n_support)
    counts: NDArray[np.int32]  # for each class, or one count where there are no classes
    training_shape: tuple[int, ...]
    paired: bool = False
    targets: Floats | None = None  # (n_support,), of a regressor, which needs them for an update

    def __post_init__(self) -> None:
        check_array_field("indices", self.indices, "i", None)
        check_array_field("counts", self.counts, "i", None)
        rows = len(self.counts) - 1 if self.paired else None
        check_array_field("coefficients", self.coefficients, "f", rows, len(self.indices))
        if self.targets is not None:
            check_array_field("targets", self.targets, "f", len(self.indices))
        if min(self.counts.tolist()) < 0 or sum(self.counts.tolist()) != len(self.indices):
            raise ValueError("The counts of support vectors do not add up to their number.")

    @property
    def n_problems(self) -> int:
        """The number of binary problems that share these vectors."""
        n = len(self.counts)
        return n * (n - 1) // 2 if self.paired else len(self.coefficients)

    def groups(self) -> tuple[Indices, Indices]:
        """Return each group's size, and the problem that each row of its coefficients is for."""
        if self.paired:
            count = len(self.counts)
            return self.counts.astype(np.intp), problems_by_class(sides(count, True), count)[0]
        return np.array([len(self.indices)]), np.arange(self.n_problems)[None]

    def by_problem(self) -> Floats:
        """Return β as [problem, support vector], with 0 where a vector is not in a problem."""
        sizes, problems = self.groups()
        beta = np.zeros((self.n_problems, len(self.indices)))
        beta[problems.repeat(sizes, axis=0).T, np.arange(len(self.indices))] = self.coefficients
        return beta
