"""The decorators that compile our loops. All Numba options, and caching, are set here."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from widemargin.compute.startup import Drafter, enable_caching

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Reordered sums vectorise. Infinities stay honoured: they are the bounds of a hard margin.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Without reference counts, threads that share an array do not fight over its counter.
    "_nrt": False,
}
_INNER_OPTIONS = {**_OPTIONS, "pipeline_class": Drafter}


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    It cannot allocate arrays: its caller passes in room for results. To other compiled code it
    is an `inner` function.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return dispatcher(*arguments)

    # Numba names its cache files after the function and watches that function's file alone.
    # With the digest in the name, an edit to a callee in another file also misses the cache.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles
        enable_caching(dispatcher)
    overload(call, jit_options=_INNER_OPTIONS, strict=False)(lambda *_: function)
    return cast(Function, call)


def inner(function: Function) -> Function:
    """Compile a function that compiled code calls. Python would run its source."""
    return cast(Function, register_jitable(**_INNER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Like `inner`, for a few lines that belong inside their caller's loop."""
    return cast(Function, register_jitable(forceinline=True, **_INNER_OPTIONS)(function))


def implements(
    interface: Callable[..., Any], kind: type, *, inlined: bool = False
) -> Callable[[Function], Function]:
    """Run this body for `interface` when its first argument is the NamedTuple `kind`."""

    def register(body: Function) -> Function:
        @functools.wraps(body)
        def choose(first: Any, *rest: Any) -> Function | None:
            return body if getattr(first, "instance_class", None) is kind else None

        overload(interface, jit_options={**_INNER_OPTIONS, "forceinline": inlined})(choose)
        return body

    return register


@functools.cache
def _source_digest(module: str) -> str:
    """Of a module and all that it imports from this package."""
    source = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (widemargin\.\w+\.[\w.]+) import", source, re.MULTILINE)
    callees = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + callees.encode()).hexdigest()[:12]
