"""Calls from one compiled function to the machine code of another.

Numba copies a callee into each caller, and optimises it there once more. Here a caller holds only
the callee's name, so a large loop is compiled once for all. This relies on Numba's internals.
"""

import hashlib
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class Link(NamedTuple):
    """One signature of a compiled function."""

    module: str
    name: str  # which identifies its source, too
    arguments: tuple[Any, ...]

    @property
    def symbol(self) -> str:
        """Its name in machine code, which is the same in every process."""
        return f"{self.name}.{hashlib.sha256(str(self).encode()).hexdigest()[:16]}"

    def resolve(self) -> Any:
        """Load or compile the code, publish its address, and return its signature."""
        importlib.import_module(self.module)
        dispatcher = _dispatchers[self.module, self.name]
        dispatcher.compile(self.arguments)
        code = dispatcher.overloads[self.arguments]
        address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        binding.add_symbol(self.symbol, address)
        _resolved[self.symbol] = self
        return code.signature


_dispatchers: dict[tuple[str, str], Any] = {}
_resolved: dict[str, Link] = {}


def links_of(library: Any) -> list[Link]:
    """List what must be resolved before this code is loaded."""
    names = (function.name for function in library._final_module.functions)
    return [_resolved[name] for name in names if name in _resolved]


def link_calls(name: Callable[..., Any], dispatcher: Any) -> None:
    """Make compiled code that calls `name` jump to the dispatcher's code."""
    place = dispatcher.py_func.__module__, dispatcher.py_func.__qualname__
    _dispatchers[place] = dispatcher

    class Template(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return Link(*place, tuple(map(types.unliteral, arguments))).resolve()

    infer_global(name, types.Function(Template))

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, kinds = context.call_conv, (signature.return_type, signature.args)
        symbol = Link(*place, signature.args).symbol
        callee = cgutils.get_or_insert_function(
            builder.module, convention.get_function_type(*kinds), symbol
        )
        status, result = convention.call_function(builder, callee, *kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result
