"""Max-pool, bias and ReLU in one pass. Bias and ReLU commute with the maximum."""

import numpy as np

from hyperstrip.kernels.jit import helper
from hyperstrip.kernels.simd import LANES, load, splat, store, where
from hyperstrip.prediction.architecture import POOL, POOL_STRIDE


@helper
def pool(
    plane: np.ndarray,
    plane_pitch: int,
    bias: np.ndarray,
    size: tuple[int, int],
    out: np.ndarray,
    out_pitch: int,
    winners: np.ndarray,
    codes: tuple[int, int],
) -> None:
    """`winners` gets `row * codes[0] + column * codes[1]` of each first maximum, as a float."""
    channels = bias.size
    for row in range(size[0]):
        for column in range(size[1]):
            y, x = POOL_STRIDE * row, POOL_STRIDE * column
            for channel in range(0, channels, LANES):
                corner = y * plane_pitch + x * channels + channel
                best, winner = load(plane, corner), splat(0.0)
                for dy in range(POOL):
                    for dx in range(POOL):
                        value = load(plane, corner + dy * plane_pitch + dx * channels)
                        winner = where(value > best, dy * codes[0] + dx * codes[1], winner)
                        best = where(value > best, value, best)
                best += load(bias, channel)
                at = column * channels + channel
                store(out, row * out_pitch + at, where(best < 0.0, 0.0, best))
                store(
                    winners, row * size[1] * channels + at, winner + (y * codes[0] + x * codes[1])
                )
