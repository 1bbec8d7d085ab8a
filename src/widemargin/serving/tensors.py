"""The bodies of the Open Inference Protocol (KServe V2), with Triton's binary tensors."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from widemargin.features.kinds import NUMBER
from widemargin.serving.messages import Message, Options, check_count, to_json
from widemargin.serving.models import Outputs, ServedModel

_DTYPES = {
    "BOOL": "?",
    "BYTES": "O",
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_NULL_IS_EMPTY = BeforeValidator(lambda parameters: parameters or {})


class TensorParameters(Message):
    """How a tensor is sent."""

    binary_data_size: NonNegativeInt | None = None
    """The number of its bytes after the JSON, if it has no `data`."""


class Tensor(Message):
    """A named array, whose first dimension counts the rows."""

    name: str
    shape: Annotated[list[PositiveInt], Field(min_length=1, max_length=3)]
    datatype: Literal[*_DTYPES]  # type: ignore[valid-type]
    data: list[Any] | None = None
    parameters: Annotated[TensorParameters, _NULL_IS_EMPTY] = TensorParameters()


class OutputParameters(Message):
    """How an output is to be sent."""

    binary_data: bool | None = None


class RequestedOutput(Message):
    """An output that the caller wants."""

    name: str
    parameters: Annotated[OutputParameters, _NULL_IS_EMPTY] = OutputParameters()


class RequestParameters(Options):
    """What a request asks for beside its tensors."""

    binary_data_output: bool = False
    """Whether outputs that do not say are sent as bytes after the JSON."""


class InferRequest(Message):
    """One tensor of rows, or one tensor for each column by its name."""

    inputs: Annotated[list[Tensor], Field(min_length=1)]
    outputs: list[RequestedOutput] | None = None
    id: str | None = None
    parameters: Annotated[RequestParameters, _NULL_IS_EMPTY] = RequestParameters()

    def rows(self, binary: memoryview) -> list[Any]:
        """Return the rows as `/predict` takes them. `binary` is what follows the JSON."""
        columns = {}
        for tensor in self.inputs:
            size = tensor.parameters.binary_data_size or 0
            columns[tensor.name], binary = _rows_of(tensor, binary[:size]), binary[size:]
        if len(self.inputs) == 1:
            return next(iter(columns.values()))
        if len(set(map(len, columns.values()))) > 1:
            raise ValueError("The input tensors must have the same number of rows.")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def write_outputs(self, arrays: Mapping[str, np.ndarray]) -> tuple[list[Any], bytes]:
        """Return the wanted arrays as tensors, and the bytes of those that follow the JSON."""
        wanted = {output.name: output.parameters.binary_data for output in self.outputs or ()}
        outputs, pieces = [], []
        for name in wanted or arrays:
            values, binary = arrays[name], wanted.get(name)
            tensor = _metadata(name, _datatype(values), [*values.shape])
            if self.parameters.binary_data_output if binary is None else binary:
                pieces.append(_encode(values))
                tensor["parameters"] = {"binary_data_size": len(pieces[-1])}
            else:
                tensor["data"] = ["" if x is None else x for x in values.ravel().tolist()]
            outputs.append(tensor)
        return outputs, b"".join(pieces)


class InferResponse(Message):
    """The outputs that were asked for, or all."""

    model_name: str
    model_version: str
    id: str
    outputs: list[Tensor]


def input_metadata(model: ServedModel) -> list[dict[str, Any]]:
    """Describe the inputs: numbers alone are one matrix, and other tables go by column."""
    reader, schema = model.reader, model.predictor.schema
    if model.takes_pictures:
        return [_metadata("picture", "BYTES", [-1])]
    if schema.kinds is None:
        return [_metadata("rows", "FP64", [-1, len(reader.names) or schema.width])]
    return [
        _metadata(name, "FP64" if kind == NUMBER else "BYTES", [-1])
        for name, kind in zip(reader.names, reader.kinds, strict=True)
    ]


def output_metadata(model: ServedModel) -> list[dict[str, Any]]:
    """Describe the outputs, from the model's answer to its example."""
    return [
        _metadata(name, _datatype(values), [-1, *values.shape[1:]])
        for name, values in output_arrays(model.example_outputs, [""]).items()
    ]


def output_arrays(outputs: Outputs, ids: list[str]) -> Mapping[str, np.ndarray]:
    """Return all that a request can ask for, by name. Each row's reasons are a JSON text."""
    if "reasons" in outputs:
        texts = [to_json(reasons).decode() for reasons in outputs["reasons"]]
        outputs = outputs | {"reasons": np.array(texts, object)}
    return {**outputs, "id": np.array(ids, object)}


def _metadata(name: str, datatype: str, shape: list[int]) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": shape}


def _datatype(values: np.ndarray) -> str:
    return "BYTES" if values.dtype == object else "FP64"


def _rows_of(tensor: Tensor, binary: memoryview) -> list[Any]:
    rows = check_count(tensor.shape[0])
    if tensor.parameters.binary_data_size is None:
        data = tensor.data or []
    elif tensor.datatype == "BYTES":
        data = _decode_texts(binary)
    else:
        data = np.frombuffer(binary, _DTYPES[tensor.datatype]).tolist()
    values = np.array(data, dtype=object)
    if values.size != math.prod(tensor.shape):
        raise ValueError(
            f"The data of the tensor {tensor.name!r} does not fill its shape {tensor.shape}."
        )
    return list(values.reshape(rows if values.size == rows else tensor.shape).tolist())


def _encode(values: np.ndarray) -> bytes:
    if values.dtype != object:
        return values.astype(_DTYPES["FP64"]).tobytes()
    texts = [(text or "").encode() for text in values.ravel().tolist()]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def _decode_texts(binary: memoryview) -> list[str]:
    """Split the texts of a BYTES tensor, each of which comes after its length in four bytes."""
    texts = []
    while binary:
        end = 4 + int.from_bytes(binary[:4], "little")
        texts.append(str(binary[4:end], "utf-8"))
        binary = binary[end:]
    return texts
