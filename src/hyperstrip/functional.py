"""The three cones as PyTorch functions."""

import torch
from torch import Tensor

from hyperstrip import formulas


def cone(z: Tensor, inplace: bool = False) -> Tensor:
    """1 − |z − 1|."""
    return formulas.cone(torch, z)


def parabolic_cone(z: Tensor, inplace: bool = False) -> Tensor:
    """z (2 − z)."""
    return formulas.parabolic_cone(torch, _widen(z)).to(z.dtype)


def parameterized_cone(
    z: Tensor, alpha: Tensor | float, beta: Tensor | float, gamma: Tensor | float, dim: int = 1
) -> Tensor:
    """β − |z − γ|^α. Each parameter is a number, or a vector with one for each channel on `dim`."""
    wide = _widen(z)
    values = (torch.as_tensor(p, dtype=wide.dtype, device=z.device) for p in (alpha, beta, gamma))
    shaped = (
        p.reshape(()) if p.numel() == 1 else p.reshape(-1, *[1] * (z.ndim - 1 - dim % z.ndim))
        for p in values
    )
    return formulas.parameterized_cone(torch, wide, *shaped).to(z.dtype)


def _widen(z: Tensor) -> Tensor:
    return z if z.dtype == torch.float64 else z.float()


torch.fx.wrap("parameterized_cone")
