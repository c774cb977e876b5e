"""x^e on float32 and float64 vectors, to a few ulps. exp(e log x) would lose |e log x| of them."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from numba.extending import intrinsic

from hyperstrip.kernels.jit import inline
from hyperstrip.kernels.simd import exponent, nearest, power_of_two, where

LN2 = math.log(2)


def _polynomial(coefficients: Sequence[float], single_terms: int) -> Any:
    """Estrin's scheme, for its short chain: every term in fp64, `single_terms` in fp32."""

    @intrinsic
    def evaluate(_: Any, x: Any) -> Any:
        used = coefficients if x.double else coefficients[:single_terms]

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            times, plus = (partial(op, flags=["contract"]) for op in (builder.fmul, builder.fadd))
            terms, factor = [x.llvm(coefficient) for coefficient in used], values[0]
            while len(terms) > 1:
                pairs = zip_longest(terms[::2], terms[1::2])
                terms = [a if b is None else plus(a, times(b, factor)) for a, b in pairs]
                factor = times(factor, factor)
            return terms[0]

        return x(x), build

    return evaluate


_exp2_series = _polynomial([LN2**k / math.factorial(k) for k in range(14)], single_terms=8)
_log2_series = _polynomial([2 / LN2 / (2 * k + 1) for k in range(10)], single_terms=5)


@intrinsic
def _exponent_bias(_: Any, x: Any) -> Any:
    bias = 1023.0 if x.double else 127.0
    return x(x), lambda *_: x.llvm(bias)


@inline
def log2_parts(x: Any) -> tuple[Any, Any]:
    """log2(x) for x > 0, as a whole number and a rest between −0.5 and 0.5."""
    small = x < 1.0
    normal = x * where(small, 2.0**64, 2.0**-64)  # well clear of subnormals and of overflow
    whole = exponent(normal * math.sqrt(2))
    mantissa = normal * power_of_two(-whole)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    infinite = x == math.inf
    whole = where(infinite, 2.0**60, whole + where(small, -64.0, 64.0))
    return whole, where(infinite, 0.0, s * _log2_series(s * s))


@inline
def power(x: Any, whole: Any, rest: Any, e: Any) -> Any:
    """x^e from `log2_parts(x)`. It is exact for e = 0 and e = 1."""
    scale = nearest(e * (whole + rest))
    fraction = (e * whole - scale) + e * rest  # a fused multiply-add keeps the first term exact
    bias = _exponent_bias(x)
    scale = where(scale > bias + 1.0, bias + 1.0, where(scale < -bias, -bias, scale))
    return where(e == 1.0, x, _exp2_series(fraction) * power_of_two(scale))
