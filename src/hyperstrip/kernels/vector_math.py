"""exp, log, powers and sines on `simd` vectors."""

import math
from collections.abc import Sequence
from typing import Any

from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from hyperstrip.kernels.jit import inline
from hyperstrip.kernels.simd import exponent, mantissa, nearest, power_of_two, where

LN2 = math.log(2)
# ln 2 in two parts; the first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = LN2 - _LN2_HIGH
_PI_HIGH = 3.140625
_PI_LOW = math.pi - _PI_HIGH


def _polynomial(taylor: Sequence[float], domain: tuple[float, float], single_terms: int) -> Any:
    """A series with every term in fp64. In fp32 it is economized to `single_terms` on `domain`."""
    tail = Polynomial(taylor[1:]).convert(domain, Chebyshev).truncate(single_terms - 1)
    single = [taylor[0], *tail.convert(kind=Polynomial).coef.tolist()]  # exact at zero

    @intrinsic
    def evaluate(_: Any, x: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first, *others = map(x.llvm, taylor if x.double else single)
            return _estrin(builder, [first, _estrin(builder, others, *values)], *values)

        return x(x), build

    return evaluate


def _estrin(builder: Any, terms: list[Any], x: Any) -> Any:
    """In pairs. By Horner's rule each step would wait for the one before."""
    if len(terms) == 1:
        return terms[0]
    pairs = [
        builder.fadd(low, builder.fmul(x, high, flags=["contract"]), flags=["contract"])
        for low, high in zip(terms[::2], terms[1::2], strict=False)
    ]
    return _estrin(builder, pairs + terms[2 * len(pairs) :], builder.fmul(x, x))


def _exp_of(factor: float) -> Any:
    """exp(factor × x), where that product is within ±ln √2."""
    reach = LN2 / 2 / factor
    return _polynomial([factor**k / math.factorial(k) for k in range(14)], (-reach, reach), 7)


def _log_over(divisor: float) -> Any:
    """log(m) / divisor / s as a function of s², for s = (m − 1) / (m + 1) and m within √2 of 1."""
    reach = (3 - math.sqrt(8)) ** 2
    return _polynomial([2 / (2 * k + 1) / divisor for k in range(10)], (0, reach), 4)


def _alternating(first: int) -> Any:
    """cos(x) from the `first` power 0, or sin(x) / x from 1, as a function of x² for |x| ≤ π/2."""
    taylor = [(-1) ** k / math.factorial(2 * k + first) for k in range(11)]
    return _polynomial(taylor, (0, (math.pi / 2) ** 2), 6)


_cos_series, _sin_series = _alternating(0), _alternating(1)
_exp_series, _exp2_series = _exp_of(1), _exp_of(LN2)
_log_series, _log2_series = _log_over(1), _log_over(LN2)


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
def sin_and_cos(x: Any) -> tuple[Any, Any]:
    """For float32, within 1e-6 up to |x| = 10,000."""
    half_turns = nearest(x * (1 / math.pi))
    rest = x - half_turns * _PI_HIGH - half_turns * _PI_LOW
    sign = where(half_turns == nearest(half_turns * 0.5) * 2.0, 1.0, -1.0)
    rest = where(abs(rest) > 2.0, rest * 0.0, rest)  # where x is too coarse to have a phase
    return sign * rest * _sin_series(rest * rest), sign * _cos_series(rest * rest)


@inline
def _log_argument(x: Any) -> Any:
    m = mantissa(x)
    return (m - 1.0) / (m + 1.0)


@inline
def log(x: Any) -> Any:
    """For positive normal float32, within three ulps. NaN and infinity stay as they are."""
    whole, s = exponent(x), _log_argument(x)
    return where(x < math.inf, whole * _LN2_HIGH + (s * _log_series(s * s) + whole * _LN2_LOW), x)


@inline
def log2_parts(x: Any) -> tuple[Any, Any]:
    """log2(x) as a whole number and a rest within ±0.5. For 0, infinity and NaN both are finite."""
    tiny = x < 2.0**-100
    normal = where(tiny, x * 2.0**64, x)
    whole, s = exponent(normal), _log_argument(normal)
    return where(tiny, whole - 64.0, whole), s * _log2_series(s * s)


@inline
def power(whole: Any, rest: Any, e: Any) -> Any:
    """x^e from `log2_parts(x)`. It is exact for e = 0.

    It is within a few ulps, where exp(e log x) would lose |e log x| of them.
    """
    scale = nearest(e * (whole + rest))
    fraction = (e * whole - scale) + e * rest  # a fused multiply-add keeps the first term exact
    bias = _exponent_bias(whole)
    scale = where(scale < -bias, -bias, scale)
    return _exp2_series(fraction) * power_of_two(where(scale > bias + 1.0, bias + 1.0, scale))
