"""Exact support vector machines, with proof that each fit is the optimum."""

import gc
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.compute.cluster import cluster as cluster
    from widemargin.estimators.bounds import l1_min_c as l1_min_c
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.nystroem import NystroemSVC as NystroemSVC
    from widemargin.estimators.one_class import OneClassSVM as OneClassSVM
    from widemargin.estimators.sgd import SGDSVC as SGDSVC
    from widemargin.estimators.svc import SVC as SVC
    from widemargin.estimators.svc import NuSVC as NuSVC
    from widemargin.estimators.svr import SVR as SVR
    from widemargin.estimators.svr import LinearSVR as LinearSVR
    from widemargin.estimators.svr import NuSVR as NuSVR
    from widemargin.features.metric.transformer import LearnedMetric as LearnedMetric
    from widemargin.features.table_encoder import TableEncoder as TableEncoder
    from widemargin.online.classifier import OnlineSVC as OnlineSVC
    from widemargin.selection.judging import compare as compare
    from widemargin.selection.judging import evaluate as evaluate
    from widemargin.selection.search import SearchCV as SearchCV
    from widemargin.selection.threshold import ThresholdClassifier as ThresholdClassifier
    from widemargin.storage.export import export as export
    from widemargin.storage.model_file import load as load
    from widemargin.storage.model_file import save as save
    from widemargin.training.explain.doubtful import doubtful as doubtful
    from widemargin.training.explain.functions import beyond_reach as beyond_reach
    from widemargin.training.explain.functions import explain as explain
    from widemargin.training.explain.functions import input_changes as input_changes
    from widemargin.training.explain.functions import reasons as reasons
    from widemargin.training.explain.functions import similar as similar
    from widemargin.training.provenance import info as info
    from widemargin.training.train import train as train
    from widemargin.training.update import update as update

# Names load on first use, so that `widemargin --help` need not import scikit-learn or Numba.
_HOMES = {
    "LearnedMetric": "features.metric.transformer",
    "LinearSVC": "estimators.linear_svc",
    "LinearSVR": "estimators.svr",
    "NuSVC": "estimators.svc",
    "NuSVR": "estimators.svr",
    "NystroemSVC": "estimators.nystroem",
    "OneClassSVM": "estimators.one_class",
    "OnlineSVC": "online.classifier",
    "SGDSVC": "estimators.sgd",
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "SearchCV": "selection.search",
    "TableEncoder": "features.table_encoder",
    "ThresholdClassifier": "selection.threshold",
    "beyond_reach": "training.explain.functions",
    "cluster": "compute.cluster",
    "compare": "selection.judging",
    "doubtful": "training.explain.doubtful",
    "evaluate": "selection.judging",
    "explain": "training.explain.functions",
    "export": "storage.export",
    "info": "training.provenance",
    "input_changes": "training.explain.functions",
    "l1_min_c": "estimators.bounds",
    "load": "storage.model_file",
    "reasons": "training.explain.functions",
    "save": "storage.model_file",
    "similar": "training.explain.functions",
    "train": "training.train",
    "update": "training.update",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    collecting = gc.isenabled()
    gc.disable()  # Numba's import makes many objects and no garbage
    try:
        value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    finally:
        if collecting:
            gc.enable()
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
