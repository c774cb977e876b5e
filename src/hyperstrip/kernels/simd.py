"""Explicit float32 vectors for Numba.

LLVM maps a vector onto the registers that the CPU has, so one source serves AVX-512, AVX2 and
NEON. Vectors take + - * /, comparisons and `abs`; a scalar operand is spread over the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int, mask: bool = False) -> None:
        self.lanes, self.mask = lanes, mask
        self.llvm = ir.VectorType(ir.IntType(1) if mask else _FLOAT, lanes)
        super().__init__(f"{'Mask' if mask else 'Vector'}{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(Vector(lanes).llvm, ir.Undefined)
    first = builder.insert_element(
        blank, context.cast(builder, value, kind, types.float32), _INT(0)
    )
    return builder.shuffle_vector(first, blank, ir.VectorType(_INT, lanes)(None))


def _lanewise(function: Any, arity: int, build: Callable[..., Any], mask: bool = False) -> Any:
    """Teach Numba `function` on vectors, as `build(builder, *operands)`."""

    def result(*kinds: Any) -> Vector | None:
        lanes = [kind.lanes for kind in kinds if isinstance(kind, Vector)]
        return Vector(lanes[0], mask) if lanes else None

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda _: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, pairs = signature.return_type.lanes, zip(values, signature.args, strict=True)
        return build(builder, *(_spread(context, builder, *pair, lanes) for pair in pairs))

    operand = (Vector, types.Number, types.Boolean)
    for first in operand:
        if arity == 1 and first is Vector:
            lower_builtin(function, first)(lower)
        for second in operand if arity > 1 else ():
            if arity == 3:
                lower_builtin(function, Vector, first, second)(lower)
            elif Vector in (first, second):
                lower_builtin(function, first, second)(lower)
    return function


def _operation(arity: int, build: Callable[..., Any]) -> Any:
    return _lanewise(lambda *operands: None, arity, build)


def _llvm(name: str) -> Callable[..., Any]:
    def build(builder: Any, v: Any) -> Any:
        kind = ir.FunctionType(v.type, [v.type])
        full_name = f"llvm.{name}.v{v.type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [v])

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
_lanewise(operator.neg, 1, lambda builder, v: builder.fneg(v))
_lanewise(abs, 1, _llvm("fabs"))


def _integers(v: Any, value: int | None = None) -> Any:
    kind = ir.VectorType(_INT, v.type.count)
    return kind if value is None else kind([_INT(value)] * v.type.count)


def _power_of_two(builder: Any, n: Any) -> Any:
    # Adding 1.5 * 2^23 leaves a whole number in the low bits, and is defined for NaN too.
    low = builder.bitcast(
        builder.fadd(n, n.type([_FLOAT(12583039.0)] * n.type.count)), _integers(n)
    )
    return builder.bitcast(builder.shl(low, _integers(n, 23)), n.type)


def _exponent(builder: Any, v: Any) -> Any:
    biased = builder.lshr(builder.bitcast(v, _integers(v)), _integers(v, 23))
    return builder.sitofp(builder.sub(biased, _integers(v, 127)), v.type)


sqrt = _operation(1, _llvm("sqrt"))
nearest = _operation(1, _llvm("rint"))
power_of_two = _operation(1, _power_of_two)  # of a whole number; -127 gives 0 and 128 infinity
exponent = _operation(1, _exponent)  # floor(log2(v)) of a positive normal number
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
def splat(_: Any, value: Any) -> Any:
    """`value` in each of `LANES` lanes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], value, LANES)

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

    return types.float32(vector), build
