"""Shorten Numba's start. This file alone leans on its internals, hence the cap on its version."""

import gc
import logging
from types import SimpleNamespace
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _QuickCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def enable_caching(dispatcher: Any) -> None:
    """As Numba's own, but a hit does not set up the compiler, which outlasts most fits."""
    dispatcher._cache = _QuickCache(dispatcher.py_func)


class _Draft(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to patch

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Drafter(Compiler):
    """For code that only runs inside its callers. It leaves optimising and assembling to them."""

    def define_pipelines(self) -> Any:
        """Numba's usual ones."""
        state = self.state
        state.library = _Draft(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _Watcher(event.Listener):
    """Logs our first compilation, which would look like a slow fit, and holds off the collector."""

    told, depth, collecting = False, 0, False

    def on_start(self, happening: Any) -> None:
        if self._is_ours(happening):
            self.depth += 1
            if self.depth == 1:
                self.collecting = gc.isenabled()
                gc.disable()
            if not self.told:
                self.told = True
                logging.getLogger("widemargin").info(
                    "Compiling. The result is kept for later runs."
                )

    def on_end(self, happening: Any) -> None:
        if self._is_ours(happening):
            self.depth -= 1
            if self.depth == 0 and self.collecting:
                gc.enable()

    @staticmethod
    def _is_ours(happening: Any) -> bool:
        return str(happening.data["dispatcher"].py_func.__module__).startswith("widemargin.")


event.register("numba:compile", _Watcher())
