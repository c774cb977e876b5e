"""The Numba kernels, on flat memory. A job's pointer type tells `lanes` the tensors' dtype."""

from typing import Any

from hyperstrip.kernels import curves
from hyperstrip.kernels.cones.bits import copy_flipped, write_bits
from hyperstrip.kernels.cones.jobs import arguments, claim
from hyperstrip.kernels.cones.lanes import LANES, before, plain_nan, read, read_one, working, write
from hyperstrip.kernels.jit import inline, kernel
from hyperstrip.kernels.simd import total, where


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
def _read_each(job: Any, vectors: tuple[int, int, int], channel: int, channels: int) -> Any:
    """α, β and γ from `channel` on, a channel to a lane."""
    alphas, betas, gammas = vectors
    return (
        read(working(job), alphas, channel, channels),
        read(working(job), betas, channel, channels),
        read(working(job), gammas, channel, channels),
    )


@inline
def _read_same(job: Any, vectors: tuple[int, int, int], channel: int) -> Any:
    """One channel's α, β and γ in every lane."""
    alphas, betas, gammas = vectors
    return (
        read_one(working(job), alphas, channel),
        read_one(working(job), betas, channel),
        read_one(working(job), gammas, channel),
    )


@inline
def _forward(job: Any, z: int, y: int, i: int, end: int, shape: Any) -> None:
    value = curves.parameterized_cone(read(job, z, i, end), shape[0], shape[1], shape[2])[0]
    write(job, y, i, end, False, plain_nan(job, value))


@kernel
def parameterized_forward(job: Any) -> None:
    z, y, alphas, betas, gammas, channels, inner = arguments(job, 7)
    vectors = alphas, betas, gammas
    start, stop = claim(job)
    while start < stop:
        channel, end = _run_at(start, stop, channels, inner)
        if inner == 1:
            for i in range(start, end, LANES):
                _forward(job, z, y, i, end, _read_each(job, vectors, channel + i - start, channels))
        else:
            shape = _read_same(job, vectors, channel)
            for i in range(start, end, LANES):
                _forward(job, z, y, i, end, shape)
        start, stop = (end, stop) if end < stop else claim(job)


@inline
def _backward(job: Any, tensors: tuple[int, int, int], i: int, end: int, shape: Any) -> Any:
    """Write z's gradient, and return each lane's term in the gradients of α, β and γ."""
    (grad, z, grad_z), (alpha, _, gamma) = tensors, shape
    g, v = read(job, grad, i, end), read(job, z, i, end)
    if end - i < LANES:
        v = where(before(job, i, end), v, gamma)  # spare lanes stay finite
    _, slope, grad_alpha = curves.parameterized_cone(v, alpha, 0.0, gamma)
    write(job, grad_z, i, end, False, plain_nan(job, g * slope))
    return g * grad_alpha, g, -(g * slope)


@inline
def _add(job: Any, sums: int, at: int, count: int, channels: int, terms: Any) -> None:
    """Add the first `count` lanes of each term to its row of partial sums."""
    for term in terms:
        stop = at + count
        write(working(job), sums, at, stop, False, read(working(job), sums, at, stop) + term)
        at += channels


@kernel
def parameterized_backward(job: Any) -> None:
    """Each span adds the gradients of α, β and γ into three rows of its own."""
    grad, z, grad_z, sums, alphas, betas, gammas, channels, inner, span = arguments(job, 10)
    tensors, vectors = (grad, z, grad_z), (alphas, betas, gammas)
    start, stop = claim(job)
    while start < stop:
        channel, end = _run_at(start, stop, channels, inner)
        rows = start // span * 3 * channels
        if inner == 1:
            for i in range(start, end, LANES):
                terms = _backward(job, tensors, i, end, _read_each(job, vectors, channel, channels))
                _add(job, sums, rows + channel, end - i, channels, terms)
                channel += LANES
        else:
            shape, zero = _read_same(job, vectors, channel), read(job, z, 0, 0)
            grad_alpha = grad_beta = grad_gamma = zero
            for i in range(start, end, LANES):
                terms = _backward(job, tensors, i, end, shape)
                grad_alpha += terms[0]
                grad_beta += terms[1]
                grad_gamma += terms[2]
            totals = zero + total(grad_alpha), zero + total(grad_beta), zero + total(grad_gamma)
            _add(job, sums, rows + channel, 1, channels, totals)
        start, stop = (end, stop) if end < stop else claim(job)
