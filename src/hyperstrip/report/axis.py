"""Where a value lies along a chart's axis, in percent, and which values get a tick."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

PADDING = 0.04
MOST_TICKS = 7
EVERYTHING = (-math.inf, math.inf)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[float, ...]
    log: bool = False
    cut: bool = False
    """Whether some values lie beyond it."""

    def pin(self, values: ArrayLike) -> np.ndarray:
        """As `place`, with values beyond the axis at its edge."""
        return self.place(values).clip(0, 100)

    def place(self, values: ArrayLike) -> np.ndarray:
        scaled = np.log10(np.maximum(values, 1e-300)) if self.log else np.asarray(values, float)
        share = (scaled - self.low) / (self.high - self.low)
        return (100 * np.clip(share, -1, 2)).round(1)

    @property
    def labels(self) -> list[tuple[float, str]]:
        texts = [re.sub(r"e\+0?", "e", f"{tick:zg}").replace("-", "−") for tick in self.ticks]
        return list(zip(self.place(self.ticks).tolist(), texts, strict=True))


def fit(values: ArrayLike, log: bool = False, within: tuple[float, float] = EVERYTHING) -> Axis:
    """An axis that holds the finite values. It is logarithmic only if asked and worthwhile.

    Values not `within` are left off, so that one blown-up trial does not flatten the chart.
    """
    known = np.asarray(values, float).ravel()
    known = known[np.isfinite(known)]
    near = known[(within[0] <= known) & (known <= within[1])]
    if 0 < near.size < known.size:
        return replace(fit(near, log), cut=True)
    low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
    if log and (positive := known[known > 0]).size and high > 30 * positive.min():
        low, high = _padded(math.log10(positive.min()), math.log10(high))
        return Axis(low, high, _decades(low, high), log=True)
    low, high = _padded(low, high)
    return Axis(low, high, _round_numbers(low, high))


def counting(last: int) -> Axis:
    """An axis from zero for whole numbers, such as epochs."""
    ticks = _round_numbers(0, last)
    return Axis(0, last * (1 + PADDING), tuple(tick for tick in ticks if tick == int(tick)))


def _padded(low: float, high: float) -> tuple[float, float]:
    flat = high - low <= 1e-5 * abs(high)  # finer than a tick's label can show
    padding = 0.1 * (abs(high) or 1) if flat else PADDING * (high - low)
    return low - padding, high + padding


def _round_numbers(low: float, high: float) -> tuple[float, ...]:
    least = (high - low) / MOST_TICKS
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade > least)
    return tuple(step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))


def _decades(low: float, high: float) -> tuple[float, ...]:
    powers = range(math.floor(low), math.floor(high) + 1, math.ceil((high - low) / MOST_TICKS))
    factors = (1, 3) if high - low < 3 else (1,)
    ticks = (factor * 10.0**power for power in powers for factor in factors)
    return tuple(tick for tick in ticks if low <= math.log10(tick) <= high)
