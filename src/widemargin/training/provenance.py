"""Record how a model was made, and say what any model holds."""

import hashlib
import importlib
import json
import math
import os
import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Indices
from widemargin.features.columns import FEATURE_KINDS
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.kinds import NUMBER
from widemargin.features.provenance import Provenance
from widemargin.models.kernel import KernelModel
from widemargin.selection.pipelines import unwrap
from widemargin.storage.model_file import load
from widemargin.training.predict import Predictor
from widemargin.training.trainer import Training

_LIBRARIES = {"numba": "numba", "numpy": "numpy", "scikit-learn": "sklearn"}
_PARAMETERS = (
    *("C", "nu", "epsilon", "loss", "penalty", "multi_class", "class_weight", "n_components"),
    "memory",
)
_UNRECORDED = ("rows", "data_hash", "split", "held_out", "options", "unused_columns", "versions")


def info(model: Any) -> dict[str, Any]:
    """Return what a model, or the model file at a path, holds, as JSON values.

    Only `train` records the data, the split, the held-out figures and the versions. For any other
    model they are None.

    Examples
    --------
    >>> import widemargin
    >>> from sklearn.datasets import load_iris
    >>> model = widemargin.train(load_iris(as_frame=True).frame, "target", kernel="rbf").model
    >>> facts = widemargin.info(model)
    >>> facts["task"], facts["rows"], facts["classes"], facts["certificate"]["converged"]
    ('classify', 150, ['0', '1', '2'], True)
    """
    predictor = Predictor.of(load(model) if isinstance(model, str | os.PathLike) else model)
    schema, svm = predictor.schema, unwrap(predictor.estimator)[1]
    provenance = schema.provenance
    names = ["picture"] if schema.handwriting else schema.column_names
    kinds = schema.kinds or [NUMBER] * len(names)
    if schema.handwriting:
        kinds = ["photograph" if schema.photographs else "handwriting"]
    return {
        "task": predictor.task.name,
        "target": schema.target,
        "classes": predictor.spellings or None,
        "columns": dict(zip(names, kinds, strict=True)),
        "parameters": _parameters(predictor, svm),
        "certificate": {
            "converged": _plain(getattr(svm, "converged_", None)),
            "objective": _plain(getattr(svm, "objective_", None)),
            "dual_gap": _plain(getattr(svm, "dual_gap_", None)),
        },
        **(provenance.training if provenance else dict.fromkeys(_UNRECORDED)),
        "updates": provenance.updates if provenance else None,
    }


def record_training(training: Training, examples: Examples, paths: Sequence[Path]) -> None:
    """Store in the model's schema how it was made from these files, or from a data frame."""
    schema, judged, recipe = examples.schema, training.evaluation, training.task.recipe
    held_out = None
    if judged is not None:
        figures = judged.to_dict()
        held_out = {"rows": figures["rows"], "metrics": figures["metrics"]}
    unused = {kind: names for kind, names in examples.taken.items() if kind not in FEATURE_KINDS}
    facts = {
        "rows": examples.total_rows or len(examples.y),
        "data_hash": _data_hash(examples, paths),
        "split": training.to_dict()["split"],
        "held_out": held_out,
        "options": {
            name: _plain(value)
            for name, value in vars(recipe).items()
            if value != getattr(type(recipe)(), name)
        },
        "unused_columns": {name: kind for kind, names in unused.items() for name in names},
        "versions": {
            "widemargin": version("widemargin"),
            "python": platform.python_version(),
            **{name: importlib.import_module(at).__version__ for name, at in _LIBRARIES.items()},
        },
    }
    plain = json.loads(json.dumps(facts))  # without NumPy's own floats
    schema.provenance = Provenance(plain, *_support_rows(training, examples), [])


def _support_rows(training: Training, examples: Examples) -> tuple[Indices, NDArray[Any]]:
    model, schema = getattr(unwrap(training.model)[1], "model_", None), examples.schema
    if not isinstance(model, KernelModel) or examples.total_rows:
        return np.arange(0), np.arange(0)
    support = np.sort(model.support.indices).astype(np.intp)
    rows = training.task.learnable(replace(training.rows, X=examples.rows)).X[support]
    files = examples.identifiers if schema.documents or not examples.taken else None
    return support, np.array(files.text(0).take(rows).to_pylist(), object) if files else rows + 1


def _data_hash(examples: Examples, paths: Sequence[Path]) -> dict[str, str]:
    """Hash the files' bytes in order or, where there are none to read again, the parsed rows."""
    digest = hashlib.sha256()
    if paths and all(path.is_file() and str(path) != "-" for path in paths):
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return {"of": "files", "sha256": digest.hexdigest()}
    blocks: list[Any] = [*vars(Fields.of(examples.X)).values(), examples.y]
    for block in blocks:
        for part in (block.data, block.indices, block.indptr) if sp.issparse(block) else [block]:
            values = pd.util.hash_array(part.ravel()) if part.dtype == object else part
            digest.update(np.ascontiguousarray(values).ravel().view(np.uint8).data)
    return {"of": "parsed rows", "sha256": digest.hexdigest()}


def _parameters(predictor: Predictor, svm: Any) -> dict[str, Any]:
    outer, model, kernel = predictor.estimator, getattr(svm, "model_", None), {}
    if isinstance(model, KernelModel):
        kernel = {"gamma": model.kernel.gamma, "support_vectors": len(model.support.indices)}
        kernel |= {"coef0": model.kernel.coef0} if svm.kernel in ("poly", "sigmoid") else {}
        kernel |= {"degree": model.kernel.degree} if svm.kernel == "poly" else {}
    values = {
        "estimator": type(svm).__name__,
        "kernel": getattr(svm, "kernel", "linear"),
        **{name: getattr(svm, name, None) for name in _PARAMETERS},
        **kernel,
        "preprocessing": [type(step).__name__ for _, step in predictor.steps] or None,
        "embedding": predictor.schema.embedder and predictor.schema.embedder.name,
        "calibrated": hasattr(svm, "calibration_") or None,
        "log_target": getattr(outer, "log", None),
        "threshold": getattr(outer, "threshold_", None),
        "false_alarms": getattr(outer, "false_alarms", None),
    }
    return {name: _plain(value) for name, value in values.items() if value is not None}


def _plain(value: Any) -> Any:
    """Return a value that JSON can hold. An infinity becomes text, and NaN becomes None."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | list | None) else str(value)
