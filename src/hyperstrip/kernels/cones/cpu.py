"""Launches the Numba kernels on dense tensors."""

import platform
from typing import Any

import torch
from numba import config
from numba.core.registry import cpu_target
from torch import Tensor

from hyperstrip.kernels.cones import cpu_kernels
from hyperstrip.kernels.cones.jobs import run
from hyperstrip.kernels.simd import LANES

# The fewest elements that repay a thread, in the light kernels and in the parameterized ones.
_LIGHT_SPAN = 2**15
_HEAVY_SPAN = 2**13
# An output this large is soon evicted anyway. Writing it past the caches saves reading it first.
_STREAM_BYTES = 2**23


def supports(device: torch.device, dtype: torch.dtype) -> bool:
    """On an x86 without F16C, LLVM would convert fp16 with a routine that Numba does not link."""
    if config.DISABLE_JIT:
        return False
    if dtype != torch.float16 or platform.machine() in ("arm64", "aarch64"):
        return True
    return "+f16c" in cpu_target.target_context.codegen().magic_tuple()[2]


def cone_forward(z: Tensor, y: Tensor, bits: Tensor | None) -> None:
    _run_light(cpu_kernels.cone_forward, z, y, 0 if bits is None else bits.data_ptr())


def cone_backward(grad: Tensor, bits: Tensor, grad_z: Tensor) -> None:
    _run_light(cpu_kernels.cone_backward, grad, grad_z, bits.data_ptr())


def parabolic_forward(z: Tensor, y: Tensor) -> None:
    _run_light(cpu_kernels.parabolic_forward, z, y)


def parabolic_backward(grad: Tensor, z: Tensor, grad_z: Tensor) -> None:
    _run_light(cpu_kernels.parabolic_backward, grad, grad_z, z.data_ptr())


def parameterized_forward(z: Tensor, y: Tensor, vectors: list[Tensor], inner: int) -> None:
    vectors, inner, _ = _fill_lanes(z, vectors, inner)
    channels = vectors[0].numel()
    addresses = map(Tensor.data_ptr, (z, y, *vectors))
    span = _heavy_span(z, channels, inner)
    run(cpu_kernels.parameterized_forward, z.dtype, z.numel(), span, *addresses, channels, inner)


def parameterized_backward(
    grad: Tensor, z: Tensor, grad_z: Tensor, vectors: list[Tensor], inner: int
) -> tuple[Tensor, ...]:
    (alpha, _, gamma), inner, repeats = _fill_lanes(z, vectors, inner)
    size, channels = z.numel(), alpha.numel()
    span, width = _heavy_span(z, channels, inner), 1 if inner == 1 else LANES
    sums = alpha.new_zeros(-(-size // span), 3, channels, width)
    tensors = (
        *map(Tensor.data_ptr, (grad, z, grad_z, sums)),
        span,
        alpha.data_ptr(),
        gamma.data_ptr(),
    )
    run(cpu_kernels.parameterized_backward, z.dtype, size, span, *tensors, channels, inner)
    sums = sums.sum((0, 3))
    return (sums if repeats is None else sums.view(3, *repeats).sum((1, 3))).unbind()


def _run_light(kernel: Any, source: Tensor, target: Tensor, *others: int) -> None:
    """An equal span for each thread, as torch's own operations have, so that caches stay warm."""
    size, read_at, write_at = source.numel(), source.data_ptr(), target.data_ptr()
    span = max(_LIGHT_SPAN, -(-size // (1024 * torch.get_num_threads())) * 1024)
    stream = target.nbytes >= _STREAM_BYTES and write_at != read_at and write_at % 64 == 0
    run(kernel, source.dtype, size, span, read_at, write_at, stream, *others)


def _heavy_span(z: Tensor, channels: int, inner: int) -> int:
    """Long beside its partial sums. The thread count plays no part, so the sums always repeat."""
    places = channels * (1 if inner == 1 else LANES)
    return max(_HEAVY_SPAN, 32 * places, min(2**16, z.numel() // 128))


def _fill_lanes(
    z: Tensor, vectors: list[Tensor], inner: int
) -> tuple[list[Tensor], int, tuple[int, int, int] | None]:
    """Where runs are too short for a vector, write the parameters out for a longer stretch.

    Returns the vectors, their `inner`, and the shape of the stretch if there is one.
    """
    channels = vectors[0].numel()
    if (channels if inner == 1 else inner) >= LANES or z.numel() < _HEAVY_SPAN:
        return vectors, inner, None
    shape = LANES if channels * inner < LANES**2 else 1, channels, inner
    return [vector[:, None].expand(shape).contiguous().view(-1) for vector in vectors], 1, shape
