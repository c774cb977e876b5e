"""Makes the layer that takes one activation's place."""

import copy
import itertools

import torch
from torch import Tensor, nn

from hyperstrip.activations import Activation
from hyperstrip.errors import InputError, first_line
from hyperstrip.layers import Cone, ParameterizedCone
from hyperstrip.surgery.sites import Site


class Overwriting(nn.Module):
    """Leaves the result in the input, for code that relies on an in-place activation."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, z: Tensor) -> Tensor:
        return z.copy_(self.layer(z.clone()))


def make_layer(model: nn.Module, site: Site, source: Activation, per_channel: bool) -> nn.Module:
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
            problem = first_line(error)
        if problem:
            raise InputError(
                f"The new activation does not fit {site.name!r}, whose input is {shape}: "
                f"{problem}. Give one that maps a tensor to a tensor of the same shape."
            )
