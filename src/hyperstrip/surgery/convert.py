"""Replaces a model's activations."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from hyperstrip.activations import CONES, Activation, resolve
from hyperstrip.errors import InputError
from hyperstrip.layers import Cone, ParameterizedCone
from hyperstrip.surgery.selection import Kinds, Rules, select
from hyperstrip.surgery.sites import Site, find_activations

Model = TypeVar("Model", bound=nn.Module)


def convert(
    model: Model,
    activation: str | Callable[..., Any] = "cone",
    *,
    example: Any = None,
    kinds: Kinds = None,
    include: Rules = None,
    exclude: Rules = None,
    per_channel: bool = False,
) -> Model:
    """Replace the ReLU-like activations of `model` in place, and return it.

    Afterwards no selected activation still runs. If that cannot be done, `InputError` says why
    and the model is unchanged. A trained model needs fine-tuning after a conversion.

    Args:
        activation: a built-in name, `module:name`, a function, a module class or a module to copy.
        example: required. A tensor, a tuple of arguments or a dict of keyword arguments for the
            model, which is run on it without side effects.
        kinds: names such as "gelu" or "tanh", or module classes. By default all ReLU-like kinds.
        include, exclude: name patterns such as "head" or "layer*.relu", or predicates of a `Site`.
        per_channel: give a parameterized cone its own α, β and γ for each channel.
    """
    source = resolve(activation)
    sites = select(model, find_activations(model, example), kinds, include, exclude)
    layers: dict[Site, nn.Module] = {}
    for site in sorted(sites, key=lambda site: not site.shapes):
        # A second name that never runs must not get parameters of its own, which DDP would miss.
        twin = next((s for s in layers if s.shapes and s.layer is site.layer), None)
        if twin and not site.shapes and isinstance(site.layer, nn.Module):
            layers[site] = layers[twin]
        else:
            layers[site] = _make_layer(model, site, source, per_channel)
    for site, layer in layers.items():
        assert site.slot is not None
        site.slot.fill(layer)
    _close_fast_paths(model, sites)
    if source.name not in CONES:
        _protect_outputs(model)
    return model


class Overwriting(nn.Module):
    """Leaves the result in the input, for code that relies on an in-place activation."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, z: Tensor) -> Tensor:
        return z.copy_(self.layer(z.clone()))


def _make_layer(model: nn.Module, site: Site, source: Activation, per_channel: bool) -> nn.Module:
    layer = source()
    if per_channel:
        _spread_over_channels(layer, site)
    if isinstance(layer, Cone) and getattr(site.layer, "inplace", False):
        layer.inplace = True
    like = _nearest_parameter(model, site.name)
    layer.to(like.device, like.dtype)
    if source.own is not None and site.shapes:
        _try_out(layer, site, like)
    return Overwriting(layer) if site.overwrites else layer


def _spread_over_channels(layer: nn.Module, site: Site) -> None:
    if not isinstance(layer, ParameterizedCone):
        raise InputError(
            f"{type(layer).__name__} has no α, β and γ to give each channel. "
            "Convert to 'parameterized_cone', or leave out per_channel=True."
        )
    if len(site.channels) != 1:
        counts = " and ".join(f"{n} channels on axis {axis}" for axis, n in sorted(site.channels))
        found = f"is called with {counts}" if counts else "does not run on the example"
        raise InputError(
            f"{site.name!r} {found}, so it has no one channel count. The model is unchanged. "
            f"Leave out per_channel=True, or keep it with exclude={[site.name]}."
        )
    ((layer.dim, layer.num_parameters),) = site.channels
    for name, shared in list(layer.named_parameters()):
        values = shared.detach()[:1].repeat(layer.num_parameters)
        setattr(layer, name, nn.Parameter(values, shared.requires_grad))


def _nearest_parameter(model: nn.Module, name: str) -> Tensor:
    """A tensor with the device and dtype of the part of the model that `name` is in."""
    path = name.split(".")
    parents = (model.get_submodule(".".join(path[:n])) for n in reversed(range(len(path))))
    parameters = itertools.chain.from_iterable(parent.parameters() for parent in parents)
    return next((p for p in parameters if p.is_floating_point()), torch.empty(0))


def _try_out(layer: nn.Module, site: Site, like: Tensor) -> None:
    """A user's own activation may not fit here, and must fail before anything has changed."""
    for shape in site.shapes:
        try:
            with torch.no_grad():
                found = tuple(copy.deepcopy(layer).eval()(like.new_zeros(shape)).shape)
            problem = None if found == shape else f"it returns {found}"
        except Exception as error:
            problem = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
        if problem:
            raise InputError(
                f"The new activation does not fit {site.name!r}, whose input is {shape}: "
                f"{problem}. Give one that maps a tensor to a tensor of the same shape."
            )


def _close_fast_paths(model: nn.Module, sites: Sequence[Site]) -> None:
    """In inference, encoder layers run a fused ReLU or GELU whatever their `activation` is."""
    owners = {site.slot.owner for site in sites if site.slot}
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and module in owners:
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder) and owners.intersection(module.layers):
            module.use_nested_tensor = module.enable_nested_tensor = False


def _protect_outputs(model: nn.Module) -> None:
    """The backward of ReLU or tanh needs their output, which an in-place dropout overwrites."""
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.inplace = False
