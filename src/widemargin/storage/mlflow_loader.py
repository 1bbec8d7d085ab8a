"""Let MLflow load a model file: give this module's name as `loader_module`. No pickle is used."""

from typing import Any

from widemargin.storage.model_file import load


def _load_pyfunc(data_path: str) -> Any:
    """Return the model whose `predict` MLflow calls. MLflow fixes this function's name."""
    return load(data_path)
