"""One cache line of floats as a value in compiled code: 16 float32 or 8 float64 lanes.

LLVM does not vectorise `exp`, an argmax or a block of running sums by itself. Given a
vector type, it maps each operation here onto whatever registers the processor has.
Positions are flat offsets into C-ordered arrays, checked only under NUMBA_BOUNDSCHECK=1.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.target import has_avx512

LINE_BYTES = 64
MOST_LANES = 16  # a multiple of this is a whole number of lines in either precision
_WIDEST_LINES = 2 if has_avx512() else 1


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no load straddles two."""
    spare = np.zeros(size + MOST_LANES, dtype)
    start = -spare.__array_interface__["data"][0] % LINE_BYTES // spare.itemsize
    return spare[start : start + size]


class Lanes(types.Type):
    """Numba's type for one line of `dtype`, or for several as one value."""

    def __init__(self, dtype: Any, lines: int = 1) -> None:
        self.dtype = dtype
        self.count = lines * LINE_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """Point at `count` values from `arguments[0].flat[arguments[1]]` on."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    position = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck and count:
        for end in (position, builder.add(position, position.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [position])


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    address = _address(context, builder, signature, arguments, vector.count)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _widen(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    """Pass lanes through, and repeat a scalar in every lane."""
    if isinstance(given, Lanes):
        return value
    scalar = context.cast(builder, value, given, lanes.dtype)
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * lanes.count)


def _lanewise(emit: Callable[..., Any], *operands: Any) -> Any:
    """Type and generate an operation on lanes, any of whose operands may be a scalar."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair, lanes) for pair in pairs))

    return lanes(*operands), generate


def _across(emit: Callable[..., Any], lanes: Lanes) -> Any:
    """Type and generate a reduction of all lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while (half := vector.type.count // 2) > 0:
            low = _shuffle(builder, vector, list(range(half)))
            high = _shuffle(builder, vector, list(range(half, 2 * half)))
            vector = emit(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate


def _emit_where_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return _emit_where_greater(builder, a, b, a, b)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}"
    kind = ir.FunctionType(a.type, [a.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


def _emit_exp2(builder: Any, x: Any) -> Any:
    """Emit 2^x for x ≤ 0: a polynomial for the fraction, and the rest into the exponent bits."""
    bits = LINE_BYTES * 8 // x.type.count
    # The floor keeps later products clear of subnormal numbers, which are very slow.
    mantissa, degree, floor = (23, 6, -60.0) if bits == 32 else (52, 12, -500.0)
    integers = ir.VectorType(ir.IntType(bits), x.type.count)

    def constant(value: float, kind: Any = x.type) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    x = _emit_maximum(builder, x, constant(floor))
    x = _emit_where_greater(builder, constant(0.0), x, x, constant(0.0))
    # Adding 1.5·2^mantissa rounds x into the low bits. The fence hides the sum from the
    # optimiser, which would otherwise cancel it against the subtraction below.
    magic = constant(1.5 * 2.0**mantissa)
    name = f"llvm.arithmetic.fence.v{x.type.count}f{bits}"
    fence = cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name)
    rounded = builder.call(fence, [builder.fadd(x, magic)])
    fraction = builder.fsub(x, builder.call(fence, [builder.fsub(rounded, magic)]))
    terms = [constant(math.log(2) ** k / math.factorial(k)) for k in range(degree + 1)]
    power = terms.pop()
    while terms:
        power = _emit_fma(builder, power, fraction, terms.pop())
    exponent = builder.shl(builder.bitcast(rounded, integers), constant(mantissa, integers))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)


@intrinsic
def width(typing: Any, array: Any) -> Any:
    """Return the number of lanes of this value, or for this array's dtype, as a constant."""
    count = (array if isinstance(array, Lanes) else Lanes(array.dtype)).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def at(typing: Any, array: Any, position: Any) -> Any:
    """Return `array.flat[position]`, without the test for a negative position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 1)
        return context.unpack_value(builder, array.dtype, address)

    return array.dtype(array, position), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start to fetch the line that holds `array.flat[position]`; any position is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        address = _address(context, builder, signature, arguments, 0)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])

    return types.void(array, position), generate


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """Read the line of values that starts at `position`."""
    return Lanes(array.dtype)(array, position), _emit_load


@intrinsic
def store(typing: Any, array: Any, position: Any, values: Any) -> Any:
    """Write a line of values from `position` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, values.count)
        line = builder.bitcast(address, arguments[2].type.as_pointer())
        builder.store(arguments[2], line, align=4)

    return types.void(array, position, values), generate


@intrinsic
def widest(typing: Any, line: Any) -> Any:
    """Return zeros in two lines if the registers hold six such values, or else in one line."""
    lanes = Lanes(line.dtype, _WIDEST_LINES)
    return lanes(line), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def load_lines(typing: Any, like: Any, array: Any, position: Any, step: Any) -> Any:
    """Read as many lines as `like` has: one at `position`, and any second `step` further on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, values, first, further = arguments
        lines = [
            _emit_load(context, builder, Lanes(array.dtype)(array, position), (values, each))
            for each in (first, builder.add(first, further))[
                : like.count // Lanes(like.dtype).count
            ]
        ]
        order = ir.Constant(ir.VectorType(ir.IntType(32), like.count), list(range(like.count)))
        return builder.shuffle_vector(lines[0], lines[-1], order)

    return like(like, array, position, step), generate


@intrinsic
def full(typing: Any, like: Any, value: Any) -> Any:
    """Repeat `value` in every lane, in the dtype of the array `like`."""
    lanes = Lanes(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widen(context, builder, arguments[1], signature.args[1], lanes)

    return lanes(like, value), generate


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c in each lane."""
    return _lanewise(_emit_fma, a, b, c)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Return the larger of a and b in each lane."""
    return _lanewise(_emit_maximum, a, b)


@intrinsic
def where_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Take `then` in the lanes where a > b, and `otherwise` in the rest."""
    return _lanewise(_emit_where_greater, a, b, then, otherwise)


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    """Return 2^min(x, 0), to the last digit or two."""
    return _lanewise(_emit_exp2, x)


@intrinsic
def total(typing: Any, values: Any) -> Any:
    """Return the sum of the lanes."""
    return _across(lambda builder, a, b: builder.fadd(a, b), values)


@intrinsic
def largest(typing: Any, values: Any) -> Any:
    """Return the maximum of the lanes."""
    return _across(_emit_maximum, values)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @type_callable(symbol)
    def result(typing: Any) -> Any:
        return lambda a, b: next((each for each in (a, b) if isinstance(each, Lanes)), None)

    @lower_builtin(symbol, Lanes, Lanes)
    @lower_builtin(symbol, Lanes, types.Number)
    @lower_builtin(symbol, types.Number, Lanes)
    def apply(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        generate = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y), *signature.args)[1]
        return generate(context, builder, signature, arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
