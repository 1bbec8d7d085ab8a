"""The disk cache of compiled code, which takes the place of Numba's own.

Each signature of a function has one file, named after all that its code depends on. There is no
index, so processes can fill the cache side by side. Folders are read even if they cannot be
written, and a file that fails its checksum is compiled again. This relies on Numba's internals.
"""

import contextlib
import hashlib
import pickle
import pkgutil
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult

from widemargin.compute.linking import links_of
from widemargin.compute.target import portable_targets

BUNDLED_FOLDER = Path(__file__).parents[1] / "machine_code"  # only a wheel has it
_CHECKSUM_BYTES = 4
_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__


class CodeCache(caching.NullCache):
    """Loads and saves one function's code. Its `__qualname__` must identify its source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the code for a signature, or None. A hit does not set up the compiler."""
        triple, *processor = target_context.codegen().magic_tuple()
        own_name = self._file_name(sig, triple, *processor)
        paths = [folder / own_name for folder in self._folders()]
        # Only the best level will do: vector widths must agree with code that is compiled here.
        for target in portable_targets()[:1]:
            paths.append(BUNDLED_FOLDER / self._file_name(sig, triple, target, ""))
        for path in paths:
            if payload := _read_checked(path):
                links, code = pickle.loads(payload)
                for link in links:
                    link.resolve()
                return CompileResult._rebuild(target_context, *code)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Write the code into the first folder that takes it, if there is one."""
        if data.library.has_dynamic_globals:  # it holds addresses of this process
            return
        name = self._file_name(sig, *data.codegen.magic_tuple())
        payload = serialize.dumps((links_of(data.library), data._reduce()))
        for folder in self._folders():
            with contextlib.suppress(OSError):
                _write_checked(folder / name, payload)
                return

    def _file_name(self, signature: Any, triple: str, processor: str, features: str) -> str:
        function = self._function
        key = str(signature), function.__code__.co_firstlineno, triple, processor, features
        digest = hashlib.sha256(repr((key, _VERSIONS)).encode()).hexdigest()[:16]
        module = function.__module__.removeprefix("widemargin.")
        return f"{module}.{function.__qualname__}.{digest}.nbc"

    def _folders(self) -> Iterator[Path]:
        """Yield the folders of Numba's locators, in its order."""
        names = numba.config.CACHE_LOCATOR_CLASSES or "InTreeCacheLocator,UserWideCacheLocator"
        if numba.config.CACHE_DIR and not numba.config.CACHE_LOCATOR_CLASSES:
            names = f"UserProvidedCacheLocator,{names}"
        for name in map(str.strip, names.split(",")):
            locator = pkgutil.resolve_name(name) if "." in name else getattr(caching, name)
            source = self._function.__code__.co_filename
            yield Path(locator(self._function, source).get_cache_path())


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES)


def _read_checked(path: Path) -> bytes:
    """Return a file's payload, which is empty if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return b""
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(payload) else b""


def _write_checked(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(_checksum(payload) + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
