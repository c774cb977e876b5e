"""Explicit float32 and float64 vectors for Numba.

LLVM maps a vector onto the registers that the CPU has, so one source serves AVX-512, AVX2 and
NEON. Vectors take + - * /, comparisons and `abs`; a scalar operand is spread over the lanes. Masks
take & | ~.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_INT = ir.IntType(32)


class Vector(types.Type):
    """A `mask` has a bit for each lane, and selects between vectors of its width."""

    def __init__(self, lanes: int, mask: bool = False, double: bool = False) -> None:
        self.lanes, self.mask, self.double = lanes, mask, double
        number = ir.DoubleType() if double else ir.FloatType()
        self.llvm = ir.VectorType(ir.IntType(1) if mask else number, lanes)
        super().__init__(f"{'Mask' if mask else 'Vector'}{lanes}x{64 if double else 32}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def spread(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    """An LLVM scalar of any type in every lane."""
    blank = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    first = builder.insert_element(blank, scalar, _INT(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, lanes)(None))


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    number = context.cast(builder, value, kind, types.float64 if like.double else types.float32)
    return spread(builder, number, like.lanes)


def _lanewise(function: Any, arity: int, build: Callable[..., Any], mask: bool = False) -> Any:
    """Teach Numba `function` on vectors, as `build(builder, *operands)`."""

    def result(*kinds: Any) -> Vector | None:
        like = next((kind for kind in kinds if isinstance(kind, Vector)), None)
        return None if like is None else Vector(like.lanes, mask, like.double)

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda _: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        like, pairs = signature.return_type, zip(values, signature.args, strict=True)
        return build(builder, *(_as_vector(context, builder, *pair, like) for pair in pairs))

    for kinds in product((Vector, types.Number, types.Boolean), repeat=arity):
        if Vector in kinds:
            lower_builtin(function, *kinds)(lower)
    return function


def _operation(arity: int, build: Callable[..., Any]) -> Any:
    return _lanewise(lambda *operands: None, arity, build)


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, v: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.v{v.type.count}f{_format(v)[0]}", v.type, v)

    return build


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, _arithmetic(_code))
    _lanewise(getattr(operator, f"i{_name}"), 2, _arithmetic(_code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), 2, _comparison(_code), mask=True)
_lanewise(operator.and_, 2, lambda builder, a, b: builder.and_(a, b), mask=True)
_lanewise(operator.or_, 2, lambda builder, a, b: builder.or_(a, b), mask=True)
_lanewise(operator.invert, 1, lambda builder, a: builder.not_(a), mask=True)
_lanewise(operator.neg, 1, lambda builder, v: builder.fneg(v))
_lanewise(abs, 1, _llvm("fabs"))


def _format(v: Any) -> tuple[int, int, int]:
    """The bits in all, the bits of the fraction, and the exponent's bias."""
    return (64, 52, 1023) if v.type.element == ir.DoubleType() else (32, 23, 127)


def _power_of_two(builder: Any, n: Any) -> Any:
    bits, fraction, bias = _format(n)
    integers = ir.VectorType(ir.IntType(bits), n.type.count)
    # Adding 1.5 × 2^fraction leaves a whole number in the low bits, and is defined for NaN too.
    low = builder.bitcast(builder.fadd(n, n.type(1.5 * 2**fraction + bias)), integers)
    return builder.bitcast(builder.shl(low, integers(fraction)), n.type)


def _centred(builder: Any, v: Any) -> tuple[Any, Any]:
    """The bits of v, moved so that the exponent steps at √2 and not at 2, and the bits of √½."""
    bits, fraction, bias = _format(v)
    integers = ir.VectorType(ir.IntType(bits), v.type.count)
    step = round((2 - math.sqrt(2)) * 2**fraction)
    moved = builder.add(builder.bitcast(v, integers), integers(step))
    return moved, integers((bias << fraction) - step)


def _exponent(builder: Any, v: Any) -> Any:
    _, fraction, bias = _format(v)
    moved, _ = _centred(builder, v)
    # AVX2 cannot convert 64-bit integers, so the field is placed in the low bits of 2^fraction.
    field = builder.lshr(moved, moved.type(fraction))
    shifted = builder.or_(field, moved.type((bias + fraction) << fraction))
    return builder.fsub(builder.bitcast(shifted, v.type), v.type(2.0**fraction + bias))


def _mantissa(builder: Any, v: Any) -> Any:
    moved, root_half = _centred(builder, v)
    low = builder.and_(moved, moved.type(2 ** _format(v)[1] - 1))
    return builder.bitcast(builder.add(low, root_half), v.type)


sqrt = _operation(1, _llvm("sqrt"))
nearest = _operation(1, _llvm("rint"))
# Of a whole number. Just out of range it gives 0 or infinity.
power_of_two = _operation(1, _power_of_two)
# A positive normal number is mantissa × 2^exponent, with the mantissa between √½ and √2.
exponent = _operation(1, _exponent)
mantissa = _operation(1, _mantissa)
where = _operation(3, lambda builder, mask, a, b: builder.select(mask, a, b))


def vector_address(
    context: Any, builder: Any, kind: Any, array: Any, offset: Any, vector: Any
) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.llvm.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`LANES` numbers at a flat offset of a contiguous float32 array, unchecked."""
    if array.dtype != types.float32:
        return None
    vector = Vector(LANES)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = vector_address(context, builder, array, values[0], values[1], vector)
        return builder.load(address, align=4, typ=vector.llvm)

    return vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = vector_address(context, builder, array, values[0], values[1], vector)
        builder.store(values[2], address, align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, vector), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset, which may lie outside the array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch", ir.VoidType(), address, *map(_INT, (0, 3, 1)))
        return context.get_dummy_value()

    return types.void(array, types.intp), build


@intrinsic
def transpose_block(_: Any, out: Any, to: Any, pitch: Any, a: Any, at: Any, step: Any) -> Any:
    """8 × 8 numbers of `a`, in rows `step` apart from `at`, to the columns of a block of `out`."""
    row = Vector(8)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def address(first: int, index: int) -> Any:
            array, start, stride = values[first : first + 3]
            offset = builder.add(start, builder.mul(stride, stride.type(index)))
            return vector_address(context, builder, a, array, offset, row)

        rows = [builder.load(address(3, i), align=4, typ=row.llvm) for i in range(8)]
        for bit in (1, 2, 4):  # each round swaps one bit of the row's number with the lane's
            low = [lane - bit + 8 if lane & bit else lane for lane in range(8)]
            picks = [ir.VectorType(_INT, 8)([_INT(p + up) for p in low]) for up in (0, bit)]
            rows = [
                builder.shuffle_vector(rows[i & ~bit], rows[i | bit], picks[bool(i & bit)])
                for i in range(8)
            ]
        for i, vector in enumerate(rows):
            builder.store(vector, address(0, i), align=4)
        return context.get_dummy_value()

    return types.void(out, types.intp, types.intp, a, types.intp, types.intp), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in each of `LANES` lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], value, Vector(LANES))

    return Vector(LANES)(value), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a power of two of lanes, in the same order on every CPU."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        v = values[0]
        while (half := v.type.count // 2) > 0:
            picks = ([_INT(start + lane) for lane in range(half)] for start in (0, half))
            halves = (builder.shuffle_vector(v, v, ir.VectorType(_INT, half)(p)) for p in picks)
            v = builder.fadd(*halves)
        return builder.extract_element(v, _INT(0))

    return (types.float64 if vector.double else types.float32)(vector), build
