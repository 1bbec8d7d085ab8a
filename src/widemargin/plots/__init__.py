"""Pictures of models and their quality. Each draws on `ax`, or on a new figure."""

from widemargin.plots.boundaries import boundary
from widemargin.plots.curves import confusion, mistakes, precision_recall, reliability, roc
from widemargin.plots.learning import history, stream
from widemargin.plots.parameters import features, heat_map

__all__ = [
    "boundary",
    "confusion",
    "features",
    "heat_map",
    "history",
    "mistakes",
    "precision_recall",
    "reliability",
    "roc",
    "stream",
]
