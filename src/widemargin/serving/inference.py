"""The bodies of the Open Inference Protocol (KServe V2), with Triton's binary input tensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from widemargin.features.kinds import NUMBER
from widemargin.serving.messages import check_count, json_object
from widemargin.serving.models import Model, Result
from widemargin.serving.service import Reply

_TYPES = {
    "BOOL": "?",
    "BYTES": "O",
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}


def model_metadata(name: str, model: Model) -> dict[str, Any]:
    """Numbers alone are one matrix; any other table has a tensor for each column."""
    reader, schema = model.reader, model.predictor.schema
    if schema.handwriting:
        inputs = [("picture", "BYTES", [-1])]
    elif schema.kinds is None:
        inputs = [("rows", "FP64", [-1, len(reader.names) or schema.width])]
    else:
        types = ("FP64" if kind == NUMBER else "BYTES" for kind in reader.kinds)
        inputs = [(column, kind, [-1]) for column, kind in zip(reader.names, types, strict=True)]
    outputs = [
        (each["name"], each["datatype"], [-1, *each["shape"][1:]])
        for each in _outputs(model.sample, [""]).values()
    ]
    return {"name": name, "versions": [model.version], "platform": "widemargin"} | {
        side: [dict(zip(("name", "datatype", "shape"), each, strict=True)) for each in tensors]
        for side, tensors in (("inputs", inputs), ("outputs", outputs))
    }


def read_request(
    body: bytes, json_length: str | None, model: Model
) -> tuple[dict[str, Any], list[Any]]:
    """The message, and its rows as `/predict` takes them."""
    length = len(body) if json_length is None else int(json_length)
    message, rest = json_object(body[:length]), memoryview(body)[length:]
    inputs, asked, known = (
        message.get("inputs"),
        message.get("outputs") or [],
        _outputs(model.sample, [""]),
    )
    if not (isinstance(inputs, list) and inputs and all(isinstance(each, dict) for each in inputs)):
        raise ValueError('The body needs "inputs": a list of one or more tensors.')
    if not (
        isinstance(asked, list)
        and all(isinstance(o, dict) and str(o.get("name")) in known for o in asked)
    ):
        raise ValueError(f'"outputs" may only name {list(known)}.')
    if not (
        isinstance(message.get("id") or "", str)
        and isinstance(message.get("parameters") or {}, dict)
    ):
        raise ValueError('"id" must be a text, and "parameters" an object.')
    columns = {}
    for tensor in inputs:
        columns[str(tensor.get("name"))], rest = _rows_of(tensor, rest)
    if len(inputs) == 1:
        return message, next(iter(columns.values()))
    if len(set(map(len, columns.values()))) > 1:
        raise ValueError("The input tensors must have the same number of rows.")
    return message, [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]


def response(name: str, message: Mapping[str, Any], reply: Reply) -> dict[str, Any]:
    """The outputs that were asked for, or all."""
    outputs = _outputs(reply.result, reply.ids)
    wanted = [each["name"] for each in message.get("outputs") or ()] or outputs
    return {
        "model_name": name,
        "model_version": reply.model.version,
        "id": message.get("id") or reply.ids[0],
        "parameters": {"arm": reply.arm},
        "outputs": [outputs[each] for each in wanted if each in outputs],
    }


def _outputs(result: Result, ids: list[str]) -> dict[str, dict[str, Any]]:
    labels = np.array(result.labels, object if isinstance(result.labels[0], str) else np.float64)
    tensors = {"label": labels, "decision": result.decisions, "probabilities": result.probabilities}
    return {
        name: {
            "name": name,
            "datatype": "BYTES" if values.dtype == object else "FP64",
            "shape": list(values.shape),
            "data": values.ravel().tolist(),
        }
        for name, values in (tensors | {"id": np.array(ids, object)}).items()
        if values is not None
    }


def _rows_of(tensor: Mapping[str, Any], rest: memoryview) -> tuple[list[Any], memoryview]:
    """Also the binary data that is left for the next tensor."""
    name, shape, kind, options = (
        tensor.get(key) for key in ("name", "shape", "datatype", "parameters")
    )
    sound = (
        isinstance(shape, list)
        and 0 < len(shape) < 4
        and all(type(n) is int and n > 0 for n in shape)
    )
    if not (sound and isinstance(shape, list) and str(kind) in _TYPES):
        raise ValueError(
            f"The tensor {name!r} needs a shape of 1 to 3 sizes, "
            f"and one of the datatypes {list(_TYPES)}."
        )
    check_count(shape[0])
    size = options.get("binary_data_size") if isinstance(options, dict) else None
    if type(size) is int:
        part, rest = rest[:size], rest[size:]
        data = _texts(part) if kind == "BYTES" else np.frombuffer(part, _TYPES[str(kind)]).tolist()
    else:
        data = tensor.get("data")
    values = np.array(data, dtype=object)
    if values.size != math.prod(shape) or values.ndim == 0:
        raise ValueError(f"The data of the tensor {name!r} does not fill its shape {shape}.")
    return values.reshape(shape[:1] if values.size == shape[0] else shape).tolist(), rest


def _texts(data: memoryview) -> list[str]:
    """Each comes after its length in four bytes."""
    texts = []
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        texts.append(str(data[4:end], "utf-8"))
        data = data[end:]
    return texts
