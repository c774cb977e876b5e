"""Lays tensors out for kernels, which see flat memory.

A dense tensor is flat whatever the order of its axes, so channels-last and transposed tensors
need no copy.
"""

import ctypes
import mmap
from functools import cache

import torch
from torch import Tensor

_HUGE_PAGE = 2**21


def dense(z: Tensor) -> Tensor:
    """`z`, or a copy without its gaps and overlaps."""
    if (
        z.is_contiguous()
        or z.is_contiguous(memory_format=torch.channels_last)
        or torch.ops.aten.is_non_overlapping_and_dense.default(z)
    ):
        return z
    return _prefer_huge_pages(torch.empty_like(z)).copy_(z)


def with_strides(grad: Tensor, strides: tuple[int, ...]) -> Tensor:
    """`grad`, or a copy whose elements lie in the order that `strides` gives."""
    if grad.stride() == strides:
        return grad
    axes = zip(grad.shape, grad.stride(), strides, strict=True)
    if all(size == 1 or has == wants for size, has, wants in axes):
        return grad
    return _prefer_huge_pages(grad.new_empty_strided(grad.shape, strides)).copy_(grad)


def output_for(source: Tensor, given: Tensor) -> Tensor:
    """Room for a result. Where `source` is our own copy of the `given` tensor, it serves."""
    return _prefer_huge_pages(torch.empty_like(source)) if source is given else source


def _prefer_huge_pages(fresh: Tensor) -> Tensor:
    """Faulting fresh memory in by 4 KiB pages takes several times as long as a kernel does."""
    if fresh.nbytes >= 2 * _HUGE_PAGE and fresh.is_cpu and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -fresh.data_ptr() % _HUGE_PAGE
        length = (fresh.nbytes - skipped) // _HUGE_PAGE * _HUGE_PAGE
        start = ctypes.c_void_p(fresh.data_ptr() + skipped)
        _libc().madvise(start, ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return fresh


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
