"""Build an ONNX graph by writing arithmetic on its tensors."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.compute.extras import require

OPSETS = {"": 20, "ai.onnx.ml": 2, "com.microsoft": 1}
IR_VERSION = 9
MOST_VALUES = 200_000_000  # in one constant; an ONNX file ends at 2 GB
END = 2**62  # beyond any axis, for slices
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}


def check_size(values: int) -> None:
    """Refuse a matrix that would not fit the format."""
    if values > MOST_VALUES:
        raise ValueError(
            f"Cannot export a matrix of {values:,} values; the limit is {MOST_VALUES:,}."
        )


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. Python floats meet it as float64, and Python ints as int64."""

    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> "Tensor":
        return self("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self("MatMul", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self("Greater", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self("GreaterOrEqual", other)

    def __and__(self, other: Any) -> "Tensor":
        return self("And", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph("Sub", other, self)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self.graph("Div", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __call__(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator that takes this tensor first."""
        return self.graph(operator, self, *others, **attributes)

    def cast(self, dtype: Any = np.float64) -> "Tensor":
        """Convert to a NumPy type, where `object` is text."""
        return self("Cast", to=self.graph.type_of(dtype))

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Bound each value. The bounds may be arrays."""
        return self("Max", low)("Min", high)

    def columns(self, places: Any) -> "Tensor":
        """Take these places along the second axis."""
        return self("Gather", np.asarray(places, np.int64), axis=1)

    def sum(self, axis: int) -> "Tensor":
        """Sum along an axis, which stays with a length of 1."""
        return self("ReduceSum", [axis])

    def slice(self, start: int, stop: int = END, step: int = 1, axis: int = 0) -> "Tensor":
        """Take a range along one axis."""
        return self("Slice", [start], [stop], [axis], [step])

    def look_up(self, table: Mapping[str, Any], default: int | str) -> "Tensor":
        """Replace each text by its entry in the table."""
        kind = "string" if isinstance(default, str) else "int64"
        table = table or {"": default}
        attributes = {f"values_{kind}s": list(table.values()), f"default_{kind}": default}
        return self("LabelEncoder", keys_strings=list(table), **attributes)

    def filled(self, width: int | None = None, value: Any = 0.0) -> "Tensor":
        """Return a constant with as many rows as this tensor, and perhaps `width` columns."""
        rows = self("Shape", end=1)
        shape = rows if width is None else rows("Concat", [width], axis=0)
        return self.graph("Expand", value, shape)


class Graph:
    """Calling it adds a node. Arguments that are not tensors become constants."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.onnx = require("onnx", "onnx")
        self._numbers = numbers or itertools.count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> Tensor:
        """Add an operator that has one result."""
        return self.several(1, operator, *arguments, **attributes)[0]

    def several(
        self, count: int, operator: str, *arguments: Any, **attributes: Any
    ) -> list[Tensor]:
        """Add an operator that has `count` results."""
        inputs = [(a if isinstance(a, Tensor) else self._constant(a)).name for a in arguments]
        results = [self._fresh() for _ in range(count)]
        names, domain = [each.name for each in results], _DOMAINS.get(operator, "")
        node = self.onnx.helper.make_node(operator, inputs, names, domain=domain, **attributes)
        self._nodes.append(node)
        return results

    def take(self, name: str, dtype: Any, width: int) -> Tensor:
        """Declare an input of this many columns."""
        self._inputs.append(self._described(name, dtype, ["rows", width]))
        return Tensor(self, name)

    def give(self, name: str, value: Tensor, dtype: Any, *width: int) -> None:
        """Declare an output, which has one value for each row unless it has a `width`."""
        if name in (each.name for each in self._inputs):
            raise ValueError(f"Cannot export a column named {name!r}, which is an output's name.")
        value("Reshape", [-1, *width])
        self._nodes[-1].output[0] = name
        self.outputs.append(self._described(name, dtype, ["rows", *width]))

    def reduce(self, step: Callable[..., Tensor], start: Tensor, *sequences: Any) -> Tensor:
        """Apply `step(state, *items)` for each item along the sequences' first axes, in float64."""
        body = Graph(self._numbers)
        arguments = [body._fresh() for _ in range(1 + len(sequences))]
        body._inputs = [body._described(each.name, np.float64, None) for each in arguments]
        body.outputs = [body._described(step(*arguments).name, np.float64, None)]
        return self("Scan", start, *sequences, body=body._built(), num_scan_inputs=len(sequences))

    def type_of(self, dtype: Any) -> int:
        """Return ONNX's number for a NumPy type."""
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def serialised(self, properties: Mapping[str, str]) -> bytes:
        """Return the content of the model's file."""
        helper, domains = self.onnx.helper, {node.domain for node in self._nodes}
        model = helper.make_model(
            self._built(),
            opset_imports=[helper.make_opsetid(k, v) for k, v in OPSETS.items() if k in domains],
            ir_version=IR_VERSION,
            producer_name="widemargin",
        )
        helper.set_model_props(model, dict(properties))
        return bytes(model.SerializeToString())

    def _built(self) -> Any:
        parts = self._nodes, "widemargin", self._inputs, self.outputs, self._constants
        return self.onnx.helper.make_graph(*parts)

    def _fresh(self) -> Tensor:
        return Tensor(self, f"widemargin/{next(self._numbers)}")

    def _described(self, name: str, dtype: Any, shape: Sequence[Any] | None) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), shape)

    def _constant(self, value: Any) -> Tensor:
        array, tensor = np.asarray(value), self._fresh()
        check_size(array.size)
        array = array.astype({"U": object, "f": np.float64}.get(array.dtype.kind, array.dtype))
        self._constants.append(self.onnx.numpy_helper.from_array(array, tensor.name))
        return tensor


def side_by_side(blocks: Sequence[Tensor]) -> Tensor:
    """Join matrices along their columns."""
    return blocks[0]("Concat", *blocks[1:], axis=1)


def piecewise_linear(X: Tensor, curves: Sequence[tuple[int, Any, Any]]) -> Tensor:
    """Return np.interp(X[:, column], knots, values) for each such triple, side by side."""
    sizes = [len(knots) - 1 for _, knots, _ in curves]
    starts = np.array([values[0] for _, _, values in curves], np.float64)
    if sum(sizes) == 0:
        return X.filled(len(curves)) + starts
    low, high = (np.concatenate([c[1][ends] for c in curves]) for ends in (np.s_[:-1], np.s_[1:]))
    rises = np.concatenate([np.diff(values) for _, _, values in curves])
    check_size(sum(sizes) * len(curves))
    steepness = rises / np.where(high > low, high - low, np.inf)  # a knot may be repeated
    slopes = np.eye(len(curves)).repeat(sizes, axis=0) * steepness[:, None]
    stretches = X.columns(np.repeat([column for column, _, _ in curves], sizes))
    images: Tensor = (stretches.clip(low, high) - low) @ slopes + starts
    return images
