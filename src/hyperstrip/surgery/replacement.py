"""Makes the layer that takes one activation's place, and puts it there."""

import copy
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hyperstrip.activations import Activation, cone_record, resolve
from hyperstrip.errors import InputError, first_line
from hyperstrip.layers import Cone, ParameterizedCone
from hyperstrip.surgery.sites import Site
from hyperstrip.surgery.slots import Slot

# Marks in a layer's `__dict__`, where they survive copies.
CONVERTED = "_converted"
UNDER_TEST = "_under_test"
"""A study sets it on the layers that it gives to a factory."""

Maker = Callable[[], nn.Module]


class Overwriting(nn.Module):
    """Leaves the result in the input, for code that relies on an in-place activation."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, z: Tensor) -> Tensor:
        return z.copy_(self.layer(z.clone()))


def as_maker(activation: str | Callable[..., Any]) -> Maker:
    """What makes a new layer at each call. A function of no arguments may already be that."""
    source = resolve(activation)
    own = source.own
    if own is None or isinstance(getattr(own, "func", own), type | nn.Module):
        return source
    try:
        inspect.signature(own).bind()
        made = own()
    except (TypeError, ValueError):  # it needs an input, or is built in and has no signature
        return source
    if not isinstance(made, nn.Module):
        raise InputError(
            f"The activation takes no input and returns a {type(made).__name__}. Give a function "
            "of a tensor, or one that returns a new layer."
        )
    return own


def is_under_test(layer: nn.Module) -> bool:
    return any(UNDER_TEST in vars(part) for part in layer.modules())


def make_layer(model: nn.Module, site: Site, maker: Maker, per_channel: bool) -> nn.Module:
    layer = maker()
    # A study gives one factory all of its activations, most of which have nothing to spread.
    if per_channel and (isinstance(layer, ParameterizedCone) or not is_under_test(layer)):
        _spread_over_channels(layer, site)
    if isinstance(layer, Cone) and getattr(site.layer, "inplace", False):
        layer.inplace = True
    like = _nearest_parameter(model, site.name)
    layer.to(like.device, like.dtype)
    if not isinstance(maker, Activation) or maker.own is not None:
        _try_out(layer, site, like)
    return Overwriting(layer) if site.overwrites else layer


def install(model: nn.Module, layers: Mapping[Slot, nn.Module]) -> None:
    for slot, layer in layers.items():
        vars(layer)[CONVERTED] = True
        slot.fill(layer)
    _close_fast_paths(model, {slot.owner for slot in layers})
    if not all(cone_record(unwrapped(layer)) for layer in layers.values()):
        _protect_outputs(model)


def unwrapped(layer: nn.Module) -> nn.Module:
    return layer.layer if isinstance(layer, Overwriting) else layer


def _close_fast_paths(model: nn.Module, owners: set[nn.Module]) -> None:
    """In inference, encoder layers run a fused ReLU or GELU whatever their `activation` is."""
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
            problem = first_line(error)
        if problem:
            raise InputError(
                f"The new activation does not fit {site.name!r}, whose input is {shape}: "
                f"{problem}. Give one that maps a tensor to a tensor of the same shape."
            )
