"""The Numba kernels, on flat memory. A job's pointer type tells `lanes` the tensors' dtype."""

import math
from typing import Any

from hyperstrip.kernels import curves
from hyperstrip.kernels.cones.bits import copy_flipped, write_bits
from hyperstrip.kernels.cones.jobs import arguments, claim
from hyperstrip.kernels.cones.lanes import before, read, read_one, working, write
from hyperstrip.kernels.jit import inline, kernel
from hyperstrip.kernels.simd import LANES, where


@kernel
def cone_forward(job: Any) -> None:
    z, y, stream, bits = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            value, slope = curves.cone(read(job, z, i, stop))
            write(job, y, i, stop, stream, value)
            if bits:
                write_bits(bits, i, slope < 0.0)
        start, stop = claim(job)


@kernel
def cone_backward(job: Any) -> None:
    grad, grad_z, stream, bits = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            copy_flipped(job, grad, grad_z, i, stop, stream, bits)
        start, stop = claim(job)


@kernel
def parabolic_forward(job: Any) -> None:
    z, y, stream = arguments(job, 3)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            write(job, y, i, stop, stream, curves.parabolic_cone(read(job, z, i, stop))[0])
        start, stop = claim(job)


@kernel
def parabolic_backward(job: Any) -> None:
    grad, grad_z, stream, z = arguments(job, 4)
    start, stop = claim(job)
    while start < stop:
        for i in range(start, stop, LANES):
            slope = curves.parabolic_cone(read(job, z, i, stop))[1]
            write(job, grad_z, i, stop, stream, slope * read(job, grad, i, stop))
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
            gamma = _parameter(job, gammas, channel, channels, inner)
            value = curves.parameterized_cone(read(job, z, i, end), alpha, beta, gamma)[0]
            write(job, y, i, end, False, _tidy_nan(value))
            channel += LANES if inner == 1 else 0
        start, stop = (end, stop) if end < stop else claim(job)


@kernel
def parameterized_backward(job: Any) -> None:
    """Each span adds the gradients of α, β and γ into three rows of its own."""
    grad, z, grad_z, sums, span, alphas, gammas, channels, inner = arguments(job, 9)
    start, stop = claim(job)
    while start < stop:
        channel, end = _run_at(start, stop, channels, inner)
        row = start // span * 3
        for i in range(start, end, LANES):
            g, alpha = read(job, grad, i, end), _parameter(job, alphas, channel, channels, inner)
            gamma = _parameter(job, gammas, channel, channels, inner)
            v = where(before(job, i, end), read(job, z, i, end), gamma)  # spare lanes stay finite
            _, slope, grad_alpha = curves.parameterized_cone(v, alpha, 0.0, gamma)
            write(job, grad_z, i, end, False, _tidy_nan(g * slope))
            _add(job, sums, row, channel, channels, inner, g * grad_alpha)
            _add(job, sums, row + 1, channel, channels, inner, g)
            _add(job, sums, row + 2, channel, channels, inner, -g * slope)
            channel += LANES if inner == 1 else 0
        start, stop = (end, stop) if end < stop else claim(job)
