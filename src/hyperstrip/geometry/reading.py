"""Read the shapes out of a layer, a network or a fitted estimator."""

import math
from typing import Any

import numpy as np

from hyperstrip.activations import BUILT_IN, Activation, resolve, shape_value
from hyperstrip.errors import InputError
from hyperstrip.geometry.shapes import HalfSpace, Region, Strip, as_array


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
    record = _record_of(activation)
    if record is None or record.edges is None:
        known = (name for name, other in BUILT_IN.items() if other.edges)
        raise InputError(
            f"{activation!r} is positive on neither a strip nor a half-space that is known here. "
            f"Give one of {', '.join(known)}."
        )
    if record.family != "cone":
        return [HalfSpace(w, b) for w, b in zip(weight, bias, strict=True)]
    edges = _edges(record, getattr(activation, "function", activation), len(bias))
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
    """An `nn.Sequential`'s layers, with nested ones opened. Anything else is its own one layer.

    `nn.Identity` is left out: it may only keep a place, between a layer and its real activation.
    """
    if hasattr(model, "named_modules"):
        from torch import nn

        if type(model).forward is nn.Sequential.forward:
            return [layer for part in model for layer in layers_of(part) if not _is_identity(layer)]
    return [model]


def has_shape(activation: Any) -> bool:
    """Whether a neuron with this activation is positive on a strip or on a half-space."""
    record = _record_of(activation)
    return record is not None and record.edges is not None


def _is_identity(layer: Any) -> bool:
    return hasattr(layer, "named_modules") and type(layer) is BUILT_IN["identity"].source


def _record_of(activation: Any) -> Activation | None:
    if isinstance(activation, str) and ":" not in activation:
        return resolve(activation)
    from hyperstrip.surgery import kinds

    layer = resolve(activation)() if isinstance(activation, str | type) else activation
    if _is_identity(layer):  # no kind, since `convert` must leave it alone
        return BUILT_IN["identity"]
    kind = kinds.kind_of(getattr(layer, "function", layer), "activation")
    return BUILT_IN["relu"] if kind in kinds.RELU_LIKE else BUILT_IN.get(kind or "")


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


def _edges(record: Activation, cone: Any, count: int) -> list[list[float]]:
    """Each neuron's low and high edge."""

    def learned(name: str) -> np.ndarray:
        values = as_array(shape_value(cone, name)).ravel()
        if len(values) not in (1, count):
            raise InputError(
                f"The cone has {len(values)} sets of parameters, and the layer has {count} "
                "neurons. Give the cone that follows this layer."
            )
        if not np.isfinite(values).all():
            raise InputError(
                "The cone's α, β or γ is not finite. Use a model that has not diverged."
            )
        return values

    with np.errstate(over="ignore"):
        low, _, high = record.strip(np, learned)
    return np.broadcast_to(np.c_[low, high], (count, 2)).tolist()
