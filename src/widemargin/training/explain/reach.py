"""Mark rows that no support vector is near, and whose answer is therefore the intercept's alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Matrix
from widemargin.kernels.expansion import kernel_values
from widemargin.kernels.functions import EXPONENTIAL
from widemargin.models.base import PIECE_VALUES
from widemargin.models.kernel import KernelModel
from widemargin.selection.pipelines import unwrap
from widemargin.training.explain.scores import reported

FAINT = 0.01  # a kernel value, and a part of a score, that count as nothing


@dataclass(frozen=True)
class Reach:
    """The test for a kernel that dies away with distance.

    Only rows whose answer is about the intercept's can be out of reach, so only those few have
    their kernel values computed again.
    """

    model: KernelModel
    far: Floats  # the reported value of a row infinitely far away
    tolerance: float

    @classmethod
    def of(cls, estimator: Any) -> Self | None:
        """Return the test for a pipeline's final step, or None if its kernel reaches everywhere."""
        steps, svm = unwrap(estimator)
        model = getattr(svm, "model_", None)
        if steps or not isinstance(model, KernelModel) or model.kernel.family.shape != EXPONENTIAL:
            return None
        intercepts = model.intercepts[None]
        far = reported(estimator, intercepts)
        near = reported(estimator, intercepts + FAINT * np.maximum(np.abs(intercepts), 1))
        return cls(model, far, float(np.abs(near - far).max()) + 1e-9)

    def beyond(self, X: Matrix, values: Floats) -> Flags:
        """Mark the rows out of reach, given their features and their reported values."""
        marks = np.abs(values - self.far) <= self.tolerance
        marks = marks.all(axis=1) if marks.ndim > 1 else marks
        if np.count_nonzero(marks):
            rows, vectors = np.flatnonzero(marks), self.model.support.vectors
            for some in np.array_split(rows, 1 + len(rows) * vectors.shape[0] // PIECE_VALUES):
                nearest = kernel_values(self.model.kernel, X[some], vectors).max(axis=1, initial=0)
                marks[some] = nearest < FAINT
        return np.asarray(marks)
