"""The user's rows as training takes them: distinct, weighted and standardized."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_FEW_ROWS = 20
_MANY_REPEATS = 10
_INDICATOR_SPREAD = 0.5  # at least: scaled by its own, a rare category would escape the penalties
_RESOLUTION = 1e-13  # a column that varies by less than this share of its size holds only rounding


class Scale(NamedTuple):
    """A value is `mean + spread × standardized`. A constant column's spread is 0."""

    mean: np.ndarray
    spread: np.ndarray


@dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    """Positions among the classes, or standardized values."""
    weights: np.ndarray
    """Each row's weight in the loss, scaled so that the mean weight is 1."""
    classes: int
    """0 for regression."""
    inputs: np.ndarray
    """Rows that differ only in `y` share a number. The numbers ascend from 0."""
    exhaustive: bool
    """Whether the inputs are so few, or recur so often, that holding some out would mislead."""
    x_scale: Scale
    y_scale: Scale
    indicators: np.ndarray
    """Which columns stand for a category or a blank."""

    @property
    def varying(self) -> int:
        """The number of columns that are not constant."""
        return int(np.count_nonzero(self.x_scale.spread))

    @property
    def evidence(self) -> int:
        """How many rows the sample counts for. Exhaustive ones are to be learned whole."""
        return len(self.y) * (_MANY_REPEATS if self.exhaustive else 1)

    @property
    def outputs(self) -> int:
        return self.classes or 1

    def some_rows(self, rows: np.ndarray, most: int = 20_000) -> np.ndarray:
        """Evenly spaced `rows`, enough to compare two models on."""
        return rows[:: -(-len(rows) // most)]


def prepare(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    classes: int,
    indicators: Sequence[bool] | bool = False,
) -> Sample:
    """Merge repeats and sort, so that order is nothing and a weight of 2 is a row given twice."""
    if not weights.all():
        x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
    given = len(y)
    x, x_range = _to_unit_range(x)
    keys = np.einsum("ij,j->i", x, np.random.default_rng(0).uniform(1, 2, x.shape[1]))
    order = np.lexsort((y, keys))
    new_input = np.r_[True, np.diff(keys[order]) != 0]
    starts = np.flatnonzero(new_input | np.r_[True, np.diff(y[order]) != 0])
    weights = np.add.reduceat(weights[order], starts)
    weights /= weights.mean()
    kept, inputs = order[starts], np.cumsum(new_input[starts]) - 1
    mask = np.full(x.shape[1], indicators)
    x, x_scale = _standardize(x, x_range, kept, weights, _INDICATOR_SPREAD * mask)
    if classes:
        y, y_scale = y[kept], Scale(np.zeros(1), np.ones(1))
    else:
        column, y_scale = _standardize(*_to_unit_range(y[:, None]), kept, weights)
        y = column[:, 0].astype(np.float64)
    distinct = int(new_input.sum())
    exhaustive = distinct < _FEW_ROWS or given >= _MANY_REPEATS * distinct
    return Sample(x, y, weights, classes, inputs, exhaustive, x_scale, y_scale, mask)


def _to_unit_range(x: np.ndarray) -> tuple[np.ndarray, Scale]:
    """In float64, before a large offset can swallow the digits or a square can overflow."""
    low, high = x.min(axis=0).astype(np.float64), x.max(axis=0).astype(np.float64)
    span = np.where(high - low > _RESOLUTION * np.abs(high), high - low, 0)
    ranged = np.subtract(x, low, order="C")
    ranged /= np.where(span > 0, span, np.inf)
    return ranged, Scale(low, span)


def _standardize(
    ranged: np.ndarray,
    scale: Scale,
    kept: np.ndarray,
    weights: np.ndarray,
    least: np.ndarray | float = 0,
) -> tuple[np.ndarray, Scale]:
    x = ranged.take(kept, axis=0)
    mean = np.einsum("i,ij->j", weights, x) / len(x)
    x -= mean
    spread = np.sqrt(np.einsum("i,ij,ij->j", weights, x, x) / len(x))
    spread = np.where(spread > 0, np.maximum(spread, least), 0)
    x /= np.where(spread > 0, spread, np.inf)
    return x.astype(np.float32), Scale(scale.mean + scale.spread * mean, scale.spread * spread)
