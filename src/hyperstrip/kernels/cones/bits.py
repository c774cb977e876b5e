"""Cone's one bit an element: bit i of byte j belongs to element 8j + i.

An `index` here is a multiple of `LANES`.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hyperstrip.kernels.cones.lanes import LANES, load_stored, store_stored

_PACKED = ir.IntType(LANES)


def _pointer(builder: Any, bits: Any, index: Any) -> Any:
    first = builder.add(bits, builder.lshr(index, index.type(3)))
    return builder.inttoptr(first, _PACKED.as_pointer())


@intrinsic
def write_bits(_: Any, bits: Any, index: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(builder.bitcast(values[2], _PACKED), _pointer(builder, *values[:2]), align=1)
        return context.get_dummy_value()

    return types.void(types.intp, types.intp, mask), build


@intrinsic
def copy_flipped(
    _: Any, kind: Any, source: Any, target: Any, index: Any, stop: Any, stream: Any, bits: Any
) -> Any:
    """Copy a vector, negated where its bits are set. Flipping sign bits needs no conversion."""
    width = kind.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(width), LANES)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, source, _, index, stop, _, bits = values
        packed = builder.load(_pointer(builder, bits, index), align=1, typ=_PACKED)
        mask = builder.bitcast(packed, ir.VectorType(ir.IntType(1), LANES))
        signs = builder.select(mask, integers(-(2 ** (width - 1))), integers(0))
        stored = load_stored(context, builder, kind, source, index, stop)
        flipped = builder.bitcast(
            builder.xor(builder.bitcast(stored, integers), signs), stored.type
        )
        return store_stored(context, builder, kind, values[2:6], flipped)

    return types.void(kind, *[types.intp] * 4, types.boolean, types.intp), build
