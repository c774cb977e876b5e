"""Applies the activation of one trial: a Numba body, or a program of those and arithmetic."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from hyperstrip.activations import BUILT_IN
from hyperstrip.kernels import curves
from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.kernels.simd import LANES, load, splat, store, where

BODIES = [
    *(record.body for record in BUILT_IN.values() if record.body),
    *("exponential", "logarithm", "sine", "cosine", "normal_cdf"),
]
"""A `code` from 0 up is a position here."""
CONSTANT, ADD, MULTIPLY, DIVIDE, LESS, WHERE = range(-6, 0)
_MOST_STEPS, _CHUNK = 48, 256
CURVE = np.dtype(
    [
        *((name, np.int64) for name in ("code", "steps")),
        ("program", np.int8, (_MOST_STEPS, 4)),
        ("constants", np.float32, _MOST_STEPS),
    ]
)
"""A body's `code`, or `steps` of a program, each a code and the registers of its operands.

Register 0 holds the input, and each step fills the next with a chunk of values and one of slopes.
"""
REGISTERS = 2 * _CHUNK * (_MOST_STEPS + 1)
_SHAPED = {record.body for record in BUILT_IN.values() if record.learns_shape}


@intrinsic
def _evaluate(typing: Any, code: Any, z: Any, alpha: Any, beta: Any, gamma: Any) -> Any:
    """A switch over the bodies. One with no shape to learn leaves the third result zero."""
    results = types.UniTuple(z, 3)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        found = cgutils.alloca_once(builder, context.get_value_type(results), zfill=True)
        for position, name in enumerate(BODIES):
            body = typing.resolve_value_type(getattr(curves, name))
            inputs = values[1:] if name in _SHAPED else values[1:2]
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
    spare: np.ndarray,
) -> None:
    """Fill `values` and `slopes` from `z`.

    `spare` gets the gradient of log α if the shape is learned, or holds a program's `REGISTERS`.
    """
    if member.steps:
        _run_program(member, size, z, values, slopes, spare)
    else:
        _run_body(member.code, shape, size, z, values, slopes, spare[: size * member.learns_shape])


@kernel
def run_curve(curve: np.ndarray, block: np.ndarray, registers: np.ndarray) -> None:
    """One program by itself. The rows of `block` are the inputs, the values and the slopes."""
    _run_program(curve[0], block.shape[1], block[0], block[1], block[2], registers)


@helper
def _run_body(
    code: int,
    shape: tuple[float, float, float],
    size: int,
    z: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    grad_log_alpha: np.ndarray,
) -> None:
    alpha, beta, gamma = splat(shape[0]), splat(shape[1]), splat(shape[2])
    for at in range(0, size, LANES):
        value, slope, grad_alpha = _evaluate(code, load(z, at), alpha, beta, gamma)
        store(values, at, value)
        store(slopes, at, slope)
        if grad_log_alpha.size:
            store(grad_log_alpha, at, grad_alpha * alpha)


@helper
def _run_program(
    curve: Any, size: int, z: np.ndarray, values: np.ndarray, slopes: np.ndarray, held: np.ndarray
) -> None:
    """Slopes go forward with the values, by the chain rule."""
    for start in range(0, size, _CHUNK):
        count, out = min(_CHUNK, size - start), 0
        for at in range(0, count, LANES):
            store(held, at, load(z, start + at))
            store(held, _CHUNK + at, splat(1.0))
        for step in range(curve.steps):
            code, constant = np.int64(curve.program[step, 0]), curve.constants[step]
            a, b = 2 * _CHUNK * curve.program[step, 1], 2 * _CHUNK * curve.program[step, 2]
            c, out = 2 * _CHUNK * curve.program[step, 3], out + 2 * _CHUNK
            if code >= 0:
                shape = (constant, np.float32(0), np.float32(0))
                _run_body(code, shape, count, held[a:], held[out:], held[out + _CHUNK :], held[:0])
            for at in range(0, count, LANES):
                u, du = load(held, a + at), load(held, a + _CHUNK + at)
                v, dv = load(held, b + at), load(held, b + _CHUNK + at)
                if code >= 0:
                    u, du = load(held, out + at), du * load(held, out + _CHUNK + at)
                elif code == ADD:
                    u, du = u + v, du + dv
                elif code == MULTIPLY:
                    u, du = u * v, du * v + u * dv
                elif code == DIVIDE:
                    u, du = u / v, (du - u / v * dv) / v
                elif code == WHERE:
                    du = where(u > 0.0, dv, load(held, c + _CHUNK + at))
                    u = where(u > 0.0, v, load(held, c + at))
                else:
                    u, du = where(u < v, 1.0, 0.0) if code == LESS else splat(constant), splat(0.0)
                store(held, out + at, u)
                store(held, out + _CHUNK + at, du)
        for at in range(0, count, LANES):
            store(values, start + at, load(held, out + at))
            store(slopes, start + at, load(held, out + _CHUNK + at))
