"""Launches the Numba kernels on dense tensors."""

import platform
from typing import Any

import torch
from numba import config
from numba.core.registry import cpu_target
from torch import Tensor

from hyperstrip.kernels.cones import cpu_kernels
from hyperstrip.kernels.cones.jobs import run
from hyperstrip.kernels.cones.lanes import LANES

# The fewest elements that repay a thread, in the light kernels and in the parameterized ones.
_LIGHT_SPAN = 2**15
_HEAVY_SPAN = 2**13
# A run's last vector is slow unless it is full. With so many short runs, it pays to write the
# parameters out for a longer stretch.
_SHORT_RUNS = 256
_STRETCH = 16 * LANES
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
    size = z.numel()
    (alpha, beta, gamma), channels, inner, span = _plan(size, vectors, inner)
    addresses = z.data_ptr(), y.data_ptr(), alpha.data_ptr(), beta.data_ptr(), gamma.data_ptr()
    run(cpu_kernels.parameterized_forward, z.dtype, size, span, *addresses, channels, inner)


def parameterized_backward(
    grad: Tensor, z: Tensor, grad_z: Tensor, vectors: list[Tensor], inner: int
) -> tuple[Tensor, ...]:
    size = z.numel()
    filled, channels, step, span = _plan(size, vectors, inner)
    sums = filled[0].new_zeros(-(-size // span), 3, channels)
    addresses = map(Tensor.data_ptr, (grad, z, grad_z, sums, *filled))
    run(cpu_kernels.parameterized_backward, z.dtype, size, span, *addresses, channels, step, span)
    sums = sums.sum(0)
    if filled is not vectors:
        sums = sums.view(3, -1, vectors[0].numel(), inner).sum((1, 3))
    return sums.unbind()


def _run_light(kernel: Any, source: Tensor, target: Tensor, *others: int) -> None:
    """An equal span for each thread, as torch's own operations have, so that caches stay warm."""
    size, read_at, write_at = source.numel(), source.data_ptr(), target.data_ptr()
    span = max(_LIGHT_SPAN, -(-size // (1024 * torch.get_num_threads())) * 1024)
    stream = target.nbytes >= _STREAM_BYTES and write_at != read_at and write_at % 64 == 0
    run(kernel, source.dtype, size, span, read_at, write_at, stream, *others)


def _plan(size: int, vectors: list[Tensor], inner: int) -> tuple[list[Tensor], int, int, int]:
    """The vectors, channels, `inner` and span with which to run a parameterized kernel."""
    channels = vectors[0].numel()
    length = channels if inner == 1 else inner
    ragged = length % LANES and length < (_STRETCH // 2 if inner == 1 else LANES // 2 + 1)
    if ragged and size > _SHORT_RUNS * length:
        vectors = _fill_lanes(vectors, channels, inner)
        channels, inner = vectors[0].numel(), 1
    if size <= _HEAVY_SPAN:
        return vectors, channels, inner, _HEAVY_SPAN
    # Long beside its partial sums. The thread count plays no part, so the sums always repeat.
    return vectors, channels, inner, max(_HEAVY_SPAN, 16 * channels, min(2**16, size // 128))


def _fill_lanes(vectors: list[Tensor], channels: int, inner: int) -> list[Tensor]:
    """The parameters written out for each element of a stretch that fills several vectors."""
    repeats = 1 << ((_STRETCH - 1) // (channels * inner)).bit_length()  # so, often whole vectors
    stretch = torch.stack(vectors).view(3, 1, -1, 1).expand(3, repeats, -1, inner)
    return list(stretch.contiguous().view(3, -1).unbind())
