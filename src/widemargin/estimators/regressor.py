"""What the regressors share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.chunked import lazy
from widemargin.solvers.problem import DualProblem, ScalingError
from widemargin.solvers.tasks import Tasks

# Rows, their targets and their weights in; a problem out.
Formulation: TypeAlias = Callable[[Indices, Floats, Floats], DualProblem]


class Regressor(RegressorMixin, SupportVectorMachine):
    """One problem, whose score is the prediction."""

    @lazy
    def predict(self, X: ArrayLike) -> Floats:
        """The estimated target of each row."""
        return self._scores(X)[:, 0]

    def _task(
        self, y: Any, weights: Floats, formulate: Formulation, *, intercept: bool = True
    ) -> tuple[Tasks, float]:
        """The problem, on targets less the level that is also returned: that keeps their digits."""
        ids = np.flatnonzero(weights > 0)
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")[ids]
        if np.abs(targets).max() > 1e100:
            raise ScalingError
        level = float(np.average(targets, weights=weights[ids])) if intercept else 0.0
        return Tasks.lone(formulate(ids, targets - level, weights[ids])), level
