"""Exact support vector machines, with proof that each fit is the optimum."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.estimators.linear_svc import LinearSVC as LinearSVC
    from widemargin.estimators.svc import SVC as SVC

# Names load on first use, so that `widemargin --help` need not import scikit-learn or Numba.
_HOMES = {
    "LinearSVC": "estimators.linear_svc",
    "SVC": "estimators.svc",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
