"""An online classifier as it stands now: a fixed map of its features, and a linear model."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.models.linear import LinearModel
from widemargin.online.learners import AGILE, AVERAGE, STEADY, Learners


class OnlineFeatures(NamedTuple):
    """Standardises and clips each column, and then perhaps takes random Fourier features."""

    means: Floats
    scales: Floats
    frequencies: Floats  # [feature, column and then phase]


def snapshot(state: Learners) -> tuple[list[OnlineFeatures], LinearModel]:
    """Return the steps and the model of the learner that answers at present."""
    steady = state.counters[0]["leader"] == STEADY
    weights = state.weights[AVERAGE if steady else AGILE]
    intercepts = state.intercepts[AVERAGE if steady else AGILE]
    if len(weights) < 2:
        raise ValueError("Cannot export an online model that has seen only one class.")
    if len(weights) == 2:
        weights, intercepts = np.diff(weights, axis=0) / 2, np.diff(intercepts) / 2
    model = LinearModel(weights=weights, intercepts=intercepts)
    if len(state.variances) == 0:
        return [], model
    means = state.means[STEADY if steady or len(state.frequencies) else AGILE]
    scales = 1 / np.sqrt(np.where(state.variances > 0, state.variances, np.inf))
    return [OnlineFeatures(means, scales, state.frequencies)], model
