"""Scaling that a few wild values cannot flatten, fitted on training rows alone."""

from typing import NamedTuple

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.data.outliers import CLIP, FARTHEST, tame_range
from hyperstrip.kernels.jit import helper, kernel
from hyperstrip.kernels.simd import LANES, load, prefetch, sqrt, store, where

SAMPLE_CELLS, FEWEST_ROWS = 2**17, 256
_AHEAD = 8  # rows that are asked for before their turn, since they lie scattered in memory


class Scaling(NamedTuple):
    """Training sees `clipped((x - mean) * factor)`, with 0 for a missing cell. y is not clipped."""

    mean: np.ndarray
    factor: np.ndarray
    y_mean: float
    y_factor: float
    clip: float = CLIP


def fit_scaling(data: Data, train: np.ndarray) -> Scaling:
    """Each column's mean and standard deviation, without its wild values."""
    sums = np.zeros((4, data.x.shape[1] if data.is_table else 0))
    if data.is_table:
        sample = train[: min(max(SAMPLE_CELLS // data.x.shape[1], FEWEST_ROWS), 4096)]
        _add_moments(data.x, train, *tame_range(data.x[sample]), sums)
    origin, count, first, second = sums
    shift = first / np.maximum(count, 1)
    spread = np.sqrt(np.maximum(second / np.maximum(count, 1) - shift**2, 0))
    # A column that is constant in training has untrained weights, so it is silenced everywhere.
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-37)
    mean = (origin + shift).astype(np.float32)
    return Scaling(mean, factor.astype(np.float32), *_target_scaling(data, train))


@helper
def scale_rows(
    x: np.ndarray, rows: np.ndarray, scaling: Scaling, out: np.ndarray, pitch: int
) -> None:
    """Write `rows` as training sees them, `pitch` apart. `out` is flat, and in whole vectors."""
    mean, factor, _, _, clip = scaling
    for at in range(rows.size):
        for column in range(0, x.shape[1] + LANES - 1, LANES):
            prefetch(x, rows[min(at + _AHEAD, rows.size - 1)] * x.shape[1] + column)
        for column in range(x.shape[1]):
            value = (x[np.uintp(rows[at]), column] - mean[column]) * factor[column]
            out[np.uintp(at * pitch + column)] = value if value == value else 0
    for at in range(0, rows.size * pitch if clip < np.inf else 0, LANES):
        z = load(out, at)
        z = where(z > FARTHEST, FARTHEST, where(z < -FARTHEST, -FARTHEST, z))
        store(out, at, z / sqrt(1.0 + z * z * (1 / (clip * clip))))


def _target_scaling(data: Data, train: np.ndarray) -> tuple[float, float]:
    if data.classes:
        return 0.0, 1.0
    size = float(np.abs(data.y[train]).max()) or 1.0  # or the squares could overflow
    y = data.y[train] / size
    return float(y.mean()) * size, 1 / (float(y.std()) * size or 1)


@kernel
def _add_moments(
    x: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, sums: np.ndarray
) -> None:
    """Moments about each column's first value, so that a large offset cancels nothing."""
    for row in rows:
        for column in range(x.shape[1]):
            value = x[row, column]
            if low[column] <= value <= high[column]:
                if sums[1, column] == 0:
                    sums[0, column] = value
                distance = value - sums[0, column]
                sums[1, column] += 1
                sums[2, column] += distance
                sums[3, column] += distance * distance
