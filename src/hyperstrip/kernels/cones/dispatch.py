"""The one place that picks a kernel, native operations or the plain formula for a call."""

import ctypes
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from hyperstrip.formulas import LOG_ALPHA_LIMIT
from hyperstrip.kernels import threads
from hyperstrip.kernels.cones import fused, native, traceable
from hyperstrip.kernels.cones.eager import OnWholeBatch, is_eager, is_only_batched, is_ordinary
from hyperstrip.kernels.cones.memory import dense

DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)

# From these sizes a kernel beats native operations for Cone and Parabolic-Cone. On a GPU it is an
# estimate: twice the size at which an H100 spends on the formula what Triton spends on launching.
CPU_ELEMENTS = 2**16
CUDA_BYTES = 2**27
# Without OpenMP, a kernel must also make up for waking threads of its own. This is for each.
POOL_ELEMENTS = 2**19
# Up to this size the fixed cost of a call shows in its time.
_SMALL = 2**18
_FEW_CHANNELS = 256

_CPU = torch.device("cpu")
_WORKING = {dtype: torch.promote_types(dtype, torch.float32) for dtype in DTYPES}


def cone(z: Tensor, inplace: bool) -> Tensor:
    if not _is_supported(z) or (inplace and _must_not_change(z)):
        if not inplace and is_only_batched(z):
            return OnWholeBatch.apply(lambda batch: cone(batch, False), z)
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
    if is_only_batched(z):
        turned = (traceable.along(p, z, dim) for p in parameters)
        return OnWholeBatch.apply(
            lambda batch, *own: parameterized_cone(batch, [*own], 0), z, *turned
        )
    alpha, beta, gamma = parameters
    return traceable.parameterized_cone(z, alpha, beta, gamma, dim)


def small_parameterized_cone(z: Tensor, stored: Mapping[str, Any], dim: int) -> Tensor | None:
    """A layer's usual call on a small CPU tensor, from its parameters by name; None for any other.

    The general way would spend longer on its checks than the formula takes.
    """
    if not (is_eager(z) and z.is_cpu and 0 < (size := z.numel()) <= _SMALL):
        return None
    vectors: list[Any] = [stored.get("log_alpha"), stored.get("beta"), stored.get("gamma")]
    channels = _ready_channels(vectors, z, dim)
    if not (channels and (kernels := kernels_for(_CPU, z.dtype))):
        return None
    log_alpha = vectors[0]
    if torch.is_grad_enabled():
        return fused.parameterized_cone(kernels, z, [alpha_from_log(log_alpha), *vectors[1:]], dim)
    if channels <= _FEW_CHANNELS:
        memory = ctypes.string_at(log_alpha.data_ptr(), log_alpha.nbytes)
        vectors[0] = _remembered_alpha(memory, log_alpha.dtype)
    else:
        vectors[0] = traceable.alpha_from_log(log_alpha)
    z = dense(z)
    y = torch.empty_like(z)
    kernels.parameterized_forward(z, y, vectors, z.stride(dim) if channels > 1 else size)
    return y


def _ready_channels(vectors: list[Any], z: Tensor, dim: int) -> int:
    """The vectors' length if a kernel can read them as they are, and nothing watches; else 0."""
    dtype = _WORKING.get(z.dtype)
    for v in vectors:
        if not (type(v) is Parameter and v.dtype is dtype and v.is_cpu and v.is_contiguous()):
            return 0
    shape, axes = vectors[0].shape, z.ndim
    fits = shape == (1,) or (-axes <= dim < axes and shape == (z.shape[dim],))
    alike = shape == vectors[1].shape == vectors[2].shape
    return shape[0] if fits and alike and not torch._C._is_torch_function_mode_enabled() else 0


@lru_cache(1024)
def _remembered_alpha(memory: bytes, dtype: torch.dtype) -> Tensor:
    """By the bytes of log α, since a write through `.data` leaves no other sign."""
    return traceable.alpha_from_log(torch.frombuffer(bytearray(memory), dtype=dtype))


def alpha_from_log(log_alpha: Tensor) -> Tensor:
    """On a small input the clip is a sixth of a layer's time, and looking is quicker."""
    if is_eager(log_alpha) and log_alpha.is_cpu and 0 < log_alpha.numel() <= _FEW_CHANNELS:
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
    if not z.is_cpu:
        return z.nbytes >= CUDA_BYTES
    if z.numel() < CPU_ELEMENTS:
        return False
    team = torch.get_num_threads()
    return threads.openmp_parallel is not None or team == 1 or z.numel() >= POOL_ELEMENTS * team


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
