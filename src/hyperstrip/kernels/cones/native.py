"""Cone and Parabolic-Cone on tensors too small to repay a kernel, in few of torch's operations.

The plain formulas pay for exactness with `where` and with widening, which makes them slower than
the naive ones. These give the same values without either. Here each operation and each line of
Python shows in the time.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor


def cone(z: Tensor, inplace: bool) -> Tensor:
    if z.requires_grad and torch.is_grad_enabled():
        # In a tuple, so that autograd follows it only for the second derivative.
        return _Cone.apply(z, (torch.sub(_number(1, z.dtype), z), inplace))
    return _cone(z, inplace)


def parabolic_cone(z: Tensor) -> Tensor:
    if z.itemsize > 2:
        return z * torch.sub(_number(2, z.dtype), z)
    if z.requires_grad and torch.is_grad_enabled():
        return _HalfParabolicCone.apply(z)
    return _half_parabolic_cone(z)


@cache
def _number(value: float, dtype: torch.dtype) -> Tensor:
    """Wrapping a Python number anew would cost as much as the operation on it."""
    with torch.inference_mode(False):
        return torch.tensor(value, dtype=dtype, device="cpu")


def _cone(z: Tensor, inplace: bool) -> Tensor:
    mirrored = torch.sub(_number(2, z.dtype), z)
    return torch.minimum(z, mirrored, out=z if inplace else mirrored)


def _half_parabolic_cone(z: Tensor) -> Tensor:
    """z + z (1 − z) is one operation, which works in fp32 and rounds once."""
    return torch.lerp(z, _number(1, z.dtype) if z.is_cpu else z.new_ones(()), z)


class _Cone(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, extras: tuple[Tensor, bool]) -> Tensor:
        to_apex, inplace = extras
        ctx.save_for_backward(to_apex)
        if inplace:
            ctx.mark_dirty(z)
        return _cone(z, inplace)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (to_apex,) = ctx.saved_tensors  # +0 at the apex
        return torch.copysign(_number(1, grad.dtype), to_apex) * grad, None


class _HalfParabolicCone(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        ctx.save_for_backward(z)
        return _half_parabolic_cone(z)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        half = torch.addcmul(grad, grad, *ctx.saved_tensors, value=-1)
        return half.add_(half)
