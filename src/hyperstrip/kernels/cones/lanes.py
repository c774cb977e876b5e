"""Moves vectors between registers and a tensor's memory, in any of the four dtypes.

A tensor is an address and a `kind`: any pointer, whose type picks the code. Numba has no half
precision, so int16 stands for bf16 and uint16 for fp16. Both are read as fp32.
"""

import math
from typing import Any

import torch
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hyperstrip.kernels.simd import Vector, call_llvm, spread

LANES = 64
"""Several registers' worth. A power is a long chain of steps, and several chains can overlap."""


_BF16, _FP16 = types.int16, types.uint16
KINDS = {
    torch.float64: types.float64,
    torch.float32: types.float32,
    torch.bfloat16: _BF16,
    torch.float16: _FP16,
}
_SHORTS, _WORDS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (16, 32))
_HALVES, _FLOATS = ir.VectorType(ir.HalfType(), LANES), ir.VectorType(ir.FloatType(), LANES)


def _vector(kind: Any, mask: bool = False) -> Any:
    return Vector(LANES, mask, double=kind.dtype == types.float64)


def _widen(builder: Any, kind: Any, stored: Any) -> Any:
    if kind.dtype == _BF16:
        return builder.bitcast(builder.shl(builder.zext(stored, _WORDS), _WORDS(16)), _FLOATS)
    if kind.dtype == _FP16:
        return builder.fpext(builder.bitcast(stored, _HALVES), _FLOATS)
    return stored


def _narrow(builder: Any, kind: Any, v: Any) -> Any:
    if kind.dtype == _BF16:
        # To nearest, ties to even. A NaN stays one if its low bits are clear, as they are in any
        # that the CPU makes or that was read from bf16.
        bits = builder.bitcast(v, _WORDS)
        odd = builder.and_(builder.lshr(bits, _WORDS(16)), _WORDS(1))
        rounded = builder.add(bits, builder.add(odd, _WORDS(0x7FFF)))
        return builder.trunc(builder.lshr(rounded, _WORDS(16)), _SHORTS)
    if kind.dtype == _FP16:
        return builder.bitcast(builder.fptrunc(v, _HALVES), _SHORTS)
    return v


def _before(builder: Any, index: Any, stop: Any) -> Any:
    left = builder.sub(stop, index)
    left = builder.select(builder.icmp_signed("<", left, left.type(LANES)), left, left.type(LANES))
    left = spread(builder, builder.trunc(left, _WORDS.element), LANES)
    return builder.icmp_signed("<", _WORDS(list(range(LANES))), left)


def _locate(
    context: Any, builder: Any, kind: Any, address: Any, index: Any
) -> tuple[Any, Any, str]:
    """A pointer to the vector at `index`, its type in memory, and LLVM's name for that type."""
    element = context.get_data_type(kind.dtype)
    stored = ir.VectorType(element, LANES)
    pointer = builder.gep(builder.inttoptr(address, element.as_pointer()), [index])
    name = f"v{LANES}{element.intrinsic_name}.p0"
    return builder.bitcast(pointer, stored.as_pointer()), stored, name


def _whole_or_part(builder: Any, index: Any, stop: Any) -> Any:
    whole = builder.icmp_signed("<=", builder.add(index, index.type(LANES)), stop)
    return builder.if_else(whole, likely=True)


def load_stored(context: Any, builder: Any, kind: Any, address: Any, index: Any, stop: Any) -> Any:
    pointer, stored, name = _locate(context, builder, kind, address, index)
    with _whole_or_part(builder, index, stop) as (whole, part):
        with whole:
            everything = builder.load(pointer, align=1, typ=stored), builder.block
        with part:
            operands = pointer, _WORDS.element(1), _before(builder, index, stop), stored(None)
            some = call_llvm(builder, f"llvm.masked.load.{name}", stored, *operands), builder.block
    loaded = builder.phi(stored)
    loaded.add_incoming(*everything)
    loaded.add_incoming(*some)
    return loaded


def store_stored(context: Any, builder: Any, kind: Any, place: Any, stored: Any) -> Any:
    """`place` is an address, an index, a stop, and whether to stream past the caches."""
    address, index, stop, streaming = place
    pointer, _, name = _locate(context, builder, kind, address, index)
    with _whole_or_part(builder, index, stop) as (whole, part):
        with whole, builder.if_else(streaming) as (streamed, cached):
            with streamed:
                hint = builder.module.add_metadata([_WORDS.element(1)])
                alignment = min(64, LANES * kind.dtype.bitwidth // 8)
                builder.store(stored, pointer, alignment).set_metadata("nontemporal", hint)
            with cached:
                builder.store(stored, pointer, align=1)
        with part:
            operands = stored, pointer, _WORDS.element(1), _before(builder, index, stop)
            call_llvm(builder, f"llvm.masked.store.{name}", ir.VoidType(), *operands)
    return context.get_dummy_value()


@intrinsic
def read(_: Any, kind: Any, address: Any, index: Any, stop: Any) -> Any:
    """The vector at `index`. Lanes from `stop` on are zero, and their memory is not touched."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(builder, kind, load_stored(context, builder, kind, *values[1:]))

    return _vector(kind)(kind, types.intp, types.intp, types.intp), build


@intrinsic
def read_one(_: Any, kind: Any, address: Any, index: Any) -> Any:
    """The element at `index`, in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, stored, _ = _locate(context, builder, kind, *values[1:])
        element = builder.load(builder.bitcast(pointer, stored.element.as_pointer()))
        return _widen(builder, kind, spread(builder, element, LANES))

    return _vector(kind)(kind, types.intp, types.intp), build


@intrinsic
def working(_: Any, kind: Any) -> Any:
    """The kind of parameters and sums: fp32, or fp64 for fp64."""
    wide = types.CPointer(types.float64 if kind.dtype == types.float64 else types.float32)
    return wide(kind), lambda context, *_: context.get_constant_null(wide)


@intrinsic
def write(_: Any, kind: Any, address: Any, index: Any, stop: Any, stream: Any, vector: Any) -> Any:
    """Round `vector` and store its lanes before `stop`. To `stream`, it must be aligned."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return store_stored(context, builder, kind, values[1:5], _narrow(builder, kind, values[5]))

    return types.void(kind, *[types.intp] * 3, types.boolean, vector), build


@intrinsic
def plain_nan(_: Any, kind: Any, vector: Any) -> Any:
    """A NaN from an fp32 parameter may have every bit set, and would round to zero in bf16."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        v = values[1]
        if kind.dtype != _BF16:
            return v
        return builder.select(builder.fcmp_ordered("==", v, v), v, _FLOATS(math.nan))

    return vector(kind, vector), build


@intrinsic
def before(_: Any, kind: Any, index: Any, stop: Any) -> Any:
    """Which lanes of the vector at `index` lie before `stop`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _before(builder, *values[1:])

    return _vector(kind, mask=True)(kind, types.intp, types.intp), build
