"""The settings of a parameterized cone layer, which are the same in every framework."""

import math
from collections.abc import Iterable

from hyperstrip.errors import InputError
from hyperstrip.formulas import LOG_ALPHA_LIMIT

STORED_AS = {"alpha": "log_alpha", "beta": "beta", "gamma": "gamma"}


def check_settings(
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
