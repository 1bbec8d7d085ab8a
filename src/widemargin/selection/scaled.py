"""Regression on a standardised target, with conformal prediction intervals."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats
from widemargin.estimators.base import fitted, with_parameters
from widemargin.estimators.weights import check_weights
from widemargin.selection.intervals import conformal_quantile
from widemargin.selection.wrapper import Wrapper

KEPT_ERRORS = 2000  # quantiles, which resolve a coverage to a twentieth of a point


@dataclass(frozen=True)
class TargetScale:
    """Maps a target, or its logarithm, to zero mean and unit variance.

    Beyond the largest training target the logarithm goes on along its tangent, so that an
    outlying row's prediction grows in step with its score and not exponentially.
    """

    log: bool
    offset: float
    scale: float
    largest: float

    @classmethod
    def of(cls, y: Floats, weights: Floats | None, log: bool) -> "TargetScale":
        """Fit the scale to these targets."""
        values = np.log(y) if log else y
        offset = float(np.average(values, weights=weights))
        scale = math.sqrt(np.average((values - offset) ** 2, weights=weights)) or 1.0
        return cls(log, offset, scale, float((y if weights is None else y[weights > 0]).max()))

    def forward(self, y: Floats) -> Floats:
        """Return the values that the estimator is fitted to."""
        if self.log:
            y = np.log(np.minimum(y, self.largest)) + np.maximum(y / self.largest - 1, 0)
        return (y - self.offset) / self.scale

    def back(self, values: Floats) -> Floats:
        """Return the estimator's values in the target's own units."""
        values = self.offset + self.scale * values
        if not self.log:
            return values
        excess = values - math.log(self.largest)
        return np.asarray(self.largest * (np.exp(np.minimum(excess, 0)) + np.maximum(excess, 0)))


@with_parameters
class ScaledRegressor(RegressorMixin, Wrapper):
    """Fits a regressor to the standardised target, so that C and epsilon suit any units.

    Parameters
    ----------
    estimator : regressor
    log : bool, default=False
        Take the logarithm of the target first. Intervals then grow with the prediction.
    """

    estimator: Any = field(kw_only=False)
    log: bool = False

    estimator_: Any = fitted()
    scale_: TargetScale = fitted()
    errors_: Floats = fitted()  # even quantiles of the out-of-fold errors, on the estimator's scale

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the estimator. It gives no intervals until `learn_errors` is called."""
        y = np.asarray(y, np.float64)
        scale = TargetScale.of(y, check_weights(sample_weight, len(y)), self.log)
        self.estimator_ = clone(self.estimator).fit(X, scale.forward(y), sample_weight)
        self.scale_, self.errors_ = scale, np.empty(0)
        return self

    def learn_errors(self, predictions: Floats, y: Floats, weights: Floats | None) -> None:
        """Keep the errors that copies of this model made on rows which they had not seen."""
        if self.log:  # a fold's model may be of the target itself
            predictions = np.where(predictions > 0, predictions, y.min())
        errors = np.abs(self.scale_.forward(predictions) - self.scale_.forward(y))
        weights = check_weights(weights, len(y))
        count = min(max(len(y), round(weights.sum())), KEPT_ERRORS)
        levels = (np.arange(count) + 0.5) / count
        self.errors_ = np.quantile(errors, levels, weights=weights, method="inverted_cdf")

    def scaled(self, y: Floats) -> Floats:
        """Return further targets on the scale that the estimator inside was fitted on."""
        if self.log and y.min() <= 0:
            raise ValueError(f"The model is of the target's logarithm, which {y.min():g} lacks.")
        return self.scale_.forward(y)

    def predict(self, X: Any) -> Floats:
        """Return each row's estimated target."""
        estimator = self._fitted
        return self.scale_.back(estimator.predict(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats, Floats]:
        """Return the predictions, and low and high bounds that hold this share of new targets."""
        values, count = self._fitted.predict(X), len(self.errors_)
        if not 0 < coverage < 1:
            raise ValueError(f"An interval's coverage must lie between 0 and 1, not {coverage}.")
        if coverage > count / (count + 1):
            raise ValueError(
                f"The model keeps {count:,} out-of-fold errors, too few for a coverage of "
                f"{coverage:g}."
            )
        reach, back = conformal_quantile(self.errors_, np.ones(count), coverage), self.scale_.back
        return back(values), back(values - reach), back(values + reach)

    @property
    def _fitted(self) -> Any:
        if "estimator_" not in vars(self):
            check_is_fitted(self, "estimator_")
        return self.estimator_
