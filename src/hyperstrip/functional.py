"""The three cones as PyTorch functions.

The output has the input's dtype, shape and memory format. Each call picks its own fastest way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import Proxy

from hyperstrip.errors import InputError
from hyperstrip.kernels.cones import dispatch, traceable

__all__ = ["cone", "parabolic_cone", "parameterized_cone"]

_NUMBERS: Any = (float, int, np.floating, np.integer)


def cone(z: Tensor, inplace: bool = False) -> Tensor:
    """1 − |z − 1|, exact near zero and with slope +1 at the apex. `inplace` overwrites `z`."""
    if torch.jit.is_scripting():
        return traceable.cone(z, inplace)
    else:
        return _cone(z, inplace)


def parabolic_cone(z: Tensor) -> Tensor:
    """z (2 − z)."""
    if torch.jit.is_scripting():
        return traceable.parabolic_cone(z)
    else:
        return _parabolic_cone(z)


def parameterized_cone(
    z: Tensor, alpha: Tensor | float, beta: Tensor | float, gamma: Tensor | float, dim: int = 1
) -> Tensor:
    """β − |z − γ|^α, for α > 0.

    Each parameter is a number, a vector with a value for each channel on axis `dim`, or a tensor
    of more axes that broadcasts to `z`.
    """
    if torch.jit.is_scripting():
        a, b = traceable.as_parameter(alpha, z), traceable.as_parameter(beta, z)
        return traceable.parameterized_cone(z, a, b, traceable.as_parameter(gamma, z), dim)
    else:
        return _parameterized_cone(z, alpha, beta, gamma, dim)


def _cone(z: Tensor, inplace: bool) -> Tensor:
    if isinstance(z, Proxy):
        return _record(cone, z, inplace)
    _check_input(z)
    return dispatch.cone(z, inplace)


def _parabolic_cone(z: Tensor) -> Tensor:
    if isinstance(z, Proxy):
        return _record(parabolic_cone, z)
    _check_input(z)
    return dispatch.parabolic_cone(z)


def _parameterized_cone(z: Tensor, alpha: Any, beta: Any, gamma: Any, dim: int) -> Tensor:
    if isinstance(z, Proxy):
        return _record(parameterized_cone, z, alpha, beta, gamma, dim)
    _check_input(z)
    if isinstance(alpha, _NUMBERS) and not alpha > 0:
        raise InputError(f"alpha is {alpha!r}. Give a number above zero, such as 1 or 2.")
    return dispatch.parameterized_cone(
        z, [_parameter(p, z, dim) for p in (alpha, beta, gamma)], dim
    )


def _record(function: Callable[..., Tensor], z: Any, *arguments: Any) -> Any:
    """One node in a torch.fx graph, so that the traced model still picks its way per call."""
    return z.tracer.create_proxy("call_function", function, (z, *arguments), {})


def _check_input(z: Any) -> None:
    if not isinstance(z, Tensor) or not z.is_floating_point():
        found = z.dtype if isinstance(z, Tensor) else type(z).__name__
        raise InputError(
            f"A cone takes a floating-point tensor, not {found}. Pass torch.as_tensor(z).float()."
        )


def _parameter(value: Any, z: Tensor, dim: int) -> Tensor:
    if not isinstance(value, Tensor) and not isinstance(value, _NUMBERS):
        raise InputError(
            f"A cone's parameter is a {type(value).__name__}. Give a number or a tensor."
        )
    parameter = traceable.as_parameter(value, z)
    if not torch.jit.is_tracing():  # there sizes are tensors, and comparing them draws warnings
        _check_fit(parameter.shape, z.shape, dim)
    return parameter


def _check_fit(given: torch.Size, shape: torch.Size, dim: int) -> None:
    if len(given) != 1:
        pairs = zip(reversed(given), reversed(shape), strict=False)
        if len(given) > len(shape) or any(has != 1 and has != wants for has, wants in pairs):
            raise InputError(
                f"A cone's parameter of shape {tuple(given)} does not broadcast to its input of "
                f"shape {tuple(shape)}. Give a number, or a vector with a value for each channel."
            )
    elif given[0] != 1:
        has_axis = len(shape) == 1 or -len(shape) <= dim < len(shape)  # a vector is all channels
        if not has_axis or shape[dim % len(shape)] != given[0]:
            raise InputError(
                f"The cone has {given[0]} channels on dim={dim}, but its input has shape "
                f"{tuple(shape)}. Set dim to the channel axis and num_parameters to its size."
            )
