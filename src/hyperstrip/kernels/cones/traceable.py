"""The formulas on tensors, in a form that every tracer, transform and TorchScript can follow."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from hyperstrip import formulas


class _QuickClip:
    """A namespace whose clip has a backward of one operation, where torch.clip's has four."""

    clip = staticmethod(torch.nn.functional.hardtanh)
    exp = staticmethod(torch.exp)


def _scriptable(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """TorchScript cannot pass a namespace, so it gets a trace, which holds for any shape."""

    @cache
    def prepare() -> Any:
        examples = tuple(torch.ones(1, device="cpu") for _ in range(function.__code__.co_argcount))
        traced = torch.jit.trace(function, examples, check_trace=False)

        def of_one(z: Tensor) -> Tensor:
            return traced(z)

        def of_four(z: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
            return traced(z, alpha, beta, gamma)

        return of_one if len(examples) == 1 else of_four

    function.__prepare_scriptable__ = prepare  # type: ignore[attr-defined]
    return function


@_scriptable
def alpha_from_log(log_alpha: Tensor) -> Tensor:
    return formulas.alpha_from_log(_QuickClip, log_alpha)


@_scriptable
def _cone(z: Tensor) -> Tensor:
    return formulas.cone(torch, z)


@_scriptable
def _parabolic_cone(z: Tensor) -> Tensor:
    return formulas.parabolic_cone(torch, z)


@_scriptable
def _parameterized_cone(z: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
    return formulas.parameterized_cone(torch, z, alpha, beta, gamma)


def cone(z: Tensor, inplace: bool) -> Tensor:
    y = _cone(z)  # one subtraction, so half precision is rounded once as it is
    return z.copy_(y) if inplace else y


def parabolic_cone(z: Tensor) -> Tensor:
    return _parabolic_cone(z.to(working_dtype(z))).to(z.dtype)


def parameterized_cone(z: Tensor, alpha: Tensor, beta: Tensor, gamma: Tensor, dim: int) -> Tensor:
    wide = z.to(working_dtype(z))
    a, b, c = [along(p.to(wide.dtype), z, dim) for p in [alpha, beta, gamma]]
    return _parameterized_cone(wide, a, b, c).to(z.dtype)


def working_dtype(z: Tensor) -> torch.dtype:
    """Half precision is computed in fp32."""
    return torch.float64 if z.dtype == torch.float64 else torch.float32


def as_parameter(value: Tensor | float, z: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value if value.device == z.device else value.to(z.device)
    return torch.full([1], value, dtype=working_dtype(z), device=z.device)


def along(parameter: Tensor, z: Tensor, dim: int) -> Tensor:
    """A vector turned to lie along axis `dim` of `z`. Any other shape broadcasts as it is."""
    if parameter.dim() != 1:
        return parameter
    if z.dim() == 0:
        return parameter.squeeze(0)
    later_axes = z.dim() - 1 - dim % z.dim()
    return parameter.reshape([-1] + [1] * later_axes) if later_axes > 0 else parameter
