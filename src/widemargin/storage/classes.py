"""The classes that a model file can hold, and the named fields that it keeps of each.

A value (a dataclass or a NamedTuple) is its fields. An estimator is its constructor's parameters
and the fitted attributes that its class annotates. Nothing else of an object is stored.
"""

import dataclasses
import functools
import importlib
import inspect
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats

_BY_MODULE = {
    "widemargin": [n for n in importlib.import_module("widemargin").__all__ if n[0].isupper()],
    "widemargin.estimators.sgd": ["RecentScores", "RunningSums"],
    "widemargin.estimators.updates.batch": ["Batch"],
    "widemargin.estimators.updates.updating": ["Pending"],
    "widemargin.features.embedding": ["Embedder"],
    "widemargin.features.encoder": ["Encoder"],
    "widemargin.features.fields": ["Fields"],
    "widemargin.features.profile": ["Profile"],
    "widemargin.features.metric.maps": ["LevelMap", "NumberMaps"],
    "widemargin.features.provenance": ["Provenance"],
    "widemargin.features.schema": ["Schema"],
    "widemargin.features.text": ["Bag"],
    "widemargin.kernels.functions": ["Kernel"],
    "widemargin.models.calibrator": ["Calibrator"],
    "widemargin.models.coding": ["ClassCoding"],
    "widemargin.models.kernel": ["CustomKernelModel", "KernelModel"],
    "widemargin.models.linear": ["LinearModel"],
    "widemargin.models.support": ["Support"],
    "widemargin.online.learners": ["Learners"],
    "widemargin.online.monitor": ["Monitor"],
    "widemargin.selection.novelty": ["NoveltyDetector"],
    "widemargin.selection.scaled": ["ScaledRegressor", "TargetScale"],
    "sklearn.impute": ["SimpleImputer"],
    "sklearn.model_selection": [
        *("GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut"),
        *("LeavePGroupsOut", "LeavePOut", "PredefinedSplit", "RepeatedKFold", "ShuffleSplit"),
        *("RepeatedStratifiedKFold", "StratifiedGroupKFold", "StratifiedKFold"),
        *("StratifiedShuffleSplit", "TimeSeriesSplit"),
    ],
    "sklearn.pipeline": ["Pipeline"],
    "sklearn.preprocessing": [
        *("MaxAbsScaler", "MinMaxScaler", "Normalizer", "RobustScaler", "StandardScaler")
    ],
}
OUTPUT = "transform_output"  # the field for what a transformer's `set_output` has chosen
MODULES = {name: module for module, names in _BY_MODULE.items() for name in names}

# scikit-learn annotates nothing, so these are the documented attributes of its transformers.
_FOREIGN_FIELDS: dict[str, Any] = {
    "n_features_in_": int,
    "feature_names_in_": NDArray[Any],
    "n_samples_seen_": Any,
    "statistics_": NDArray[Any],
    "indicator_": Any,
    **dict.fromkeys(["center_", "mean_", "var_", "scale_", "min_", "max_abs_"], Floats | None),
    **dict.fromkeys(["data_min_", "data_max_", "data_range_"], Floats),
}


def class_named(name: str) -> Any:
    """Return a class from the fixed list."""
    if name not in MODULES:
        raise ValueError(f"it names the class {name!r}, which this release does not load")
    return getattr(importlib.import_module(MODULES[name]), name)


def take_apart(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an object's parameters and its fields."""
    kind: Any = type(value)
    if _is_value(kind):
        parameters, fields = {}, {name: getattr(value, name) for name in _field_types(kind)}
    else:
        own = getattr(value, "cvargs", {}) | vars(value)  # a repeated splitter keeps some there
        parameters = {name: own[name] for name in _parameter_names(kind)}
        fields = {name: own[name] for name in _field_types(kind) if name in own}
        if not kind.__module__.startswith("sklearn."):  # so that none of ours is lost unnoticed
            fields |= {name: own[name] for name in own if _is_fitted_name(name)}
    _check_types(kind, fields)
    if output := getattr(value, "_sklearn_output_config", {}).get("transform"):
        fields[OUTPUT] = output
    return parameters, fields


def put_together(name: str, parameters: dict[str, Any], fields: dict[str, Any]) -> Any:
    """Reverse `take_apart`. A value checks its own shapes when it is made."""
    kind, output = class_named(name), fields.pop(OUTPUT, None)
    _check_types(kind, fields)
    if _is_value(kind):
        return kind(**fields)
    made = kind(**parameters)
    if name == "SimpleImputer" and fields:
        _refit_imputer(made, fields["statistics_"])
    vars(made).update(fields)
    return made.set_output(transform=output) if output else made


def _refit_imputer(imputer: Any, statistics: NDArray[Any]) -> None:
    """Let the installed scikit-learn set whatever private attributes it needs."""
    words = any(isinstance(each, str) for each in statistics.tolist())
    dtype = object if words else statistics.dtype if statistics.dtype.kind == "f" else float
    imputer.fit(np.full((1, len(statistics)), "a" if words else np.pi, dtype))


def _is_value(kind: type) -> bool:
    record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    return record and not hasattr(kind, "get_params")


@functools.cache
def _parameter_names(kind: type) -> list[str]:
    return sorted(inspect.signature(kind).parameters)


@functools.cache
def _field_types(kind: type) -> dict[str, Any]:
    if kind.__module__.startswith("sklearn."):
        return _FOREIGN_FIELDS
    hints = typing.get_type_hints(kind)
    if _is_value(kind):
        return {name: hints[name] for name in _parameter_names(kind)}
    return {name: hints[name] for name in sorted(hints) if _is_fitted_name(name)}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _check_types(kind: type, fields: Mapping[str, Any]) -> None:
    hints = _field_types(kind)
    for name, value in fields.items():
        if name not in hints:
            raise ValueError(f"{kind.__name__} has no field {name!r}")
        if not _conforms(value, hints[name]):
            raise ValueError(f"{kind.__name__}'s {name} cannot be a {type(value).__name__}")


def _conforms(value: Any, hint: Any) -> bool:
    hint = getattr(hint, "__value__", hint) if typing.get_origin(hint) is None else hint
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, each) for each in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    origin = getattr(origin, "__value__", origin)  # NumPy's NDArray may be an alias statement
    origin = typing.get_origin(origin) or origin
    if hint is Any or not isinstance(origin, type):
        return True
    wider = {int: numbers.Integral, float: numbers.Real, bool: bool | np.bool_}
    if not isinstance(value, wider.get(origin, origin)):
        return False
    if arguments and isinstance(value, Mapping):
        return _all_conform(value, arguments[0]) and _all_conform(value.values(), arguments[1])
    if arguments and origin in (list, Sequence):
        return _all_conform(value, arguments[0])
    return True


def _all_conform(values: Any, hint: Any) -> bool:
    # The first test spares a vocabulary of a million words the second.
    return set(map(type, values)) <= {hint} or all(_conforms(each, hint) for each in values)
