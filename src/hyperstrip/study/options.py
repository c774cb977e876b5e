"""Checks on what the user asked for. They need no data and load no framework."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from hyperstrip.errors import InputError
from hyperstrip.study.design import SCALES

Settings = dict[str, Any]
"""Plain values under the names of `compare`'s arguments."""

PRECISIONS = ("fp32", "bf16")
MAX_WIDTH = 65_536


def check(**options: Any) -> Settings:
    """The options that were given, as plain values."""
    return {name: _CHECKS[name](value) for name, value in options.items() if value is not None}


def listed(values: Any, what: str) -> list[Any]:
    """One value, many values, or text with commas between them."""
    if isinstance(values, str):
        values = [part.strip() for part in values.split(",") if part.strip()]
    elif callable(values) or not isinstance(values, Iterable):
        values = [values]
    if not (values := list(values)):
        raise InputError(f"The list of {what} is empty. Give one or more, or leave the option out.")
    return values


def _number(value: Any, kind: type, fits: Callable[[Any], bool], what: str, rule: str) -> Any:
    try:
        number = kind(value) if isinstance(value, str) else value
    except ValueError:
        number = None
    is_number = isinstance(number, Integral if kind is int else Real)
    if not is_number or isinstance(number, bool) or not fits(number):
        raise InputError(f"Cannot use {value!r} as {what}. Give {rule}.")
    return kind(number)


def _count(what: str) -> Callable[[Any], int]:
    return lambda value: _number(value, int, lambda n: n >= 1, what, "a whole number of 1 or more")


def _widths(values: Any) -> list[int]:
    rule = f"whole numbers from 1 to {MAX_WIDTH:,}, such as 4,8,16"
    widths = listed(values, "widths")
    return sorted({_number(w, int, lambda n: 1 <= n <= MAX_WIDTH, "a width", rule) for w in widths})


def _rates(values: Any) -> list[float]:
    rule = "numbers above 0, such as 1e-3,1e-2"
    rates = listed(values, "learning rates")
    return sorted({_number(lr, float, _is_positive, "a learning rate", rule) for lr in rates})


def _margin(value: Any) -> float:
    return _number(value, float, _is_positive, "the margin", "a number above 0, such as 0.01")


def _dropout(value: Any) -> float:
    return _number(value, float, lambda p: 0 <= p < 1, "dropout", "a share from 0 to below 1")


def _is_positive(number: float) -> bool:
    return 0 < number < math.inf


def _choice(what: str, choices: tuple[str, ...]) -> Callable[[Any], str]:
    def chosen(value: Any) -> str:
        name = str(value).strip().lower().replace("-", "_")
        if name not in choices:
            raise InputError(f"Unknown {what} {value!r}. Choose from {', '.join(choices)}.")
        return name

    return chosen


_CHECKS: Mapping[str, Callable[[Any], Any]] = {
    "widths": _widths,
    "lr": _rates,
    "seeds": _count("the number of seeds"),
    "epochs": _count("the number of epochs"),
    "batch_size": _count("the batch size"),
    "metric": _choice("metric", tuple(SCALES)),
    "precision": _choice("precision", PRECISIONS),
    "device": str,
    "margin": _margin,
    "dropout": _dropout,
    "validation": bool,
}
