"""A model as an ONNX graph, which computes in float64."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from widemargin.features.kinds import DATE, NUMBER
from widemargin.features.schema import Schema
from widemargin.models.coding import ClassCoding
from widemargin.readers.names import listing
from widemargin.storage.export.onnx.features import add_features
from widemargin.storage.export.onnx.graph import Graph, Tensor
from widemargin.storage.export.onnx.scores import decisions, probabilities, problem_scores
from widemargin.storage.export.parts import Parts


def as_onnx(parts: Parts, path: Path, double: bool) -> tuple[dict[Path, bytes], list[str]]:
    """Return the file's content, and notes on its use."""
    graph, schema, dtype = Graph(), parts.schema, np.float64 if double else np.float32
    scores = problem_scores(parts.model, add_features(graph, schema, parts.steps, dtype))
    if parts.coding is not None:
        _give_classes(parts, parts.coding, scores)
    elif is_regressor(parts.svm):
        values = parts.scale * scores + parts.offset
        if parts.log_up_to is not None:
            excess = values - np.log(parts.log_up_to)
            values = (excess("Min", 0.0)("Exp") + excess("Max", 0.0)) * parts.log_up_to
        graph.give("prediction", values, np.float64)
    else:
        values = parts.scale * scores + parts.offset
        _give_labels(parts.classes, (values > 0.0).cast(np.int64))
        graph.give("decision", values, np.float64)
    names = schema.column_names if schema.first_index is None else []
    properties = {"columns": json.dumps(names), "classes": json.dumps(schema.spellings)}
    outputs = listing([each.name for each in graph.outputs])
    note = f"{_describe_inputs(schema, np.dtype(dtype).name)} It gives {outputs}."
    return {path: graph.serialised(properties)}, [note]


def _give_classes(parts: Parts, coding: ClassCoding, scores: Tensor) -> None:
    graph, moved = scores.graph, parts.threshold
    count, (values, ranking) = len(coding.classes), decisions(coding, scores)
    chances = None if coding.calibrator is None else probabilities(values, count)
    if count == 2:
        winners = (values > parts.cut).cast(np.int64)
    elif moved is not None and chances is not None:
        winners = (chances / np.where(moved.shares_ > 0, moved.shares_, np.inf))("ArgMax", axis=1)
    else:
        winners = ranking("ArgMax", axis=1)
    _give_labels(coding.classes, winners)
    if coding.paired and getattr(parts.svm, "decision_function_shape", "ovr") == "ovo":
        first, second = coding.sides.T
        pairs = scores if chances is None else values.columns(first) - values.columns(second)
        graph.give("decision", pairs, np.float64, len(first))
    else:
        graph.give("decision", values, np.float64, *([count] if count > 2 else []))
    if chances is not None:
        graph.give("probabilities", chances, np.float64, count)


def _give_labels(classes: Any, winners: Tensor) -> None:
    kinds = {"i": np.int64, "u": np.int64, "f": np.float64, "b": np.bool_}
    dtype = kinds.get(classes.dtype.kind, object)
    labels = classes.astype(str if dtype is object else dtype)
    winners.graph.give("label", winners.graph("Gather", labels, winners), dtype)


def _describe_inputs(schema: Schema, number: str) -> str:
    if schema.kinds is None and schema.first_index is not None:
        first = schema.first_index
        return f"Its input X has {schema.width:,} {number} columns: the indices from {first}."
    names = schema.column_names
    if schema.kinds is None:
        return f"Its input X has {len(names):,} {number} columns: {listing(names)}."
    forms: dict[str, list[str]] = {}
    for name, kind in zip(names, schema.kinds, strict=True):
        form = {NUMBER: f"as {number}", DATE: "as ISO dates"}.get(kind, "as strings")
        forms.setdefault(form, []).append(name)
    inputs = "; ".join(f"{listing(each)} {form}" for form, each in forms.items())
    return f"It has an input of shape [rows, 1] for each column: {inputs}."
