"""Novelty detection."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.base import Fit, SupportVectorMachine, TrainingSet, warn, with_parameters
from widemargin.estimators.chunked import lazy
from widemargin.estimators.kernel_fit import KernelFitter, KernelParameters
from widemargin.solvers.batch import Settings
from widemargin.solvers.interface import ProblemQueue
from widemargin.solvers.problem import one_class
from widemargin.solvers.reuse import WarmStart


@with_parameters
class OneClassSVM(OutlierMixin, SupportVectorMachine, KernelParameters):
    """Finds a region that holds most of the training rows, solved to a proven optimum.

    Minimises ½‖w‖² − ν ρ Σ weight_i + Σ weight_i · max(0, ρ − w·φ(x_i)).

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the region, and at least this share is
        on support vectors.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ρ: `decision_function` is `score_samples` less this.

    The other parameters and attributes are those of `SVC` that do not concern classes.
    """

    nu: float = 0.5

    @property
    def offset_(self) -> Floats:
        """The threshold ρ on `score_samples`."""
        return -self.intercept_

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the region; `y` is ignored. A weight of k acts as k copies of the row."""
        warn(self.fit_from(WarmStart(), X, None, sample_weight))
        return self

    @lazy
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return scores that are positive inside the region and negative outside."""
        return self.problem_scores(X)[:, 0]

    @lazy
    def score_samples(self, X: ArrayLike) -> Floats:
        """Return scores that are higher for rows that are more like the training rows."""
        return self.decision_function(X) + self.offset_

    @lazy
    def predict(self, X: ArrayLike) -> Indices:
        """Return +1 inside the region, and −1 outside."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _solve(self, data: TrainingSet, settings: Settings) -> Fit:
        ids = np.flatnonzero(data.weights > 0)
        queue = ProblemQueue.lone(one_class(ids, data.weights[ids], float(self.nu)))
        return KernelFitter.of(self, "one_class", data).fit_single(data.X, queue, settings)
