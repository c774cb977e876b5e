"""Standardization, fitted on training rows alone."""

from typing import NamedTuple

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.kernels.jit import kernel


class Scaling(NamedTuple):
    """Training sees (x - mean) * factor, with 0 for a missing cell, and y likewise."""

    mean: np.ndarray
    factor: np.ndarray
    y_mean: float
    y_factor: float


def fit_scaling(data: Data, train: np.ndarray) -> Scaling:
    sums = np.zeros((4, data.x.shape[1] if data.is_table else 0))
    if data.is_table:
        _add_moments(data.x, train, sums)
    origin, count, first, second = sums
    shift = first / np.maximum(count, 1)
    spread = np.sqrt(np.maximum(second / np.maximum(count, 1) - shift**2, 0))
    # A column that is constant in training has untrained weights, so it is silenced everywhere.
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-37)
    y_mean, y_spread = (0, 1) if data.classes else (data.y[train].mean(), data.y[train].std())
    mean = (origin + shift).astype(np.float32)
    return Scaling(mean, factor.astype(np.float32), float(y_mean), 1 / float(y_spread or 1))


@kernel
def _add_moments(x: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    """Moments about each column's first value, so that a large offset cancels nothing."""
    for row in rows:
        for column in range(x.shape[1]):
            value = x[row, column]
            if value == value:
                if sums[1, column] == 0:
                    sums[0, column] = value
                distance = value - sums[0, column]
                sums[1, column] += 1
                sums[2, column] += distance
                sums[3, column] += distance * distance
