"""Wild values: codes such as 999999, and slips that lie far from all the rest of their column."""

from typing import Any

import numpy as np

GAP = 5.0
WILD_SHARE = 0.2
CLIP = 5.0
"""Scaled inputs approach this many standard deviations, and never reach it."""
FARTHEST = 1e9  # its square is finite in float32


def clipped(z: Any) -> Any:
    """Nearly z where that is small, and in the same order beyond (Holzmüller et al. 2024)."""
    z = z.clip(-FARTHEST, FARTHEST)
    return z / (1 + z * z * CLIP**-2) ** 0.5


def tame_range(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `x`, the lowest and the highest value that is not wild.

    Wild values are the farthest few from the median, if they lie `GAP` times as far as the next.
    A long tail has no such gap, and a column of two values has nothing to be far from.
    """
    columns = np.sort(np.ascontiguousarray(x.T))  # NaN goes last
    each, known = np.arange(len(columns)), np.count_nonzero(columns == columns, axis=1)
    median = columns[each, known // 2]
    distances = np.sort(np.abs(columns - median[:, None]))
    first = known - np.ceil(WILD_SHARE * np.count_nonzero(distances > 0, axis=1)) - 1
    is_gap = (distances[:, 1:] > GAP * distances[:, :-1]) & (distances[:, :-1] > 0)
    is_gap &= np.arange(len(x) - 1) >= first[:, None]
    last = np.minimum(np.c_[is_gap, each >= 0].argmax(axis=1), known - 1)
    reach = GAP * distances[each, last].astype(np.float64)
    reach[~(reach > 0)] = np.inf
    return np.nan_to_num(median) - reach, np.nan_to_num(median) + reach
