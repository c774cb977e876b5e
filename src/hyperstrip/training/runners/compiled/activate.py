"""Applies the activation of one trial, whichever of the records' Numba bodies that is."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from hyperstrip.activations import BUILT_IN
from hyperstrip.kernels import curves
from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, splat, store

COMPILED = [record for record in BUILT_IN.values() if record.body]
"""A trial's `code` is its activation's position here."""


@intrinsic
def _evaluate(typing: Any, code: Any, z: Any, alpha: Any, beta: Any, gamma: Any) -> Any:
    """A switch over the bodies. One with no shape to learn leaves the third result zero."""
    results = types.UniTuple(z, 3)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = cgutils.alloca_once(builder, context.get_value_type(results), zfill=True)
        for position, record in enumerate(COMPILED):
            body = typing.resolve_value_type(getattr(curves, str(record.body)))
            inputs = values[1:] if record.learns_shape else values[1:2]
            signature = body.get_call_type(typing, (z,) * len(inputs), {})
            with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(position))):
                given = context.get_function(body, signature)(builder, inputs)
                for index, vector in enumerate(cgutils.unpack_tuple(builder, given)):
                    builder.store(vector, cgutils.gep_inbounds(builder, found, 0, index))
        return builder.load(found)

    return results(types.intp, z, z, z, z), build


@helper
def activate(
    member: Any,
    shape: tuple[float, float, float],
    size: int,
    z: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    grad_log_alpha: np.ndarray,
) -> None:
    """Fill `values` and `slopes` from `z`, and `grad_log_alpha` if the shape is learned."""
    code, learns_shape = member.code, member.learns_shape
    alpha, beta, gamma = splat(shape[0]), splat(shape[1]), splat(shape[2])
    for at in range(0, size, LANES):
        value, slope, grad_alpha = _evaluate(code, load(z, at), alpha, beta, gamma)
        store(values, at, value)
        store(slopes, at, slope)
        if learns_shape:
            store(grad_log_alpha, at, grad_alpha * alpha)
