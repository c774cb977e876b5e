"""Replaces a model's activations."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.overrides import BaseTorchFunctionMode
from torch.utils._pytree import tree_leaves

from hyperstrip.errors import InputError
from hyperstrip.kernels.cones.eager import is_ordinary
from hyperstrip.surgery.filters import Kinds, Rules, select
from hyperstrip.surgery.inputs import as_arguments
from hyperstrip.surgery.pretrained import record_in_saves
from hyperstrip.surgery.replacement import as_maker, install, is_under_test, make_layer
from hyperstrip.surgery.sites import Site, find_activations
from hyperstrip.surgery.slots import Slot, holding
from hyperstrip.surgery.untouched import run, untouched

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
    check_finite: bool = True,
) -> Model:
    """Replace the ReLU-like activations of `model` in place, and return it.

    Afterwards no selected activation still runs. If that cannot be done, `InputError` says why
    and the model is unchanged. A trained model needs fine-tuning after a conversion.

    Args:
        activation: a built-in name, `module:name`, a function, a module class, a module to copy,
            or a function of no arguments that makes a layer, as a study gives to a factory.
        example: required. A tensor, a tuple of arguments or a dict of keyword arguments for the
            model, which is run on it without side effects.
        kinds: names such as "gelu" or "tanh", or module classes. By default all ReLU-like kinds.
        include, exclude: name patterns such as "head" or "layer*.relu", or predicates of a `Site`.
        per_channel: give a parameterized cone its own α, β and γ for each channel.
        check_finite: refuse a conversion after which the output for the example overflows.
    """
    maker = as_maker(activation)
    sites = select(model, find_activations(model, example), kinds, include, exclude)
    layers: dict[Site, nn.Module] = {}
    for site in sorted(sites, key=lambda site: not site.shapes):
        # A second name that never runs must not get parameters of its own, which DDP would miss.
        twin = next((s for s in layers if s.shapes and s.layer is site.layer), None)
        if twin and not site.shapes and isinstance(site.layer, nn.Module):
            layers[site] = layers[twin]
        else:
            layers[site] = make_layer(model, site, maker, per_channel)
    _refuse_if_distributed(model, layers.values())
    by_slot = {site.slot: layer for site, layer in layers.items() if site.slot}
    # In a study an overflow is a result: the trial counts as diverged.
    if check_finite and not any(map(is_under_test, layers.values())):
        _refuse_overflow(model, by_slot, example, [site for site in sites if site.shapes])
    install(model, by_slot)
    record_in_saves(model)
    return model


def _refuse_if_distributed(model: nn.Module, layers: Iterable[nn.Module]) -> None:
    classes = {cls.__name__ for module in model.modules() for cls in type(module).__mro__}
    if classes & _DISTRIBUTED and any(list(layer.parameters()) for layer in layers):
        raise InputError(
            "The model is already wrapped in DDP or FSDP, which would not keep the new layers' "
            "parameters in step between processes. Convert it first, then wrap it."
        )


def _refuse_overflow(
    model: nn.Module, layers: Mapping[Slot, nn.Module], example: Any, reached: list[Site]
) -> None:
    after = _count_non_finite(model, layers, example)
    if not after or after <= (before := _count_non_finite(model, {}, example)):
        return
    last = reached[-1].slot if len(reached) > 1 else None
    if last and _count_non_finite(model, {last: layers[last]}, example) <= before:
        remedy = f"Convert only the last activation, with include={last.names[:1]}"
    else:
        remedy = "Normalize the input of each activation"
    raise InputError(
        f"After this conversion, {after - before:,} of the model's outputs for the example would "
        f"be NaN or infinite. The model is unchanged. {remedy}, or take a curve that grows no "
        "faster than its input, such as 'cone'. To convert anyway, pass check_finite=False."
    )


def _count_non_finite(model: nn.Module, layers: Mapping[Slot, nn.Module], example: Any) -> int:
    """In the output with these layers in place: in evaluation mode, if the model runs in that."""
    for training in (False, True):
        with suppress(InputError), holding(layers), untouched(model, training):
            with BaseTorchFunctionMode():  # turns off the fused paths of the Transformer layers
                outputs = tree_leaves(run(model, as_arguments(example)))
            tensors = (t for t in outputs if isinstance(t, Tensor) and is_ordinary(t))
            return sum(int((~t.isfinite()).sum()) for t in tensors if not t.is_meta)
    return 0
