"""The one place that picks a kernel, native operations or the plain formula for a call."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import Tensor

from hyperstrip.formulas import LOG_ALPHA_LIMIT
from hyperstrip.kernels.cones import fused, native, traceable
from hyperstrip.kernels.cones.eager import is_eager, is_ordinary

DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)

# From these sizes a kernel beats native operations for Cone and Parabolic-Cone. On a GPU it is an
# estimate: twice the size at which an H100 spends on the formula what Triton spends on launching.
CPU_ELEMENTS = 2**16
CUDA_BYTES = 2**27


def cone(z: Tensor, inplace: bool) -> Tensor:
    if not _is_supported(z) or (inplace and _must_not_change(z)):
        return traceable.cone(z, inplace)
    if _is_large(z) and (kernels := kernels_for(z.device, z.dtype)):
        return fused.cone(kernels, z, inplace)
    return native.cone(z, inplace)


def parabolic_cone(z: Tensor) -> Tensor:
    if not _is_supported(z):
        return traceable.parabolic_cone(z)
    if _is_large(z) and (kernels := kernels_for(z.device, z.dtype)):
        return fused.parabolic_cone(kernels, z)
    return native.parabolic_cone(z)


def parameterized_cone(z: Tensor, parameters: list[Tensor], dim: int) -> Tensor:
    """Its formula takes dozens of operations, so the kernel wins at every size."""
    if _is_supported(z) and z.numel() and all(map(is_ordinary, parameters)):
        axes = {axis for p in parameters for axis in _varying_axes(p, z, dim)}
        if len(axes) <= 1 and (kernels := kernels_for(z.device, z.dtype)):
            vectors = [p if p.ndim == 1 else p.reshape(-1) for p in parameters]
            return fused.parameterized_cone(kernels, z, vectors, max(axes, default=0))
    alpha, beta, gamma = parameters
    return traceable.parameterized_cone(z, alpha, beta, gamma, dim)


def alpha_from_log(log_alpha: Tensor) -> Tensor:
    """On a small input the clip is a sixth of a layer's time, and looking is quicker."""
    if is_eager(log_alpha) and log_alpha.is_cpu and 0 < log_alpha.numel() <= 256:
        values = log_alpha.tolist()
        if min(values) > -LOG_ALPHA_LIMIT and max(values) < LOG_ALPHA_LIMIT:
            return log_alpha.exp()
    return traceable.alpha_from_log(log_alpha)


@cache
def kernels_for(device: torch.device, dtype: torch.dtype) -> ModuleType | None:
    """The launchers for a device, imported on first use, or None where they cannot run."""
    if device.type == "cuda" and not find_spec("triton"):
        return None
    kernels = import_module(f"hyperstrip.kernels.cones.{device.type}")
    return kernels if kernels.supports(device, dtype) else None


def _is_supported(z: Tensor) -> bool:
    return is_eager(z) and z.dtype in DTYPES and (z.is_cpu or z.is_cuda)


def _is_large(z: Tensor) -> bool:
    return z.numel() >= CPU_ELEMENTS if z.is_cpu else z.nbytes >= CUDA_BYTES


def _must_not_change(z: Tensor) -> bool:
    """Autograd would refuse a kernel's write to a leaf only afterwards, with the values lost."""
    is_leaf = z.is_leaf or (z._base is not None and z._base.is_leaf)
    return is_leaf and z.requires_grad and torch.is_grad_enabled()


def _varying_axes(parameter: Tensor, z: Tensor, dim: int) -> list[int]:
    if parameter.numel() == 1:
        return []
    if parameter.ndim == 1:
        return [dim % z.ndim]
    return [axis for axis, n in enumerate(parameter.shape, z.ndim - parameter.ndim) if n > 1]
