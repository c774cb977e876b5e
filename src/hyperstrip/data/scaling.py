"""Numbers as float32, with nothing lost that standardizing would bring out."""

import numpy as np

LARGE_OFFSET = 1024  # times the spread: ten of float32's 24 bits
EXTREME = 1e12  # squares and their sums must stay well inside float32


def narrowed(values: np.ndarray) -> np.ndarray:
    """Shifts or rescales the columns that need it, such as timestamps, and no others."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    half_spread = high / 2 - low / 2
    shifted = (half_spread > 0) & (np.abs(low) / 2 / LARGE_OFFSET > half_spread)
    size = np.where(shifted, half_spread, np.fmax(np.abs(low), np.abs(high)))
    extreme = (size > EXTREME) | ((size > 0) & (size < 1 / EXTREME))
    if shifted.any() or extreme.any():
        values = (values - np.where(shifted, low, 0)) / np.where(extreme, size, 1)
    return np.add(values, 0, dtype=np.float32)  # adding makes −0 into 0
