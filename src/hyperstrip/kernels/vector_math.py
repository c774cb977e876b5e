"""exp and log on `simd` vectors, within about two float32 ulps."""

import math
from typing import Any

from hyperstrip.kernels.jit import inline
from hyperstrip.kernels.simd import exponent, nearest, power_of_two, where

# ln 2 in two parts; the first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH


@inline
def exp(x: Any) -> Any:
    """0 below -87.6 and infinity above 88.3; NaN stays NaN."""
    x = where(x < -88.0, -88.0, where(x > 88.7, 88.7, x))
    n = nearest(x * (1 / math.log(2)))
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return (1.0 + r * (1.0 + r * (0.5 + r * (1 / 6 + r * tail)))) * power_of_two(n)


@inline
def log(x: Any) -> Any:
    """For positive normal numbers below 2^127. NaN stays NaN."""
    n = exponent(x * math.sqrt(2))
    m = x * power_of_two(-n)  # in [0.707, 1.414]
    s = (m - 1.0) / (m + 1.0)
    t = s * s
    series = s * (2.0 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9)))))
    return n * _LN2_HIGH + (series + n * _LN2_LOW)
