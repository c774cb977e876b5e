"""Whether a call may bypass torch's operations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_ORDINARY = (Tensor, torch.nn.Parameter)


def is_eager(tensor: Tensor) -> bool:
    """Whether no compiler, tracer or transform needs to see what is done to `tensor`."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and forward_ad._current_level < 0
        and is_ordinary(tensor)
    )


def is_ordinary(tensor: Tensor) -> bool:
    """Whether the tensor's memory simply holds its values."""
    return (
        type(tensor) in _ORDINARY
        and torch._C._has_storage(tensor)
        and not (tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
    )


def is_only_batched(z: Tensor) -> bool:
    """Whether `z` is a member of a CPU batch, under one `vmap` and no other transform."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and torch._C._functorch.maybe_current_level() == 1
        and torch._C._functorch.is_batchedtensor(z)
        and z.is_cpu
    )


class OnWholeBatch(torch.autograd.Function):
    """Under such a `vmap`, calls `function` on ordinary tensors, so that a kernel can run.

    Each has the batch as its first axis, and then as many axes as `z`.
    """

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Autograd follows the call inside `vmap`, and needs nothing here."""

    @staticmethod
    def forward(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        return function(*tensors)

    @staticmethod
    def vmap(_: Any, axes: Any, function: Any, *tensors: Tensor) -> tuple[Tensor, int]:
        pairs = zip(tensors, axes[1:], strict=True)
        z, *others = (t[None] if axis is None else t.movedim(axis, 0) for t, axis in pairs)
        return function(z, *(t[:, *[None] * (z.ndim - t.ndim)] for t in others)), 0
