"""Libraries that only some features need."""

import importlib
from typing import Any


class MissingExtraError(ImportError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> Any:
    """Import a module, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from widemargin's extra {extra!r}. "
            f'In its source folder, run: pip install ".[{extra}]"'
        ) from None
