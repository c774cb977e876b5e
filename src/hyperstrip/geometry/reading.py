"""Read the shapes out of a layer, a network or a fitted estimator."""

import math
from typing import Any

import numpy as np

from hyperstrip.activations import CONES, resolve
from hyperstrip.errors import InputError
from hyperstrip.geometry.shapes import HalfSpace, Region, Strip, as_array

# Positive exactly where their input is.
_ONE_SIDED = (
    *("relu", "relu6", "leaky_relu", "gelu", "silu", "mish", "elu", "selu", "hardswish"),
    *("tanh", "identity"),
)


def neurons(layer: Any, activation: Any = None) -> list[Region]:
    """Each neuron's `Strip`, or under a ReLU-like activation its `HalfSpace`.

    Args:
        layer: an `nn.Linear`, or (weight, bias) with a row of weights for each neuron. Without
            `activation`: an `nn.Sequential` that starts with both, or a fitted strip estimator.
        activation: a module, a function or a name.
    """
    if activation is None:
        if (found := first_layer(layer)) is None:
            raise InputError(
                f"Found no first layer with its activation in this {type(layer).__name__}. "
                "Call neurons(linear, activation), or give a fitted strip estimator."
            )
        return found
    weight, bias = _weight_and_bias(layer)
    kind = kind_of(activation)
    if kind in _ONE_SIDED:
        return [HalfSpace(w, b) for w, b in zip(weight, bias, strict=True)]
    if kind not in CONES:
        raise InputError(
            f"{activation!r} is positive on neither a strip nor a half-space that is known here. "
            f"Give a cone, or one of {', '.join(_ONE_SIDED)}."
        )
    edges = _edges(activation, len(bias))
    return [Strip(w, b, *own) for w, b, own in zip(weight, bias, edges, strict=True)]


def first_layer(model: Any) -> list[Region] | None:
    """The shapes that `model` draws in its own input space, or None where they cannot be told."""
    if isinstance(model, Region):
        return [model]
    if hasattr(model, "rules_"):
        rows = zip(model.rules_.coefficients, model.rules_.low, model.rules_.high, strict=True)
        return [HalfSpace(c, -a) if math.isinf(b) else Strip(c, 0.0, a, b) for c, a, b in rows]
    layers = layers_of(model)
    if len(layers) > 1 and hasattr(layers[0], "in_features") and has_shape(layers[1]):
        return neurons(layers[0], layers[1])
    return None


def layers_of(model: Any) -> list[Any]:
    """An `nn.Sequential`'s layers, with nested ones opened. Anything else is its own one layer."""
    if hasattr(model, "named_modules"):
        from torch import nn

        if type(model).forward is nn.Sequential.forward:
            return [layer for part in model for layer in layers_of(part)]
    return [model]


def has_shape(activation: Any) -> bool:
    return kind_of(activation) in (*CONES, *_ONE_SIDED)


def kind_of(activation: Any) -> str | None:
    if isinstance(activation, str) and ":" not in activation:
        return resolve(activation).name
    from hyperstrip.surgery import kinds

    layer = resolve(activation)() if isinstance(activation, str | type) else activation
    return kinds.kind_of(getattr(layer, "function", layer), "activation")


def _weight_and_bias(layer: Any) -> tuple[np.ndarray, list[float]]:
    pair = (layer.weight, getattr(layer, "bias", None)) if hasattr(layer, "weight") else layer
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            f"The layer is a {type(layer).__name__}. Give nn.Linear or (weight, bias)."
        )
    weight = np.atleast_2d(as_array(pair[0]))
    bias = np.zeros(len(weight)) if pair[1] is None else as_array(pair[1]).ravel()
    if weight.ndim != 2 or len(bias) != len(weight):
        raise InputError(
            f"The weights have shape {weight.shape}, with {len(bias)} biases. "
            "Give a linear layer: a row of weights and a bias for each neuron."
        )
    return weight, bias.tolist()


def _edges(cone: Any, count: int) -> list[list[float]]:
    """γ ∓ β^(1/α) for each neuron. Where β < 0 the edges cross, and nothing lies between."""
    names = ("alpha", "beta", "gamma")
    alpha, beta, gamma = (as_array(getattr(cone, name, 1.0)).ravel() for name in names)
    if len(beta) not in (1, count):
        raise InputError(
            f"The cone has {len(beta)} sets of parameters, and the layer has {count} neurons. "
            "Give the cone that follows this layer."
        )
    if not np.isfinite([alpha, beta, gamma]).all():
        raise InputError("The cone's α, β or γ is not finite. Use a model that has not diverged.")
    with np.errstate(over="ignore"):
        reach = np.where(beta < 0, -np.inf, np.abs(beta) ** (1 / alpha))
    return np.broadcast_to(np.c_[gamma - reach, gamma + reach], (count, 2)).tolist()
