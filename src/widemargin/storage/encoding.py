"""Models as JSON values and a list of arrays.

Whatever JSON lacks is an object with one key, which names its kind.
"""

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

# The only classes that a file can name, by the module that they are imported from.
_CLASSES = {
    "widemargin": [n for n in importlib.import_module("widemargin").__all__ if n[0].isupper()],
    "widemargin.features.embedding": ["Embedder"],
    "widemargin.features.encoder": ["Encoder"],
    "widemargin.features.text": ["Bag"],
    "widemargin.features.schema": ["Schema"],
    "widemargin.estimators.calibration": ["Calibration"],
    "widemargin.online.monitor": ["Monitor"],
    "sklearn.impute": ["SimpleImputer"],
    "sklearn.pipeline": ["Pipeline"],
    "sklearn.preprocessing": [
        "MaxAbsScaler",
        "MinMaxScaler",
        "Normalizer",
        "RobustScaler",
        "StandardScaler",
    ],
}
_MODULES = {name: module for module, names in _CLASSES.items() for name in names}


def encode(value: Any, arrays: list[Any], name: str = "the model") -> Any:
    """`value` as JSON, with its arrays appended to `arrays`. `name` is for the error message."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays, name) for item in values]

    match value:
        case np.generic():
            return {"scalar": encode(np.asarray(value), arrays)}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case Mapping() if len(value) > 100 and set(map(type, value)) | set(
            map(type, value.values())
        ) == {str, int}:
            return {
                "table": [list(value), list(value.values())]
            }  # a vocabulary, which loads quicker so
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": each(value.tolist())}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.dtype():
            return {"dtype": value.str}
        case np.random.RandomState():
            return {"random": each(value.get_state())}
        case sp.csr_array() | sp.csr_matrix():
            kind = "csr_array" if isinstance(value, sp.csr_array) else "csr_matrix"
            return {kind: each([value.data, value.indices, value.indptr, value.shape])}
    return {"estimator": _encode_estimator(value, arrays, name)}


def decode(value: Any, array: Callable[[int], Any]) -> Any:
    """The reverse of `encode`. `array` gives an array by its number."""
    if isinstance(value, list):
        return [decode(item, array) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "table":
        return dict(zip(*content, strict=True))
    if kind == "estimator":
        parameters, state = (
            {k: decode(v, array) for k, v in content[part].items()}
            for part in ("parameters", "state")
        )
        estimator = _class_named(content["class"])(**parameters)
        vars(estimator).update(state)
        return estimator
    readers: dict[str, Callable[[Any], Any]] = {
        "scalar": lambda values: values[()],
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "objects": lambda items: np.array(items, dtype=object),
        "array": array,
        "dtype": np.dtype,
        "random": _random_state,
        "csr_array": lambda parts: _sparse(sp.csr_array, parts),
        "csr_matrix": lambda parts: _sparse(sp.csr_matrix, parts),
    }
    return readers[kind](decode(content, array))


def _encode_estimator(value: Any, arrays: list[Any], name: str) -> dict[str, Any]:
    kind = type(value).__name__
    if kind not in _MODULES or type(value) is not _class_named(kind):
        what = "a callable" if callable(value) else f"a {kind}"
        raise ValueError(
            f"Cannot save {name}: it is {what}, and a model file holds no code, only numbers, text "
            f"and these classes: {', '.join(_MODULES)}. Use pickle for anything else."
        )
    parameters = vars(value) if is_dataclass(value) else value.get_params(deep=False)
    state = {key: item for key, item in vars(value).items() if key not in parameters}
    parts = {"parameters": parameters, "state": state}
    return {"class": kind} | {
        part: {key: encode(item, arrays, f"{kind}'s {key}") for key, item in items.items()}
        for part, items in parts.items()
    }


def _class_named(name: str) -> Any:
    if name not in _MODULES:
        raise ValueError(f"it names the class {name!r}, which this release does not load")
    return getattr(importlib.import_module(_MODULES[name]), name)


def _random_state(state: list[Any]) -> np.random.RandomState:
    random = np.random.RandomState()
    random.set_state(tuple(state))
    return random


def _sparse(kind: Any, parts: list[Any]) -> Any:
    matrix = kind(tuple(parts[:3]), shape=parts[3])
    matrix.check_format(full_check=True)  # compiled loops trust the indices
    return matrix
