"""exp, log and powers on `simd` vectors, all from one series for exp and one for log."""

import math
from collections.abc import Sequence
from typing import Any

from numba.extending import intrinsic

from hyperstrip.kernels.jit import inline
from hyperstrip.kernels.simd import exponent, nearest, power_of_two, where

LN2 = math.log(2)
# ln 2 in two parts; the first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = LN2 - _LN2_HIGH


def _polynomial(coefficients: Sequence[float], single_terms: int) -> Any:
    """By Horner's rule: every term in fp64, and the first `single_terms` in fp32."""

    @intrinsic
    def evaluate(_: Any, x: Any) -> Any:
        *lower, highest = map(x.llvm, coefficients if x.double else coefficients[:single_terms])

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = highest
            for coefficient in reversed(lower):
                product = builder.fmul(values[0], result, flags=["contract"])
                result = builder.fadd(coefficient, product, flags=["contract"])
            return result

        return x(x), build

    return evaluate


_exp_series = _polynomial([1 / math.factorial(k) for k in range(14)], single_terms=8)
_log_series = _polynomial([2 / (2 * k + 1) for k in range(10)], single_terms=5)


@intrinsic
def _exponent_bias(_: Any, x: Any) -> Any:
    bias = 1023.0 if x.double else 127.0
    return x(x), lambda *_: x.llvm(bias)


@inline
def exp(x: Any) -> Any:
    """For float32, within two ulps: 0 below −87.6 and infinity above 88.3. NaN stays NaN."""
    x = where(x < -88.0, -88.0, where(x > 88.7, 88.7, x))
    whole = nearest(x * (1 / LN2))
    return _exp_series(x - whole * _LN2_HIGH - whole * _LN2_LOW) * power_of_two(whole)


@inline
def _log_parts(x: Any) -> tuple[Any, Any]:
    """The nearest power of two's exponent, and the natural logarithm of what is left."""
    whole = exponent(x * math.sqrt(2))
    mantissa = x * power_of_two(-whole)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return whole, s * _log_series(s * s)


@inline
def log(x: Any) -> Any:
    """For positive normal float32 below 2^127, within three ulps. NaN stays NaN."""
    whole, rest = _log_parts(x)
    return whole * _LN2_HIGH + (rest + whole * _LN2_LOW)


@inline
def log2_parts(x: Any) -> tuple[Any, Any]:
    """log2(x) for any x > 0, as a whole number and a rest between −0.5 and 0.5."""
    small, infinite = x < 1.0, x == math.inf
    whole, rest = _log_parts(x * where(small, 2.0**64, 2.0**-64))  # clear of both ends of the range
    whole = where(infinite, 2.0**60, whole + where(small, -64.0, 64.0))
    return whole, where(infinite, 0.0, rest * (1 / LN2))


@inline
def power(x: Any, whole: Any, rest: Any, e: Any) -> Any:
    """x^e from `log2_parts(x)`. It is exact for e = 0 and e = 1.

    It is within a few ulps, where exp(e log x) would lose |e log x| of them.
    """
    scale = nearest(e * (whole + rest))
    fraction = (e * whole - scale) + e * rest  # a fused multiply-add keeps the first term exact
    bias = _exponent_bias(x)
    scale = where(scale > bias + 1.0, bias + 1.0, where(scale < -bias, -bias, scale))
    return where(e == 1.0, x, _exp_series(fraction * LN2) * power_of_two(scale))
