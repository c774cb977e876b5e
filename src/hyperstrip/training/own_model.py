"""The contract with a user's `factory(activation, width)` and the module that it returns."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hyperstrip.errors import InputError
from hyperstrip.training.measures import slopes_at, unit_measures
from hyperstrip.training.randomness import seeded
from hyperstrip.training.spec import Trial

_MARK = "_under_test"  # an attribute, so that it survives deep copies


def build(factory: Callable[..., Any], trial: Trial, device: torch.device) -> nn.Module:
    def activation() -> nn.Module:
        # A random activation must not shift the other weights, or seeds would not be paired.
        with seeded(trial.seed, device):
            layer = trial.activation()
        layer.__dict__[_MARK] = True
        return layer

    model = factory(activation, trial.width)
    if not isinstance(model, nn.Module):
        raise InputError(f"The factory gave a {type(model).__name__}. Return a torch module.")
    if not under_test(model):
        raise InputError(
            "The model holds no layer made by activation(), so all activations would score "
            "the same. Call activation() wherever the activation under test belongs."
        )
    return model.to(device)


def checked_outputs(outputs: Any, x: Tensor, wanted: int) -> Tensor:
    """float32 (rows, wanted). A single value a row will do for regression or for two classes."""
    shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    if wanted <= 2 and shape in ((len(x),), (len(x), 1)):
        return nn.functional.pad(outputs.float().reshape(-1, 1), (wanted - 1, 0))
    if shape != (len(x), wanted):
        raise InputError(
            f"The model gave {shape} for a batch of shape {tuple(x.shape)}. "
            f"Make it return a tensor of shape ({len(x)}, {wanted})."
        )
    return outputs.float()


def measure_activations(model: nn.Module, run: Callable[[], object]) -> Tensor:
    """`unit_measures`, as the mean over every call of an activation under test during `run`."""
    found = []

    def measure(layer: nn.Module, inputs: Any) -> None:
        z = inputs[0]  # units are channels in images, and otherwise the last axis
        axis = 1 if z.ndim >= 4 else -1
        found.append(unit_measures(layer, {}, z, slopes_at(layer.forward, z), axis))

    hooks = [layer.register_forward_pre_hook(measure) for layer in under_test(model)]
    run()
    for hook in hooks:
        hook.remove()
    if not found:
        raise InputError("The model never runs its activation() layers. Call them in forward.")
    return torch.stack(found).mean(0)


def under_test(model: nn.Module) -> list[nn.Module]:
    return [layer for layer in model.modules() if _MARK in layer.__dict__]


def check_factory(factory: Callable[..., Any], trial: Trial, device: torch.device) -> None:
    """Refuse faults that would train with no error, and give a wrong result."""
    with seeded(trial.seed, device):
        first, second = build(factory, trial, device), build(factory, trial, device)
    theirs = set(_learned(second).values())
    if shared := [name for name, place in _learned(first).items() if place in theirs]:
        raise InputError(
            f"The factory puts the same {shared[0]!r} into every model, so each trial would start "
            "from what the last one learned. Build it in the factory, or use copy.deepcopy."
        )
    last = first
    while isinstance(last, nn.Sequential):
        last = last[-1]
    if isinstance(last, nn.Sigmoid | nn.Softmax):
        raise InputError(
            f"The model ends in {type(last).__name__}, but its outputs are read as logits or as "
            "standardized values. Remove that layer."
        )


def sketch_weights(factory: Callable[..., Any], trial: Trial) -> list[float | None]:
    """Each tensor's size and its part along a fixed direction; None where those vary by build.

    Unlike a digest, such numbers are nearly the same on a machine that rounds otherwise.
    """
    cpu, sketches = torch.device("cpu"), []
    for _ in range(2):
        with seeded(trial.seed, cpu):
            tensors = build(factory, trial, cpu).state_dict().values()
        built = (t for t in tensors if isinstance(t, Tensor) and not nn.parameter.is_lazy(t))
        sketches.append([number for tensor in built for number in _sketch(tensor)])
    return [a if a == b else None for a, b in zip(*sketches, strict=False)]


def _sketch(tensor: Tensor) -> tuple[float, float]:
    values = tensor.flatten().double().nan_to_num(0, 0, 0)
    size, direction = float(values.norm()), torch.arange(len(values)).double().square().cos()
    return float(values @ direction) / (size or 1), math.log1p(size)


def _learned(model: nn.Module) -> dict[str, int]:
    """Where each tensor lies that training changes: a frozen BatchNorm's statistics too."""
    return {
        name: id(tensor) if nn.parameter.is_lazy(tensor) else tensor.data_ptr() or id(tensor)
        for name, tensor in (*model.named_parameters(), *model.named_buffers())
        if tensor.requires_grad or name.endswith("running_mean")
    }
