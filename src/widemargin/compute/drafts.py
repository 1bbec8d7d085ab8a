"""A quicker compiler pipeline for code that only runs inside its callers.

Numba optimises and assembles every function, and then again within each caller. A draft skips
the first of these. This relies on Numba's internals.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _DraftLibrary(JITCodeLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to patch

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class DraftCompiler(Compiler):
    """Compiles to LLVM's intermediate code, and leaves optimising and assembling to callers."""

    def define_pipelines(self) -> Any:
        """Return Numba's usual pipelines, which now write into a draft library."""
        state = self.state
        state.library = _DraftLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()
