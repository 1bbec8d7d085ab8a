"""The decorators that compile our loops. All Numba options, and caching, are set here."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    # Reordered sums vectorise. Infinities stay honoured: they are the bounds of a hard margin.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Without reference counts, threads that share an array do not fight over its counter.
    "_nrt": False,
}


class _Announcer(event.Listener):
    """Logs the first compilation, which would otherwise look like a slow fit."""

    told = False

    def on_start(self, happening: Any) -> None:
        ours = happening.data["dispatcher"].py_func.__module__.startswith("widemargin.")
        if ours and not self.told:
            self.told = True
            logging.getLogger("widemargin").info("Compiling. The result is kept for later runs.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    It cannot allocate arrays: its caller passes in room for results.
    """
    # Numba names its cache files after the function and watches that function's file alone.
    # With the digest in the name, an edit to a callee in another file also misses the cache.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Like `inner`, for a few lines that belong inside their caller's loop."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )


def implements(
    interface: Callable[..., Any], kind: type, *, inlined: bool = False
) -> Callable[[Function], Function]:
    """Run this body for `interface` when its first argument is the NamedTuple `kind`."""

    def register(body: Function) -> Function:
        @functools.wraps(body)
        def choose(first: Any, *rest: Any) -> Function | None:
            return body if getattr(first, "instance_class", None) is kind else None

        overload(interface, jit_options={**_OPTIONS, "forceinline": inlined})(choose)
        return body

    return register


@functools.cache
def _source_digest(module: str) -> str:
    """Of a module and all that it imports from this package."""
    source = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"^from (widemargin\.\w+\.[\w.]+) import", source, re.MULTILINE)
    callees = "".join(_source_digest(name.decode()) for name in imported)
    return hashlib.sha256(source + callees.encode()).hexdigest()[:12]
