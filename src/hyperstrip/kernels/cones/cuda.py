"""Launches the Triton kernels on dense tensors, on the GPU that holds them."""

import os
import shutil
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.runtime import driver

from hyperstrip.kernels.cones import cuda_kernels

_BLOCK = 2048
_TILE = 4096


def supports(device: torch.device, dtype: torch.dtype) -> bool:
    """The kernels need NVIDIA's Ampere or later, and Triton a C compiler, which images may lack."""
    has_compiler = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    is_nvidia = torch.version.hip is None
    if not (has_compiler and is_nvidia and torch.cuda.get_device_capability(device) >= (8, 0)):
        return False
    try:
        return driver.active is not None  # Triton builds its launcher here
    except Exception:  # most often for want of Python's headers, which a compiler does not bring
        return False


def cone_forward(z: Tensor, y: Tensor, bits: Tensor | None) -> None:
    _launch_flat(cuda_kernels.cone_forward, z, y, bits)


def cone_backward(grad: Tensor, bits: Tensor, grad_z: Tensor) -> None:
    _launch_flat(cuda_kernels.cone_backward, grad, bits, grad_z)


def parabolic_forward(z: Tensor, y: Tensor) -> None:
    _launch_flat(cuda_kernels.parabolic_forward, z, y)


def parabolic_backward(grad: Tensor, z: Tensor, grad_z: Tensor) -> None:
    _launch_flat(cuda_kernels.parabolic_backward, grad, z, grad_z)


def parameterized_forward(z: Tensor, y: Tensor, vectors: list[Tensor], inner: int) -> None:
    tiling = _tiling(z.numel(), vectors[0].numel(), inner)
    _launch(
        cuda_kernels.parameterized_forward, tiling.down * tiling.across, z, y, *vectors, *tiling
    )


def parameterized_backward(
    grad: Tensor, z: Tensor, grad_z: Tensor, vectors: list[Tensor], inner: int
) -> tuple[Tensor, ...]:
    alpha, _, gamma = vectors
    tiling = _tiling(z.numel(), vectors[0].numel(), inner)
    slots = tiling.across * tiling.rows if tiling.by_row else tiling.down * tiling.columns
    sums = alpha.new_empty(slots // tiling.channels, tiling.channels, 3)
    tensors = grad, z, grad_z, sums, alpha, gamma
    _launch(cuda_kernels.parameterized_backward, tiling.down * tiling.across, *tensors, *tiling)
    return sums.sum(0).T.contiguous().unbind()


class _Tiling(NamedTuple):
    """Memory as a matrix in which each row, or else each column, belongs to one channel."""

    rows: int
    columns: int
    channels: int
    tile_rows: int
    tile_columns: int
    by_row: bool

    @property
    def down(self) -> int:
        return -(-self.rows // self.tile_rows)

    @property
    def across(self) -> int:
        return -(-self.columns // self.tile_columns)


def _tiling(size: int, channels: int, inner: int) -> _Tiling:
    by_row = inner > 1
    columns = inner if by_row else channels
    # Tiles are long in the direction of the sums, and the largest that waste under a quarter.
    width = min(_TILE if by_row else 64, 1 << (columns - 1).bit_length())
    while width > 64 and -columns % width > columns // 4:
        width //= 2
    return _Tiling(size // columns, columns, channels, _TILE // width, width, by_row)


def _launch_flat(kernel: Any, first: Tensor, *others: Tensor | None) -> None:
    _launch(kernel, -(-first.numel() // _BLOCK), first, *others, first.numel(), _BLOCK)


def _launch(kernel: Any, programs: int, first: Tensor, *others: Any) -> None:
    with torch.cuda.device_of(first):
        kernel[(programs,)](first, *others, num_warps=8)
