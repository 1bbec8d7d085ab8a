"""Choose how features are brought to one scale."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from widemargin.compute.arrays import Matrix


def scaling_steps(X: Matrix) -> list[tuple[str, Any]]:
    """Unfitted pipeline steps that suit X.

    Columns that mostly share one range are pixels or indicators. Standardising would
    magnify those that are rarely set, so they are scaled by their range instead.
    """
    if sp.issparse(X):  # values within ±1, such as tf-idf, have been scaled with care
        return [] if np.abs(X.data).max(initial=0) <= 1 else [("scale", MaxAbsScaler())]
    ranges = np.fmax.reduce(X) - np.fmin.reduce(X)
    ranges = ranges[ranges > 0]
    shared = len(ranges) > 4 and np.median(ranges) >= 0.95 * ranges.max()
    impute = SimpleImputer(keep_empty_features=True)
    return [("impute", impute), ("scale", MinMaxScaler() if shared else StandardScaler())]
