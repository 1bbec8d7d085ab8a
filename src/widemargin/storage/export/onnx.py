"""A model as an ONNX graph of standard operators, which computes in float64."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.compute.extras import require
from widemargin.compute.matrices import dense
from widemargin.models.coding import sides
from widemargin.readers.names import listing
from widemargin.storage.export.portable import Portable, check_size

OPSET, IR_VERSION = 17, 8


class _Graph:
    """Calling it adds a node. Arguments that are not the names of values become constants."""

    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        name = attributes.pop("output", f"v{len(self.nodes)}")
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return str(name)

    def doubles(self, value: str) -> str:
        return self("Cast", value, to=self.onnx.TensorProto.DOUBLE)

    def described(self, name: str, dtype: Any, *shape: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape])

    def give(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self("Reshape", value, [-1, *shape], output=name)
        self.outputs.append(self.described(name, dtype, *shape))

    def _constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name


def as_onnx(model: Portable, path: Path, double: bool) -> tuple[dict[Path, bytes], list[str]]:
    """The file's content, and notes on its use."""
    graph, schema, scaling = _Graph(), model.schema, model.scaling
    X, indexed = graph.doubles("X"), schema.first_index is not None
    if indexed:
        X = graph("Gather", X, schema.features.astype(np.int64), axis=1)
    missing = graph("IsNaN", X)
    X = graph(
        "Where",
        missing,
        scaling.fills,
        graph("Add", graph("Mul", X, scaling.factors), scaling.shifts),
    )
    if len(scaling.gaps):
        flags = graph("Gather", graph.doubles(missing), scaling.gaps.astype(np.int64), axis=1)
        X = graph("Concat", X, flags, axis=1)
    _add_answers(graph, model, graph("Add", _sums(graph, model, X), model.svm.intercept_))
    width, helper = schema.width if indexed else len(schema.features), graph.onnx.helper
    rows = graph.described("X", np.float64 if double else np.float32, width)
    content = helper.make_model(
        helper.make_graph(graph.nodes, "widemargin", [rows], graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="widemargin",
    )
    names = [] if indexed else schema.column_names
    helper.set_model_props(
        content, {"columns": json.dumps(names), "classes": json.dumps(schema.spellings)}
    )
    columns = f"the indices from {schema.first_index}" if indexed else listing(names)
    outputs = listing([each.name for each in graph.outputs])
    kind = "float64" if double else "float32"
    note = f"Its input X has {width:,} {kind} columns: {columns}. It gives {outputs}."
    return {path: content.SerializeToString()}, [note]


def _sums(graph: _Graph, model: Portable, X: str) -> str:
    """Each problem's score, less its intercept."""
    svm = model.svm
    if (weights := model.weights) is not None:
        return graph("MatMul", X, weights.T)
    check_size(int(np.prod(svm.support_vectors_.shape)))
    vectors = dense(svm.support_vectors_)
    if len(vectors) == 0:
        return graph("MatMul", X, np.zeros((svm.n_features_in_, len(svm.intercept_))))
    if svm.kernel == "rbf":
        centre = vectors.mean(axis=0)  # which keeps the digits of the distances
        X, vectors = graph("Sub", X, centre), vectors - centre
        norms = graph("Add", graph("ReduceSumSquare", X, axes=[1]), (vectors**2).sum(axis=1))
        distances = graph("Sub", norms, graph("MatMul", X, 2 * vectors.T))
        values = graph("Exp", graph("Mul", distances, -svm.gamma_))
    else:
        values = graph("Add", graph("MatMul", X, svm.gamma_ * vectors.T), float(svm.coef0))
        values = (
            graph("Pow", values, float(svm.degree))
            if svm.kernel == "poly"
            else graph("Tanh", values)
        )
    return graph("MatMul", values, model.coefficients())


def _add_answers(graph: _Graph, model: Portable, scores: str) -> None:
    classes, count = model.classes, len(model.classes)
    if count == 0 and not hasattr(model.svm, "offset_"):
        graph.give("prediction", scores, np.float64)
        return
    ranking = scores
    if model.paired:
        signs = np.subtract(*np.eye(count)[sides(count, True).T])
        wins = graph(
            "GreaterOrEqual" if getattr(model.svm, "break_ties", True) else "Greater", scores, 0.0
        )
        votes = graph(
            "Add", graph("MatMul", graph.doubles(wins), signs), (signs < 0).sum(axis=0) * 1.0
        )
        sums = graph("MatMul", scores, signs)
        scores = graph(
            "Add",
            votes,
            graph("Div", sums, graph("Add", graph("Mul", graph("Abs", sums), 3.0), 3.0)),
        )
        ranking = scores if getattr(model.svm, "break_ties", True) else votes
    if count > 2:
        winners = graph("ArgMax", ranking, axis=1)
    else:
        above = graph("Greater" if count else "GreaterOrEqual", scores, model.cut)
        winners = graph("Cast", above, to=graph.onnx.TensorProto.INT64)
    classes = classes if count else np.array([-1, 1])
    kind = {"i": np.int64, "u": np.int64, "f": np.float64, "b": np.bool_}.get(
        classes.dtype.kind, object
    )
    labels = classes.astype(str).astype(object) if kind is object else classes.astype(kind)
    graph.give("label", graph("Gather", labels, winners), kind)
    if model.line is not None:
        scores = graph("Add", graph("Mul", scores, model.line[0]), model.line[1])
    graph.give("decision", scores, np.float64, *[count] * (count > 2))
    if model.line is not None:
        against = graph("Exp", graph("Mul", scores, [1.0, -1.0]))
        graph.give("probabilities", graph("Div", 1.0, graph("Add", against, 1.0)), np.float64, 2)
