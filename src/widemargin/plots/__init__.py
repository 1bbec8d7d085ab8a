"""Pictures of models and their quality. Each draws on `ax`, or on a new figure."""

from widemargin.plots.boundaries import boundary
from widemargin.plots.curves import coverage, precision_recall, reliability, roc
from widemargin.plots.errors import (
    confusion,
    mistakes,
    novelty_scores,
    predicted_against_true,
    residuals,
)
from widemargin.plots.explaining import dependence, importance
from widemargin.plots.learning import history, stream
from widemargin.plots.parameters import features, heat_map

__all__ = [
    "boundary",
    "confusion",
    "coverage",
    "dependence",
    "features",
    "heat_map",
    "history",
    "importance",
    "mistakes",
    "novelty_scores",
    "precision_recall",
    "predicted_against_true",
    "reliability",
    "residuals",
    "roc",
    "stream",
]
