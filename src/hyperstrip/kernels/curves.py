"""Each built-in activation on a vector, and the other curves that users build theirs from.

A body gives the value and the slope. LLVM drops whichever of them its caller leaves unused.
"""

import math
from typing import Any

from hyperstrip.kernels.jit import inline
from hyperstrip.kernels.simd import splat, where
from hyperstrip.kernels.vector_math import LN2, exp, log, log2_parts, power, sin_and_cos

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

Pair = tuple[Any, Any]


@inline
def cone(z: Any) -> Pair:
    return where(z > 1.0, 2.0 - z, z), where(z > 1.0, -1.0, 1.0)


@inline
def parabolic_cone(z: Any) -> Pair:
    return z * (2.0 - z), 2.0 - 2.0 * z


@inline
def parameterized_cone(z: Any, alpha: Any, beta: Any, gamma: Any) -> tuple[Any, Any, Any]:
    """The value, the slope, and the derivative with respect to α."""
    offset = z - gamma
    distance = abs(offset)
    whole, rest = log2_parts(distance)
    # Every positive power leaves 0, infinity and NaN as they are.
    extreme = ~((distance > 0.0) & (distance < math.inf))
    linear, square = alpha == 1.0, alpha == 2.0
    drop = where(square, distance * distance, power(whole, rest, alpha))
    steepness = where(square | (extreme & ~linear), distance, power(whole, rest, alpha - 1.0))
    slope = where(offset > 0.0, -alpha, alpha) * steepness
    grad_alpha = steepness * distance * (whole + rest) * -LN2
    return beta - where(extreme | linear, distance, drop), slope, grad_alpha


@inline
def identity(z: Any) -> Pair:
    return z, splat(1.0)


@inline
def relu(z: Any) -> Pair:
    slope = where(z > 0.0, 1.0, 0.0)
    return z * slope, slope


@inline
def leaky_relu(z: Any) -> Pair:
    slope = where(z > 0.0, 1.0, 0.01)
    return z * slope, slope


@inline
def absolute(z: Any) -> Pair:
    return abs(z), where(z > 0.0, 1.0, where(z == 0.0, 0.0, -1.0))


@inline
def normal_cdf(z: Any) -> Pair:
    """The tail is by Abramowitz and Stegun 26.2.17, within 7.5e-8."""
    density = exp(z * z * -0.5) * (1 / math.sqrt(2 * math.pi))
    t = 1.0 / (1.0 + abs(z) * 0.2316419)
    high = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    tail = density * t * (0.319381530 + t * (-0.356563782 + t * high))
    return where(z > 0.0, 1.0 - tail, tail), density


@inline
def gelu(z: Any) -> Pair:
    below, density = normal_cdf(z)
    return z * below, below + z * density


@inline
def elu(z: Any) -> Pair:
    e = exp(-abs(z))
    return where(z > 0.0, z, e - 1.0), where(z > 0.0, 1.0, e)


@inline
def selu(z: Any) -> Pair:
    value, slope = elu(z)
    scale = where(z > 0.0, _SELU_SCALE, _SELU_SCALE * _SELU_ALPHA)
    return value * scale, slope * scale


@inline
def _logistic(z: Any) -> Pair:
    """σ(z) and 1 − σ(z), from an exponential that cannot overflow."""
    e = exp(-abs(z))
    larger = 1.0 / (1.0 + e)
    return where(z > 0.0, larger, e * larger), where(z > 0.0, e * larger, larger)


@inline
def sigmoid(z: Any) -> Pair:
    s, rest = _logistic(z)
    return s, s * rest


@inline
def tanh(z: Any) -> Pair:
    s, rest = _logistic(z * 2.0)
    return s - rest, s * rest * 4.0


@inline
def silu(z: Any) -> Pair:
    s, rest = _logistic(z)
    return z * s, s * (1.0 + z * rest)


@inline
def mish(z: Any) -> Pair:
    s, rest = _logistic(z)
    gate = s * (1.0 + rest) / (1.0 + rest * rest)  # tanh(softplus(z))
    return z * gate, gate + z * s * (1.0 - gate * gate)


@inline
def exponential(z: Any) -> Pair:
    e = exp(z)
    return e, e


@inline
def logarithm(z: Any) -> Pair:
    return where(z > 0.0, log(z), where(z == 0.0, -math.inf, math.nan)), 1.0 / z


@inline
def sine(z: Any) -> Pair:
    return sin_and_cos(z)


@inline
def cosine(z: Any) -> Pair:
    sin, cos = sin_and_cos(z)
    return cos, -sin
