"""Replaces a model's activations."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from torch import nn

from hyperstrip.activations import CONES, resolve
from hyperstrip.errors import InputError
from hyperstrip.surgery.filters import Kinds, Rules, select
from hyperstrip.surgery.replacement import make_layer
from hyperstrip.surgery.sites import Site, find_activations

Model = TypeVar("Model", bound=nn.Module)

_DISTRIBUTED = {"DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule"}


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
            layers[site] = make_layer(model, site, source, per_channel)
    _refuse_if_distributed(model, layers.values())
    for site, layer in layers.items():
        assert site.slot is not None
        site.slot.fill(layer)
    _close_fast_paths(model, sites)
    if source.name not in CONES:
        _protect_outputs(model)
    return model


def _refuse_if_distributed(model: nn.Module, layers: Iterable[nn.Module]) -> None:
    classes = {cls.__name__ for module in model.modules() for cls in type(module).__mro__}
    if classes & _DISTRIBUTED and any(list(layer.parameters()) for layer in layers):
        raise InputError(
            "The model is already wrapped in DDP or FSDP, which would not keep the new layers' "
            "parameters in step between processes. Convert it first, then wrap it."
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
