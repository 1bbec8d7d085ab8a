"""The decorators that compile our loops. All Numba options, and caching, are set here."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from widemargin.compute.compile_events import CompileListener

Function = TypeVar("Function", bound=Callable[..., Any])

# With these releases we use Numba's internals to start sooner. Others get its public interface.
TESTED_RELEASES = ("0.68.",)
USES_INTERNALS = numba.__version__.startswith(TESTED_RELEASES)

# Reordered sums vectorise. Infinities stay honoured: they are the bounds of a hard margin.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_INNER_OPTIONS = dict(_OPTIONS)
if USES_INTERNALS:
    from widemargin.compute.code_cache import CodeCache
    from widemargin.compute.drafts import DraftCompiler, LeanCompiler
    from widemargin.compute.linking import link_calls

    # Without reference counts, threads that share an array do not fight over its counter.
    _OPTIONS |= {"_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": LeanCompiler}
    _INNER_OPTIONS = _OPTIONS | {"pipeline_class": DraftCompiler}

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^ *from (widemargin[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# These decide when and where code is compiled, but not what it does.
_NOT_IN_DIGEST = {"widemargin.compute.compile_events", "widemargin.compute.target"}

event.register("numba:compile", CompileListener())


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    It cannot allocate arrays, so its caller passes in buffers for results. To other compiled code
    it is a `separate` function.
    """
    return _compile_apart(function, _OPTIONS)


def separate(function: Function) -> Function:
    """Compile a long function once for all the compiled code that calls it. Python cannot."""
    return _compile_apart(function, _OPTIONS | {"no_cpython_wrapper": True})


def _compile_apart(function: Function, options: dict[str, Any]) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return dispatcher(*arguments)

    # Cache files are named after the function. With the digest in its name, an edit to a callee
    # in another file misses the cache. Code with bounds checks is kept apart in the same way.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    if numba.config.BOUNDSCHECK:
        function.__qualname__ += "_checked"
    dispatcher = numba.njit(nogil=True, **options)(function)
    if USES_INTERNALS:
        dispatcher._cache = CodeCache(function)
        link_calls(call, dispatcher)
    else:
        with contextlib.suppress(RuntimeError):  # no folder is writable: each process compiles
            dispatcher = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
        overload(call, jit_options=_INNER_OPTIONS, strict=False)(lambda *_: function)
    return cast(Function, call)


def inner(function: Function) -> Function:
    """Compile a function within each compiled one that calls it. Python would run its source."""
    return cast(Function, register_jitable(**_INNER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a few lines as `inner` does, and copy them into their caller's loop."""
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
    """Hash a module's source, with that of all it imports from this package."""
    source = _path_of(module).read_bytes()
    digest = hashlib.sha256(source)
    for origin, names in _IMPORT.findall(source.decode()):
        # A name is either something in the module `origin`, or a module in that package.
        members = [f"{origin}.{name}" for name in re.findall(r"\w+", names)]
        for imported in [origin] if _path_of(origin).is_file() else members:
            if imported not in _NOT_IN_DIGEST and _path_of(imported).is_file():
                digest.update(_source_digest(imported).encode())
    return digest.hexdigest()[:12]


def _path_of(module: str) -> Path:
    return _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
