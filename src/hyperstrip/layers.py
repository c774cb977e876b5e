"""The three cones as PyTorch layers."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hyperstrip import functional
from hyperstrip.formulas import STORED_AS, check_layer_settings
from hyperstrip.kernels.cones import dispatch, traceable


class Cone(nn.Module):
    """1 − |z − 1|: positive for 0 < z < 2, with slope +1 up to and at z = 1, and −1 beyond.

    `inplace` overwrites the input. Backward needs neither input nor output, only a bit an element.
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, z: Tensor) -> Tensor:
        return functional.cone(z, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ParabolicCone(nn.Module):
    """z (2 − z): positive for 0 < z < 2.

    `inplace` is accepted and changes nothing, since backward needs the input.
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, z: Tensor) -> Tensor:
        return functional.parabolic_cone(z)


class ParameterizedCone(nn.Module):
    """β − |z − γ|^α, with α, β and γ learned. It starts as Cone; α = 2 gives Parabolic-Cone.

    Args:
        num_parameters: 1 to share α, β and γ, or the number of channels, as in `nn.PReLU`.
        alpha, beta, gamma: the starting values. α is trained as `log_alpha`, so it stays positive.
        dim: the input's channel axis.
        freeze: which of "alpha", "beta" and "gamma" keep their starting values.
        inplace: accepted and changes nothing, since backward needs the input.
    """

    def __init__(
        self,
        num_parameters: int = 1,
        alpha: float = 1.0,
        beta: float = 1.0,
        gamma: float = 1.0,
        *,
        dim: int = 1,
        freeze: str | Iterable[str] = (),
        inplace: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        frozen = check_layer_settings(num_parameters, alpha, beta, gamma, freeze)
        self.num_parameters, self.dim, self.inplace = int(num_parameters), dim, inplace
        self.start = (math.log(alpha), float(beta), float(gamma))
        self.log_alpha, self.beta, self.gamma = (
            nn.Parameter(
                torch.empty(num_parameters, device=device, dtype=dtype), name not in frozen
            )
            for name in STORED_AS
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name, value in zip(STORED_AS.values(), self.start, strict=True):
            nn.init.constant_(getattr(self, name), value)

    @property
    def alpha(self) -> Tensor:
        if torch.jit.is_scripting():
            return traceable.alpha_from_log(self.log_alpha)
        else:
            return dispatch.alpha_from_log(self.log_alpha)

    def forward(self, z: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            stored = self._parameters if type(self) is ParameterizedCone else {}  # not a subclass's
            y = dispatch.small_parameterized_cone(z, stored, self.dim)
            if y is not None:
                return y
        return functional.parameterized_cone(z, self.alpha, self.beta, self.gamma, self.dim)

    def extra_repr(self) -> str:
        frozen = tuple(n for n, key in STORED_AS.items() if not getattr(self, key).requires_grad)
        text = f"num_parameters={self.num_parameters}, dim={self.dim}"
        return f"{text}, freeze={frozen}" if frozen else text


def parameter_groups(model: nn.Module) -> list[dict[str, Any]]:
    """The model's parameters for an optimizer, with no weight decay on α, β and γ.

    Use it as `torch.optim.AdamW(parameter_groups(model), weight_decay=0.05)`.
    """
    cones = (layer for layer in model.modules() if isinstance(layer, ParameterizedCone))
    exempt = {id(p) for layer in cones for p in layer.parameters()}
    return [
        {"params": [p for p in model.parameters() if id(p) not in exempt]},
        {"params": [p for p in model.parameters() if id(p) in exempt], "weight_decay": 0.0},
    ]
