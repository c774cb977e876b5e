"""Teaches the operations of `simd` to float64 vectors, so that one kernel serves both widths."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from hyperstrip.kernels import simd

_FLOATS = ir.VectorType(ir.DoubleType(), simd.LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), simd.LANES)


class Doubles(types.Type):
    def __init__(self, mask: bool = False) -> None:
        self.llvm = ir.VectorType(ir.IntType(1), simd.LANES) if mask else _FLOATS
        super().__init__("DoubleMask" if mask else "Doubles")


@register_model(Doubles)
class _DoublesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Doubles) -> None:
        super().__init__(manager, kind, kind.llvm)


def spread(builder: Any, scalar: Any) -> Any:
    """An LLVM scalar of any type in every lane."""
    blank, index = ir.VectorType(scalar.type, simd.LANES)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(blank, scalar, index(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(index, simd.LANES)(None))


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _teach(function: Any, arity: int, build: Callable[..., Any], mask: bool = False) -> None:
    def result(*kinds: Any) -> Doubles | None:
        return Doubles(mask) if any(isinstance(kind, Doubles) for kind in kinds) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def vector(value: Any, kind: Any) -> Any:
            if isinstance(kind, Doubles):
                return value
            return spread(builder, context.cast(builder, value, kind, types.float64))

        return build(builder, *map(vector, values, signature.args))

    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a)}
    type_callable(function)(lambda _: typers[arity])
    for kinds in product((Doubles, types.Number), repeat=arity):
        if Doubles in kinds:
            lower_builtin(function, *kinds)(lower)


def _power_of_two(builder: Any, n: Any) -> Any:
    biased = builder.bitcast(builder.fadd(n, _FLOATS(1.5 * 2**52 + 1023)), _INTEGERS)
    return builder.bitcast(builder.shl(biased, _INTEGERS(52)), _FLOATS)


def _exponent(builder: Any, v: Any) -> Any:
    # AVX2 cannot convert 64-bit integers, so the field is placed in the low bits of 2^52.
    field = builder.lshr(builder.bitcast(v, _INTEGERS), _INTEGERS(52))
    shifted = builder.bitcast(builder.or_(field, _INTEGERS((1023 + 52) << 52)), _FLOATS)
    return builder.fsub(shifted, _FLOATS(2.0**52 + 1023))


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _teach(getattr(operator, _name), 2, simd._arithmetic(_code))
for _name, _code in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _teach(getattr(operator, _name), 2, simd._comparison(_code), mask=True)
_teach(operator.neg, 1, lambda builder, v: builder.fneg(v))
_teach(abs, 1, lambda builder, v: call_llvm(builder, f"llvm.fabs.v{simd.LANES}f64", _FLOATS, v))
_teach(simd.nearest, 1, lambda b, v: call_llvm(b, f"llvm.rint.v{simd.LANES}f64", _FLOATS, v))
_teach(simd.where, 3, lambda builder, mask, a, b: builder.select(mask, a, b))
_teach(simd.power_of_two, 1, _power_of_two)
_teach(simd.exponent, 1, _exponent)
