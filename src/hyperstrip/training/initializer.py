"""The starting weights that suit an activation, as Kaiming's suit ReLU."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import torch
from torch import nn

from hyperstrip.activations import Activation, resolve
from hyperstrip.errors import InputError

Layer = TypeVar("Layer", bound=nn.Module)


def init_(
    layer: Layer, activation: str | Callable[..., Any] = "cone", *, first: bool = False
) -> Layer:
    """Give a linear or convolutional layer the start that suits its activation, and return it.

    A cone's inputs start small, on the straight stretch around zero, so a network begins nearly
    linear and bends where the data asks for it. Weights are orthogonal and biases zero.

    Args:
        activation: the one that follows the layer: a name, a function, a class or a module.
        first: whether the layer's inputs are standardized data, or come from a normalization.
            Otherwise they come from the same activation.
    """
    weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
    if not isinstance(weight, torch.Tensor) or nn.parameter.is_lazy(weight) or weight.ndim < 2:
        raise InputError(f"Cannot start a {type(layer).__name__}. Give a Linear or a Conv layer.")
    outputs, inputs = len(weight), weight[0].numel()
    gain = starting_gain(resolve(activation), first, outputs) * math.sqrt(max(outputs / inputs, 1))
    with torch.no_grad():
        weight.copy_(nn.init.orthogonal_(torch.empty(weight.shape, device=weight.device), gain))
        if bias is not None:
            bias.zero_()
    return layer


def starting_gain(activation: Activation, first: bool, width: int) -> float:
    """The weights' standard deviation times √inputs.

    The first layer gives the activation the spread that suits it, and later layers keep that.
    """
    return activation.spread if first else _keeping_gain(activation, id(activation.layer), width)


@lru_cache(maxsize=256)
def _keeping_gain(activation: Activation, _: int, width: int) -> float:
    with torch.random.fork_rng([]), torch.device("cpu"), torch.no_grad():
        torch.default_generator.manual_seed(0)
        z = activation.spread * torch.randn(max(2**14 // width, 2), width)
        size = float(activation().eval()(z.clone()).square().mean().sqrt())
    return float(z.std()) / size if 0 < size < math.inf else 1.0
