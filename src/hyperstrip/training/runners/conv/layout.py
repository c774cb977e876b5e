"""The sizes and buffers of the fused convolutions. All images are channels-last and flat."""

import math
from typing import NamedTuple

import numpy as np

from hyperstrip.kernels.matmul import aligned
from hyperstrip.kernels.simd import LANES
from hyperstrip.prediction.architecture import KERNEL
from hyperstrip.training.models import FILTERS, pooled
from hyperstrip.training.runners.conv.winograd import PATCH, TILE

FIRST, SECOND = FILTERS
BORDER = KERNEL // 2
WINDOW_LANES = 80  # a 5×5×3 window, in whole vectors
_TILES_AT_ONCE = 32  # enough to repay reading the transformed filters


class Geometry(NamedTuple):
    """Pairs are (rows, columns)."""

    image: tuple[int, int]
    channels: int
    pooled1: tuple[int, int]
    pooled2: tuple[int, int]
    tiles: tuple[int, int]
    map_pitch: int
    """Numbers in a row of the first pool's output, which has a border of zeros."""
    strip_pitch: int
    """Numbers in a strip: five image rows, column by column, so that a window is contiguous."""
    chunk: int
    """Images whose tiles go through one matrix product."""


class Saved(NamedTuple):
    """What backward needs, a row for each image."""

    maps: np.ndarray
    winners1: np.ndarray
    winners2: np.ndarray


class Scratch(NamedTuple):
    """One thread's buffers."""

    columns: np.ndarray
    strips: np.ndarray
    plane: np.ndarray
    """One image's output of either convolution, or a gradient of that size."""
    patches: np.ndarray
    products: np.ndarray
    spare: np.ndarray
    grad_first: np.ndarray
    grad_first_bias: np.ndarray
    grad_second: np.ndarray


def measure(height: int, width: int, channels: int) -> Geometry:
    pooled1 = pooled(height), pooled(width)
    pooled2 = pooled(pooled1[0]), pooled(pooled1[1])
    down, across = (-(-(2 * side + 1) // TILE) for side in pooled2)
    map_pitch = (TILE * across + 2 * BORDER) * FIRST
    strip_pitch = (width + 2 * BORDER) * KERNEL * channels
    chunk = max(_TILES_AT_ONCE // (down * across), 1)
    image, tiles = (height, width), (down, across)
    return Geometry(image, channels, pooled1, pooled2, tiles, map_pitch, strip_pitch, chunk)


def new_saved(geometry: Geometry, images: int) -> Saved:
    return Saved(
        aligned(images, (TILE * geometry.tiles[0] + 2 * BORDER) * geometry.map_pitch),
        aligned(images, math.prod(geometry.pooled1) * FIRST),
        aligned(images, math.prod(geometry.pooled2) * SECOND),
    )


def new_scratch(geometry: Geometry) -> Scratch:
    (height, width), channels = geometry.image, geometry.channels
    bordered = (height + 2 * BORDER) * (width + 2 * BORDER)
    tiles = geometry.chunk * math.prod(geometry.tiles)
    # Vectors run past the ends of columns and strips. An odd pitch spreads the cache sets.
    return Scratch(
        columns=aligned(bordered * channels + LANES),
        strips=aligned(height * geometry.strip_pitch + WINDOW_LANES),
        plane=aligned(bordered * SECOND),
        patches=aligned(PATCH**2, tiles * FIRST + LANES),
        products=aligned(PATCH**2, tiles * SECOND + LANES),
        spare=aligned(PATCH**2 * LANES),
        grad_first=aligned(FIRST, -(-(KERNEL**2) * channels // WINDOW_LANES) * WINDOW_LANES),
        grad_first_bias=aligned(FIRST),
        grad_second=aligned(PATCH**2, FIRST * SECOND),
    )
