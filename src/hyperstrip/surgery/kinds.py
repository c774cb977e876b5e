"""Tells which kind of activation a module or a function is.

PyTorch's own are known by class or name. Everybody else's are known by the curve that they
compute, so that timm's Swish, transformers' GELUs and a user's own need no list.
"""

import copy
import inspect
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperstrip import formulas
from hyperstrip.activations import BUILT_IN, CONES
from hyperstrip.function_layer import FunctionLayer

RELU_LIKE = ("relu", "relu6", "leaky_relu", "gelu", "silu", "mish", "elu", "hardswish")
GATES = ("sigmoid", "hardsigmoid")
OTHER = "other"
"""Any other module or function that bends each number by itself, such as a sine."""
KINDS = (*RELU_LIKE, "selu", "prelu", "softplus", "tanh", "hardtanh", *GATES, *CONES, OTHER)

_CLASSES: dict[Any, str] = {
    nn.ReLU: "relu",
    nn.ReLU6: "relu6",  # before Hardtanh, its base class
    nn.LeakyReLU: "leaky_relu",
    nn.RReLU: "leaky_relu",
    nn.GELU: "gelu",
    nn.SiLU: "silu",
    nn.Mish: "mish",
    nn.ELU: "elu",
    nn.CELU: "elu",
    nn.Hardswish: "hardswish",
    nn.SELU: "selu",
    nn.Softplus: "softplus",
    nn.Tanh: "tanh",
    nn.Hardtanh: "hardtanh",
    nn.Sigmoid: "sigmoid",
    nn.Hardsigmoid: "hardsigmoid",
    **{BUILT_IN[name].source: name for name in CONES},
}
_SYNONYMS = {"celu": "elu", "rrelu": "leaky_relu", "rnn_relu": "relu", "rnn_relu_cell": "relu"}
_LIKELY_NAME = re.compile("act|nonlin|elu|swish|silu|mish", re.IGNORECASE)
_TOLERANCE = 0.03  # the sigmoid approximation of GELU is off by 0.02


def kind_named(name: str) -> str | None:
    """The kind of the torch operation with this name, such as `relu_` or `gelu.default`."""
    name = name.partition(".")[0].rstrip("_")
    return name if name in KINDS and name != OTHER else _SYNONYMS.get(name)


def kind_of(held: Any, attribute: str = "") -> str | None:
    """The kind of what a model holds under `attribute`, or None if that is no activation."""
    if isinstance(held, nn.Module):
        return _kind_of_module(held)
    function = getattr(held, "func", held)
    if not (inspect.isfunction(function) or inspect.isbuiltin(function)):
        return None
    if (function.__module__ or "").partition(".")[0] in ("torch", "hyperstrip"):
        return kind_named(function.__name__)
    # Trying a function out calls it, which only what is named like an activation can be trusted
    # with. A closure may hold more than a curve, such as a dropout layer that is now switched off.
    plain = inspect.isfunction(function) and not function.__closure__
    likely = _LIKELY_NAME.search(f"{attribute} {function.__name__}")
    return _kind_of_curve(held) if plain and likely else None


def _kind_of_module(module: nn.Module) -> str | None:
    if isinstance(module, nn.PReLU):
        return "prelu"
    if isinstance(module, FunctionLayer) and (kind := kind_of(module.function)):
        return kind
    for cls, kind in _CLASSES.items():
        if isinstance(module, cls) and type(module).forward is cls.forward:
            return kind
    if module._modules or module._parameters or module._buffers:
        return None
    options = list(inspect.signature(module.forward).parameters.values())[1:]
    if not all(isinstance(option.default, int | float) for option in options):
        return None
    return _kind_of_curve(lambda z: _twin_in_training(module).forward(z))


def _twin_in_training(module: nn.Module) -> nn.Module:
    """A copy to try out. In training mode, any dropout inside it shows."""
    twin = copy.copy(module)
    vars(twin).update({name: copy.copy(value) for name, value in vars(module).items()})
    return twin.train()


def _kind_of_curve(function: Callable[[Tensor], Any]) -> str | None:
    z = torch.linspace(-8, 8, 120, dtype=torch.float32, device="cpu")
    shuffle = torch.arange(120, device="cpu") * 49 % 120
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.no_grad(),
            warnings.catch_warnings(action="ignore"),
        ):
            y, shuffled = (function(t.reshape(2, 3, 4, 5).clone()) for t in (z, z[shuffle]))
        if y.shape != (2, 3, 4, 5) or not y.is_floating_point():
            return None
    except Exception:  # what cannot take an arbitrary tensor is no activation
        return None
    y = y.flatten().float()
    elementwise = torch.allclose(y[shuffle], shuffled.flatten().float(), atol=1e-5)
    if not elementwise or y.diff(n=2).abs().max() <= 1e-4 * y.abs().max():
        return None
    error, kind = min((float((y - curve).abs().max()), kind) for kind, curve in _curves(z, y))
    return kind if error < _TOLERANCE else OTHER


def _curves(z: Tensor, y: Tensor) -> list[tuple[str, Tensor]]:
    """The known curves on `z`. Those with a setting take it from the left end of `y`."""
    left = min(float(y[0]), -1e-3)
    return [
        ("relu", F.relu(z)),
        ("relu", F.relu(z).square()),
        ("relu6", F.relu6(z)),
        ("leaky_relu", F.leaky_relu(z, min(left / float(z[0]), 1.0))),
        ("gelu", F.gelu(z)),
        ("silu", F.silu(z)),
        ("mish", F.mish(z)),
        ("mish", 0.5 * z * (z + 2).clamp(0, 2)),  # hard Mish
        ("elu", F.elu(z, -left)),
        ("hardswish", F.hardswish(z)),
        ("selu", F.selu(z)),
        ("softplus", F.softplus(z)),
        ("tanh", z.tanh()),
        ("sigmoid", z.sigmoid()),
        ("hardsigmoid", F.hardsigmoid(z)),
        ("cone", formulas.cone(torch, z)),
        ("parabolic_cone", formulas.parabolic_cone(torch, z)),
    ]
