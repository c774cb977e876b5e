"""The Numba kernels, on flat memory. A job's pointer type tells `lanes` the tensors' dtype."""

import math
from typing import Any

from hyperstrip.kernels.cones.bits import copy_flipped, write_bits
from hyperstrip.kernels.cones.jobs import arguments, claim
from hyperstrip.kernels.cones.lanes import before, read, read_one, working, write
from hyperstrip.kernels.cones.power import LN2, log2_parts, power
from hyperstrip.kernels.jit import inline, kernel
from hyperstrip.kernels.simd import LANES, where


@kernel
def cone_forward(job: Any) -> None:
    z, y, stream, bits = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            v = read(job, z, i, stop)
            beyond = v > 1.0
            write(job, y, i, stop, stream, where(beyond, 2.0 - v, v))
            if bits:
                write_bits(bits, i, beyond)
        start, stop = claim(job)


@kernel
def cone_backward(job: Any) -> None:
    grad, by_z, stream, bits = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            copy_flipped(job, grad, by_z, i, stop, stream, bits)
        start, stop = claim(job)


@kernel
def parabolic_forward(job: Any) -> None:
    z, y, stream = arguments(job, 3)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            v = read(job, z, i, stop)
            write(job, y, i, stop, stream, v * (2.0 - v))
        start, stop = claim(job)


@kernel
def parabolic_backward(job: Any) -> None:
    grad, by_z, stream, z = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            slope = 2.0 - 2.0 * read(job, z, i, stop)
            write(job, by_z, i, stop, stream, slope * read(job, grad, i, stop))
        start, stop = claim(job)


@inline
def _run_at(i: int, stop: int, channels: int, inner: int) -> tuple[int, int]:
    """The channel of element `i`, and the end of its run: of that channel, or through them all."""
    length = channels if inner == 1 else inner
    return i // inner % channels, min(stop, i - i % length + length)


@inline
def _parameter(job: Any, address: int, channel: int, channels: int, inner: int) -> Any:
    if inner == 1:
        return read(working(job), address, channel, channels)
    return read_one(working(job), address, channel)


@inline
def _add(job: Any, sums: int, row: int, channel: int, channels: int, inner: int, v: Any) -> None:
    """A row of partial sums has a place for each channel, or one for each lane of each."""
    width = 1 if inner == 1 else LANES
    at, stop = (row * channels + channel) * width, (row + 1) * channels * width
    write(working(job), sums, at, stop, False, read(working(job), sums, at, stop) + v)


@inline
def _tidy_nan(v: Any) -> Any:
    """A NaN from an fp32 parameter may have every bit set, and would round to zero in bf16."""
    return where(v == v, v, math.nan)


@kernel
def parameterized_forward(job: Any) -> None:
    z, y, alphas, betas, gammas, channels, inner = arguments(job, 7)
    start, stop = claim(job)
    while start < stop:
        channel, end = _run_at(start, stop, channels, inner)
        for i in range(start, end, LANES):
            alpha = _parameter(job, alphas, channel, channels, inner)
            beta = _parameter(job, betas, channel, channels, inner)
            distance = abs(read(job, z, i, end) - _parameter(job, gammas, channel, channels, inner))
            whole, rest = log2_parts(distance)
            drop = where(alpha == 2.0, distance * distance, power(distance, whole, rest, alpha))
            write(job, y, i, end, False, _tidy_nan(beta - where(distance == 0.0, 0.0, drop)))
            channel += LANES if inner == 1 else 0
        start, stop = (end, stop) if end < stop else claim(job)


@kernel
def parameterized_backward(job: Any) -> None:
    """Each span adds the gradients of α, β and γ into three rows of its own."""
    grad, z, by_z, sums, span, alphas, gammas, channels, inner = arguments(job, 9)
    start, stop = claim(job)
    while start < stop:
        channel, end = _run_at(start, stop, channels, inner)
        row = start // span * 3
        for i in range(start, end, LANES):
            g, alpha = read(job, grad, i, end), _parameter(job, alphas, channel, channels, inner)
            offset = read(job, z, i, end) - _parameter(job, gammas, channel, channels, inner)
            distance = where(before(job, i, end), abs(offset), 0.0)
            whole, rest = log2_parts(distance)
            steepness = power(distance, whole, rest, alpha - 1.0)
            pull = g * where(distance == 0.0, where(alpha == 1.0, 1.0, 0.0), steepness)
            by_gamma = where(offset > 0.0, alpha, -alpha) * pull
            write(job, by_z, i, end, False, _tidy_nan(-by_gamma))
            _add(job, sums, row, channel, channels, inner, pull * distance * (whole + rest) * -LN2)
            _add(job, sums, row + 1, channel, channels, inner, g)
            _add(job, sums, row + 2, channel, channels, inner, by_gamma)
            channel += LANES if inner == 1 else 0
        start, stop = (end, stop) if end < stop else claim(job)
