"""SciPy's BLAS and LAPACK from compiled code: in place, and without the GIL.

Matrices are square or C-ordered, and symmetric ones live in their upper triangle, which
Fortran sees as the lower.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from widemargin.compute.arrays import Floats
from widemargin.compute.jit import compiled, inner

_LOWER, _PLAIN = ord("L"), ord("N")


def _routine(library: str, name: str) -> Any:
    """Wrap a Fortran routine. It takes a tuple of arguments, and returns the last one after."""
    symbol = f"widemargin_{name}"  # a name, unlike an address, may go into the disk cache
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def reference(context: Any, builder: Any, value: Any, kind: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        passed = types.int32 if isinstance(kind, types.Integer) else types.float64
        return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, passed))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, arguments[0]), signature.args[0], strict=True)
        pointers = [reference(context, builder, *pair) for pair in pairs]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)
        return builder.load(pointers[-1])

    @intrinsic
    def call(typing: Any, arguments: Any) -> Any:
        return types.int32(arguments), generate

    return call


_dsyrk = _routine("blas", "dsyrk")
_dpotrf = _routine("lapack", "dpotrf")
_dpotrs = _routine("lapack", "dpotrs")
_spotrf = _routine("lapack", "spotrf")
_spotri = _routine("lapack", "spotri")


@inner
def add_gram(rows: Floats, factor: float, into: Floats) -> None:
    """Add factor · rowsᵀ rows to the upper triangle of `into`."""
    size = len(into)
    _dsyrk((_LOWER, _PLAIN, size, len(rows), factor, rows, size, 1.0, into, size))


@inner
def factorise(matrix: Floats) -> bool:
    """Replace `matrix` by U with UᵀU = matrix. Return whether it was positive definite."""
    return bool(_dpotrf((_LOWER, len(matrix), matrix, len(matrix), 0)) == 0)


@inner
def solve_factorised(factor: Floats, vector: Floats) -> None:
    """Replace `vector` by (UᵀU)⁻¹ vector."""
    _dpotrs((_LOWER, len(factor), 1, factor, len(factor), vector, len(factor), 0))


@compiled
def invert(matrix: Floats) -> bool:
    """Replace a float32 matrix by its whole inverse. Return whether it was positive definite."""
    size = len(matrix)
    if _spotrf((_LOWER, size, matrix, size, 0)) != 0:
        return False
    _spotri((_LOWER, size, matrix, size, 0))
    for i in range(size):
        for j in range(i):
            matrix[i, j] = matrix[j, i]
    return True
