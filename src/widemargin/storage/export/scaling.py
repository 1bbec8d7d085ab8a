"""scikit-learn's scalers as plain arithmetic."""

from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from widemargin.compute.arrays import Floats


def affine_map(step: Any) -> tuple[Floats, Floats]:
    """Return the factors and shifts by which a fitted scaler maps x to x · factor + shift."""
    if isinstance(step, MinMaxScaler):
        return step.scale_, step.min_
    if not isinstance(step, StandardScaler | RobustScaler | MaxAbsScaler):
        raise ValueError(f"Cannot export {step!r}: this format has no such step.")
    centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    factors = np.ones(step.n_features_in_) if step.scale_ is None else 1 / step.scale_
    return factors, np.zeros(len(factors)) if centre is None else -centre * factors
