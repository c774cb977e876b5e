"""Joins a device's kernels, `cpu` or `cuda`, to autograd.

A kernel gives the first derivative of an eager call. Anything more, such as `create_graph` or
batched gradients, goes through torch's own operations.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hyperstrip.kernels.cones import traceable
from hyperstrip.kernels.cones.eager import is_eager
from hyperstrip.kernels.cones.memory import dense, output_for, with_strides


def cone(kernels: ModuleType, z: Tensor, inplace: bool) -> Tensor:
    if not (z.requires_grad and torch.is_grad_enabled()):
        return _cone(kernels, z, inplace, None)[0]
    # An empty tensor that depends on z. Through it the second derivative is zero, as ReLU's is,
    # and not an error about an unused input.
    link = z.as_strided((0,), (1,)).clone()
    return _Cone.apply(z, (kernels, inplace, link))


def parabolic_cone(kernels: ModuleType, z: Tensor) -> Tensor:
    return _ParabolicCone.apply(z, kernels)


def parameterized_cone(kernels: ModuleType, z: Tensor, vectors: list[Tensor], dim: int) -> Tensor:
    """Each of α, β and γ in `vectors` has one value, or one for each channel on `dim`."""
    if torch.is_grad_enabled():
        return _ParameterizedCone.apply(z, *vectors, dim, kernels)
    return _parameterized_cone(kernels, z, vectors, dim)


def _cone(kernels: Any, z: Tensor, inplace: bool, bits: Tensor | None) -> tuple[Tensor, Any]:
    """The output, and the strides by which `bits` were set for the elements beyond the apex."""
    source = dense(z)
    y = source if inplace else output_for(source, z)
    kernels.cone_forward(source, y, bits)
    if inplace:
        y = z if source is z else z.copy_(y)
        torch.autograd.graph.increment_version(y)
    return y, source.stride()


def _parameterized_cone(kernels: Any, z: Tensor, vectors: list[Tensor], dim: int) -> Tensor:
    source = dense(z)
    y = output_for(source, z)
    kernels.parameterized_forward(source, y, *_channels(source, vectors, dim))
    return y


def _is_first_order(grad: Tensor) -> bool:
    return not torch.is_grad_enabled() and is_eager(grad)


class _Cone(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, extras: tuple[ModuleType, bool, Tensor]) -> Tensor:
        ctx.kernels, inplace, ctx.link = extras
        bits = z.new_empty((z.numel() + 63) // 64 * 8, dtype=torch.uint8)  # in whole vectors
        y, ctx.strides = _cone(ctx.kernels, z, inplace, bits)
        ctx.save_for_backward(bits)
        if inplace:
            ctx.mark_dirty(z)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (bits,) = ctx.saved_tensors
        if not _is_first_order(grad):
            beyond = (bits[:, None] >> torch.arange(8, dtype=torch.uint8, device=bits.device)) & 1
            slope = (1 - 2 * beyond.to(grad.dtype)).as_strided(grad.shape, ctx.strides)
            return slope * grad + ctx.link.sum(), None
        source = with_strides(grad, ctx.strides)
        grad_z = output_for(source, grad)
        ctx.kernels.cone_backward(source, bits, grad_z)
        return grad_z, None


class _ParabolicCone(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, kernels: ModuleType) -> Tensor:
        ctx.kernels = kernels
        ctx.save_for_backward(z)
        source = dense(z)
        y = output_for(source, z)
        kernels.parabolic_forward(source, y)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (z,) = ctx.saved_tensors
        if not _is_first_order(grad):
            return ((2 - 2 * z.to(traceable.working_dtype(z))) * grad).to(z.dtype), None
        z = dense(z)
        source = with_strides(grad, z.stride())
        grad_z = output_for(source, grad)
        ctx.kernels.parabolic_backward(source, z, grad_z)
        return grad_z, None


class _ParameterizedCone(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, z: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor, dim: int, kernels: Any
    ) -> Tensor:
        ctx.dim, ctx.kernels = dim, kernels
        ctx.save_for_backward(z, alpha, beta, gamma)
        return _parameterized_cone(kernels, z, [alpha, beta, gamma], dim)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, *vectors = ctx.saved_tensors
        if not _is_first_order(grad):
            return *_differentiate_formula(grad, [z, *vectors], ctx.dim), None, None
        z = dense(z)
        source = with_strides(grad, z.stride())
        grad_z = output_for(source, grad)
        sums = ctx.kernels.parameterized_backward(
            source, z, grad_z, *_channels(z, vectors, ctx.dim)
        )
        return grad_z, *sums, None, None  # autograd sums and casts each to fit its parameter


def _channels(z: Tensor, vectors: list[Tensor], dim: int) -> tuple[list[Tensor], int]:
    """α, β and γ as kernels read them, and how many neighbours in memory share a channel."""
    dtype, count = traceable.working_dtype(z), max(map(Tensor.numel, vectors))
    ready = [
        v
        if v.dtype == dtype and v.numel() == count and v.is_contiguous()
        else v.new_empty(count, dtype=dtype).copy_(v)
        for v in vectors
    ]
    return ready, z.stride(dim) if count > 1 else z.numel()


def _differentiate_formula(grad: Tensor, saved: list[Tensor], dim: int) -> list[Tensor | None]:
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases keep the derivatives partial where one input was computed from another.
        z, alpha, beta, gamma = inputs = [tensor.view_as(tensor) for tensor in saved]
        y = traceable.parameterized_cone(z, alpha, beta, gamma, dim)
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(y, wanted, grad, create_graph=create_graph))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]
