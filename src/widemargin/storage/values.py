"""Write objects as JSON values and named arrays, and read them back.

Whatever JSON lacks is an object with one key, which names its kind.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.storage.classes import MODULES, class_named, put_together, take_apart

LONG_TABLE = 100  # entries, from which a vocabulary loads quicker as two lists


def encode(value: Any, arrays: dict[str, Any], field: str = "model", owner: str = "") -> Any:
    """Return `value` as JSON, and add its arrays to `arrays`. It is the `field` of an `owner`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays, field, owner) for item in values]

    match value:
        case np.generic():
            return {"scalar": encode(np.asarray(value), arrays, field)}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple() if not hasattr(value, "_fields"):
            return {"tuple": each(value)}
        case range():
            return {"range": [value.start, value.stop, value.step]}
        case Mapping() if len(value) > LONG_TABLE and _is_vocabulary(value):
            return {"table": [list(value), list(value.values())]}
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ma.MaskedArray():
            return {"masked": each([value.data, np.ma.getmaskarray(value)])}
        case np.ndarray() if value.dtype.hasobject and value.ndim > 1:
            return {"reshaped": each([value.ravel(), value.shape])}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": each(value.tolist())}
        case np.ndarray():
            arrays[name := f"{len(arrays)}-{field.strip('_')}"] = value
            return {"array": name}
        case np.random.RandomState():
            return {"random": each(value.get_state())}
        case sp.csr_array() | sp.csr_matrix():
            kind = "csr_array" if isinstance(value, sp.csr_array) else "csr_matrix"
            return {kind: each([value.data, value.indices, value.indptr, value.shape])}
    name = type(value).__name__
    if name not in MODULES or type(value) is not class_named(name):
        whose, what = f"{owner}'s" if owner else "the", "callable" if callable(value) else name
        raise ValueError(
            f"Cannot save {whose} {field}: it is a {what}, and a model file holds no code, "
            "only numbers, text, our own estimators, and scikit-learn's scalers, imputer and "
            "splitters. Use pickle for anything else."
        )
    parts = zip(("parameters", "fields"), take_apart(value), strict=True)
    content = {
        part: {key: encode(item, arrays, key, name) for key, item in items.items()}
        for part, items in parts
        if items
    }
    return {"object": {"class": name, **content}}


def decode(value: Any, readers: Mapping[str, Callable[[Any], Any]]) -> Any:
    """Reverse `encode`. `readers` has a function for each kind: `READERS`, and one for "array"."""
    if isinstance(value, list):
        return [decode(item, readers) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "table":
        return dict(zip(*content, strict=True))
    if isinstance(content, dict) and "class" in content:
        content = {
            part: items if part == "class" else {k: decode(v, readers) for k, v in items.items()}
            for part, items in content.items()
        }
        return readers[kind](content)
    return readers[kind](decode(content, readers))


def _is_vocabulary(table: Mapping[Any, Any]) -> bool:
    return set(map(type, table)) == {str} and set(map(type, table.values())) == {int}


def _objects(items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items))  # `np.array` would make rows of any tuples


def _random_state(state: list[Any]) -> np.random.RandomState:
    random = np.random.RandomState()
    random.set_state(tuple(state))
    return random


def _sparse(kind: Any, parts: list[Any]) -> Any:
    matrix = kind(tuple(parts[:3]), shape=parts[3])
    matrix.check_format(full_check=True)  # compiled loops trust the indices
    return matrix


READERS: Mapping[str, Callable[[Any], Any]] = {
    "scalar": lambda values: values[()],
    "float": float,
    "tuple": tuple,
    "range": lambda ends: range(*ends),
    "dict": dict,
    "masked": lambda parts: np.ma.array(parts[0], mask=parts[1]),
    "objects": _objects,
    "reshaped": lambda parts: parts[0].reshape(parts[1]),
    "random": _random_state,
    "csr_array": lambda parts: _sparse(sp.csr_array, parts),
    "csr_matrix": lambda parts: _sparse(sp.csr_matrix, parts),
    "object": lambda o: put_together(o["class"], o.get("parameters", {}), o.get("fields", {})),
}
