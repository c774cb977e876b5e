"""The built-in activations with their slopes, on vectors. Tests hold each to its torch layer."""

import math
from typing import Any

import numpy as np

from hyperstrip.kernels.jit import helper, inline
from hyperstrip.kernels.simd import LANES, load, splat, store, where
from hyperstrip.kernels.vector_math import exp, log

KINDS = (
    *("cone", "parabolic_cone", "parameterized_cone", "relu", "leaky_relu", "identity", "abs"),
    *("gelu", "silu", "mish", "elu", "selu", "sigmoid", "tanh"),
)
CONE, PARABOLIC, PARAMETERIZED, RELU, LEAKY, IDENTITY, ABS = range(7)
GELU, SILU, MISH, ELU, SELU, SIGMOID, TANH = range(7, 14)
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@helper
def activate(
    kind: int,
    cone: tuple[float, float, float],
    size: int,
    z: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    by_log_alpha: np.ndarray,
) -> None:
    """Fill `values` and `slopes` from `z`, and for the parameterized cone `by_log_alpha`."""
    alpha, beta, gamma = cone
    for at in range(0, size, LANES):
        v = load(z, at)
        if kind == PARAMETERIZED:
            offset = v - gamma
            apex, log_distance = abs(offset) < 1e-37, log(abs(offset))
            power = where(apex, 0.0, exp(log_distance * alpha))
            value = beta - power
            slope = where(apex, alpha == 1, power * -alpha / offset)
            store(by_log_alpha, at, where(apex, 0.0, power * log_distance * -alpha))
        elif kind < GELU:
            value, slope = _piecewise(kind, v)
        else:
            value, slope = _smooth(kind, v)
        store(values, at, value)
        store(slopes, at, slope)


@inline
def _piecewise(kind: int, z: Any) -> tuple[Any, Any]:
    if kind == CONE:
        return where(z > 1.0, 2.0 - z, z), where(z > 1.0, -1.0, 1.0)
    if kind == PARABOLIC:
        return z * (2.0 - z), 2.0 - z * 2.0
    if kind == IDENTITY:
        return z, splat(1.0)
    left = 0.0 if kind == RELU else 0.01 if kind == LEAKY else -1.0
    slope = where(z > 0.0, 1.0, where(z == 0.0, max(left, 0.0), left))
    return z * slope, slope


@inline
def _smooth(kind: int, z: Any) -> tuple[Any, Any]:
    # Each needs one exponential, of an argument that cannot overflow.
    e = exp(z * z * -0.5 if kind == GELU else abs(z) * (-2.0 if kind == TANH else -1.0))
    if kind == GELU:  # the normal tail by Abramowitz and Stegun 26.2.17, within 7.5e-8
        density = e * (1 / math.sqrt(2 * math.pi))
        t = 1.0 / (1.0 + abs(z) * 0.2316419)
        high = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
        tail = density * t * (0.319381530 + t * (-0.356563782 + t * high))
        below = where(z > 0.0, 1.0 - tail, tail)
        return z * below, below + z * density
    if kind == ELU or kind == SELU:  # noqa: SIM109 (a tuple compiles slowly)
        right, left = (1.0, 1.0) if kind == ELU else (_SELU_SCALE, _SELU_SCALE * _SELU_ALPHA)
        return where(z > 0.0, z * right, (e - 1.0) * left), where(z > 0.0, right, e * left)
    larger = 1.0 / (1.0 + e)
    s, rest = where(z > 0.0, larger, e * larger), where(z > 0.0, e * larger, larger)
    if kind == SIGMOID:
        return s, s * rest
    if kind == TANH:
        return s - rest, s * rest * 4.0
    if kind == SILU:
        return z * s, s * (1.0 + z * rest)
    gate = s * (1.0 + rest) / (1.0 + rest * rest)  # Mish: tanh(softplus(z))
    return z * gate, gate + z * s * (1.0 - gate * gate)
