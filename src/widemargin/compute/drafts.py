"""Quicker compiler pipelines, for code that is plain loops and counts no references.

Numba optimises every function three times, assembles it, and does all that again within each
caller. Here a draft is left to its callers, and finished code is optimised once. This relies on
Numba's internals.
"""

from types import SimpleNamespace
from typing import Any, ClassVar

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Numba's passes for closures, contexts, array expressions and literal loops, which we do not use.
_IDLE_PASSES = frozenset(
    [
        *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables"),
        *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass"),
        *("RewriteDynamicRaises", "NopythonRewrites", "AnnotateTypes"),
    ]
)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _DraftLibrary(_Library):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to patch

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LeanCompiler(Compiler):
    """Compiles to machine code."""

    library: ClassVar[type[_Library]] = _Library

    def define_pipelines(self) -> Any:
        """Return Numba's usual pipeline less its idle passes, to write into our own library."""
        state, (pipeline,) = self.state, super().define_pipelines()
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class DraftCompiler(LeanCompiler):
    """Compiles to LLVM's intermediate code, and leaves optimising and assembling to callers."""

    library = _DraftLibrary
