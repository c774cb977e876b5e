"""The first convolution, which has too few channels for Winograd's method to pay."""

import numpy as np

from hyperstrip.kernels.jit import helper, inline
from hyperstrip.kernels.matmul import matmul
from hyperstrip.kernels.simd import LANES, load, store, where
from hyperstrip.prediction.architecture import KERNEL
from hyperstrip.training.runners.conv.layout import BORDER, FIRST, WINDOW_LANES, Geometry, Scratch
from hyperstrip.training.runners.conv.pool import pool


@helper
def _cut_strips(image: np.ndarray, geometry: Geometry, scratch: Scratch) -> None:
    (height, width), channels = geometry.image, geometry.channels
    columns, strips = scratch.columns, scratch.strips
    column_pitch, run = (height + 2 * BORDER) * channels, KERNEL * channels
    for y in range(height):
        for channel in range(channels):
            at, to = y * width * channels + channel, (y + BORDER) * channels + channel
            for x in range(width):
                value = image[np.uintp(at + x * channels)]
                columns[np.uintp((x + BORDER) * column_pitch + to)] = value
    for y in range(height):
        for x in range(width + 2 * BORDER):
            for lane in range(0, run, LANES):  # what runs over is overwritten by the next column
                values = load(columns, x * column_pitch + y * channels + lane)
                store(strips, y * geometry.strip_pitch + x * run + lane, values)


@helper
def first_forward(
    image: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    geometry: Geometry,
    scratch: Scratch,
    feature_map: np.ndarray,
    winners: np.ndarray,
) -> None:
    """`filters` is (column, row, channel, filter). Winners are offsets of windows in the strips."""
    _cut_strips(image, geometry, scratch)
    run, pitch, size = KERNEL * geometry.channels, geometry.strip_pitch, geometry.pooled1
    used = 2 * size[1] + 1
    shape = (used, KERNEL * run, np.intp(FIRST))
    for y in range(2 * size[0] + 1):
        out, strip = scratch.plane[y * used * FIRST :], scratch.strips[y * pitch :]
        matmul(out, strip, (run, np.intp(1)), filters, shape, np.bool_(False))
    inside = feature_map[BORDER * (geometry.map_pitch + FIRST) :]
    pool(scratch.plane, used * FIRST, bias, size, inside, geometry.map_pitch, winners, (pitch, run))


@helper
def first_backward(
    image: np.ndarray,
    geometry: Geometry,
    scratch: Scratch,
    feature_map: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Add to the gradients, given the feature map's in `scratch.plane`.

    Only a window that won its pool has a gradient, which is a quarter of the dense work.
    """
    _cut_strips(image, geometry, scratch)
    grad_map, grad_filters, grad_bias = scratch.plane, scratch.grad_first, scratch.grad_first_bias
    rows, columns = geometry.pooled1
    for row in range(rows):
        start = (row + BORDER) * geometry.map_pitch + BORDER * FIRST
        for at in range(start, start + columns * FIRST, LANES):
            passed = where(load(feature_map, at) > 0.0, load(grad_map, at), 0.0)
            store(grad_map, at, passed)
            store(grad_bias, at % FIRST, load(grad_bias, at % FIRST) + passed)
        for channel in range(FIRST):
            for lane in range(0, grad_filters.shape[1], WINDOW_LANES):
                to = channel * grad_filters.shape[1] + lane
                s0, s1, s2, s3, s4 = _load_window(grad_filters, to)
                for column in range(columns):
                    at = column * FIRST + channel
                    offset = int(winners[np.uintp(row * columns * FIRST + at)]) + lane
                    x0, x1, x2, x3, x4 = _load_window(scratch.strips, offset)
                    g = grad_map[np.uintp(start + at)]
                    s0, s1, s2, s3, s4 = (
                        s0 + x0 * g,
                        s1 + x1 * g,
                        s2 + x2 * g,
                        s3 + x3 * g,
                        s4 + x4 * g,
                    )
                for part, sums in enumerate((s0, s1, s2, s3, s4)):
                    store(grad_filters, to + part * LANES, sums)


@inline
def _load_window(array: np.ndarray, at: int) -> tuple:
    """`WINDOW_LANES` numbers. As one long vector they would not stay in registers."""
    head = load(array, at), load(array, at + LANES), load(array, at + 2 * LANES)
    return (*head, load(array, at + 3 * LANES), load(array, at + 4 * LANES))
