"""The three cones, written once over an array namespace `xp`: torch, keras.ops, jax.numpy or NumPy.

They compute in the dtype they are given, so callers widen half precision first. Automatic
differentiation of them gives the derivatives that every other path must match.
"""

import math
from collections.abc import Iterable
from typing import Any

from hyperstrip.errors import InputError

LOG_ALPHA_LIMIT = 10.0
"""exp(±10) is above zero and finite even in fp16."""
STORED_AS = {"alpha": "log_alpha", "beta": "beta", "gamma": "gamma"}


def cone(xp: Any, z: Any) -> Any:
    """1 − |z − 1|, without its cancellation near zero. The slope at the apex is +1."""
    return xp.where(z > 1, 2 - z, z)


def parabolic_cone(xp: Any, z: Any) -> Any:
    """z (2 − z)."""
    return z * (2 - z)


def parameterized_cone(xp: Any, z: Any, alpha: Any, beta: Any, gamma: Any) -> Any:
    """β − |z − γ|^α, for arrays that broadcast together and α > 0.

    At z = γ the slope is +1 where α = 1, as Cone's is, and 0 otherwise. The curvature there is
    −2 where α = 2, as Parabolic-Cone's is, and 0 otherwise.
    """
    offset = z - gamma
    apex = offset == 0
    # Each branch sees only inputs on which its derivatives are finite: 0 × inf would be NaN.
    power = xp.where(apex, 1.0, xp.abs(offset)) ** alpha
    zero = xp.where(apex, offset, 0.0)
    at_apex = xp.where(alpha == 1, -zero, xp.where(alpha == 2, zero * zero, 0.0))
    return beta - xp.where(apex, at_apex, power)


def strip(xp: Any, alpha: Any, beta: Any, gamma: Any) -> tuple[Any, Any, Any]:
    """The parameterized cone's low edge, apex and high edge. Where β < 0 the edges cross."""
    reach = xp.where(beta < 0, -math.inf, xp.abs(beta) ** (1 / alpha))
    return gamma - reach, gamma, gamma + reach


def alpha_from_log(xp: Any, log_alpha: Any) -> Any:
    """α from the number that is trained in its place, above zero and finite for any step."""
    return xp.exp(xp.clip(log_alpha, -LOG_ALPHA_LIMIT, LOG_ALPHA_LIMIT))


def check_layer_settings(
    count: int, alpha: float, beta: float, gamma: float, freeze: str | Iterable[str]
) -> set[str]:
    """Refuse settings that make no cone, and return the names to freeze."""
    frozen = {freeze} if isinstance(freeze, str) else set(freeze)
    if not hasattr(count, "__index__") or count < 1:
        raise InputError(f"num_parameters is {count!r}. Give 1, or the number of channels.")
    if not (alpha > 0 and abs(math.log(alpha)) <= LOG_ALPHA_LIMIT):
        raise InputError(
            f"alpha is {alpha!r}. Give a number from 0.00005 to 22000, such as 1 or 2."
        )
    if not (math.isfinite(beta) and math.isfinite(gamma)):
        raise InputError(f"beta is {beta!r} and gamma is {gamma!r}. Give finite numbers.")
    if unknown := sorted(frozen - set(STORED_AS)):
        raise InputError(f"Cannot freeze {unknown[0]!r}. Choose from alpha, beta and gamma.")
    return frozen
