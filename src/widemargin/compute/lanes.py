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
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.target import has_avx512

LINE_BYTES = 64
MOST_LANES = 16  # a multiple of this is a whole number of lines in either precision
_WIDEST_LINES = 2 if has_avx512() else 1


def aligned_empty(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an array that starts on a cache line, so that no load straddles two."""
    return _aligned(np.empty(size + MOST_LANES, dtype))


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line."""
    return _aligned(np.zeros(size + MOST_LANES, dtype))


def _aligned(spare: NDArray[Any]) -> NDArray[Any]:
    start = -spare.__array_interface__["data"][0] % LINE_BYTES // spare.itemsize
    return spare[start : start - MOST_LANES]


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


def _shuffle(builder: Any, vector: Any, order: list[int], following: Any = None) -> Any:
    """Pick lanes from a vector, and from any that follows it."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector if following is None else following, mask)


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


def _call(builder: Any, name: str, *operands: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its first operand."""
    kind = ir.FunctionType(operands[0].type, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}", a, b, c)


def _exp2_coefficients(bits: int) -> list[float]:
    """Return a polynomial that is 2^x on [−½, ½] to the last digit or two, and exact at 0."""
    if bits == 64:
        return [math.log(2) ** k / math.factorial(k) for k in range(13)]
    x = np.cos(np.linspace(0, np.pi, 64)) / 2
    return [1.0, *np.polynomial.polynomial.polyfit(x, 2**x - 1, range(1, 6), w=2**-x)[1:].tolist()]


def _emit_exp2(builder: Any, x: Any) -> Any:
    """Emit 2^x for x ≤ 0: a polynomial for the fraction, and the rest into the exponent bits."""
    bits = LINE_BYTES * 8 // x.type.count
    # The floor keeps later products clear of subnormal numbers, which are very slow.
    mantissa, floor = (23, -60.0) if bits == 32 else (52, -500.0)

    def constant(value: float, kind: Any = x.type) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    def power(fraction: Any) -> Any:
        *terms, result = map(constant, _exp2_coefficients(bits))
        while terms:
            result = _emit_fma(builder, result, fraction, terms.pop())
        return result

    if has_avx512():  # which takes four instructions fewer
        word, name = ir.IntType(32), f"llvm.x86.avx512.mask.{{}}.p{'s' if bits == 32 else 'd'}.512"
        unmasked = constant(0.0), ir.IntType(x.type.count)(-1), word(4)
        x = _call(builder, name.format("range"), x, constant(floor), word(0b1110), *unmasked)
        fraction = _call(builder, name.format("reduce"), x, word(0b1000), *unmasked)
        whole = builder.fsub(x, fraction)
        return _call(builder, name.format("scalef"), power(fraction), whole, *unmasked)
    x = _emit_maximum(builder, x, constant(floor))
    x = _emit_where_greater(builder, constant(0.0), x, x, constant(0.0))
    # Adding 1.5·2^mantissa rounds x into the low bits. The fence hides the sum from the
    # optimiser, which would otherwise cancel it against the subtraction below.
    magic, fence = constant(1.5 * 2.0**mantissa), f"llvm.arithmetic.fence.v{x.type.count}f{bits}"
    rounded = _call(builder, fence, builder.fadd(x, magic))
    fraction = builder.fsub(x, _call(builder, fence, builder.fsub(rounded, magic)))
    integers = ir.VectorType(ir.IntType(bits), x.type.count)
    exponent = builder.shl(builder.bitcast(rounded, integers), constant(mantissa, integers))
    result = builder.add(builder.bitcast(power(fraction), integers), exponent)
    return builder.bitcast(result, x.type)


def _emit_byte_products(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    if not has_avx512() or a.type.element != ir.FloatType():
        return sums  # such code is never run
    binding.initialize_native_asmparser()
    words = ir.VectorType(ir.IntType(32), a.type.count)
    signed = builder.xor(builder.bitcast(a, words), ir.Constant(words, [0x80808080] * words.count))
    operands, parts = (sums, b, builder.bitcast(signed, a.type)), []
    for first in range(0, words.count, MOST_LANES):
        line = [_shuffle(builder, x, list(range(first, first + MOST_LANES))) for x in operands]
        # As text, the instruction is also in a wheel's code, which is built for any AVX-512.
        kind = ir.FunctionType(line[0].type, [line[0].type] * 3)
        parts.append(builder.asm(kind, "vpdpbusd $3, $2, $0", "=v,0,v,v", line, side_effect=False))
    return _shuffle(builder, parts[0], list(range(words.count)), parts[-1])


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
        return _shuffle(builder, lines[0], list(range(like.count)), lines[-1])

    return like(like, array, position, step), generate


@intrinsic
def transpose(typing: Any, source: Any, target: Any) -> Any:
    """Copy a square of as many lines as a line has lanes, and swap its rows and columns.

    Each side is a tuple (array, ids, step, shift), whose k-th line is at ids[k] · step + shift.
    """
    lanes = Lanes(source[0].dtype)
    count, half = lanes.count, lanes.count // 2
    zipped = [k // 2 + k % 2 * count for k in range(count)]

    def addresses(context: Any, builder: Any, kinds: Any, side: Any) -> Any:
        array, ids, step, shift = cgutils.unpack_tuple(builder, side)
        for k in range(count):
            place = context.get_constant(types.intp, k)
            own = _address(context, builder, types.void(kinds[1], types.intp), (ids, place), 1)
            position = builder.add(builder.mul(builder.load(own), step), shift)
            signature = types.void(kinds[0], types.intp)
            address = _address(context, builder, signature, (array, position), count)
            yield builder.bitcast(address, context.get_value_type(lanes).as_pointer())

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lines = [
            builder.load(address, align=4, typ=context.get_value_type(lanes))
            for address in addresses(context, builder, source, arguments[0])
        ]
        for _ in range(half.bit_length()):  # each perfect shuffle moves one bit of the position
            lines = [
                _shuffle(builder, lines[k], [shift + lane for lane in zipped], lines[half + k])
                for k in range(half)
                for shift in (0, half)
            ]
        places = addresses(context, builder, target, arguments[1])
        for line, address in zip(lines, places, strict=True):
            builder.store(line, address, align=4)

    return types.void(source, target), generate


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
def add_byte_products(typing: Any, a: Any, b: Any, sums: Any) -> Any:
    """Return sums + Σ (a_k − 128) · b_k, for lanes of four bytes and `sums` of integers."""
    return _lanewise(_emit_byte_products, a, b, sums)


@intrinsic
def from_integers(typing: Any, values: Any) -> Any:
    """Convert lanes whose bits are integers."""
    words = ir.VectorType(ir.IntType(values.dtype.bitwidth), values.count)
    return _lanewise(lambda b, x: b.sitofp(b.bitcast(x, words), x.type), values)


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
    """Return 2^x to the last digit or two. Where x > 0, it is some value up to 1."""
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
