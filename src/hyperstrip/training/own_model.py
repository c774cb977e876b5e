"""The contract with a user's `factory(activation, width)` and the module that it returns."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError
from hyperstrip.prediction.architecture import from_factory, with_all_outputs
from hyperstrip.surgery.replacement import UNDER_TEST
from hyperstrip.training.measures import slopes_at, unit_measures
from hyperstrip.training.models import built_in_model
from hyperstrip.training.randomness import seeded
from hyperstrip.training.spec import Recipe, Trial


def build(data: Data, trial: Trial, recipe: Recipe, device: torch.device) -> nn.Module:
    """The trial's model, the user's or the built-in one, with its tested layers marked."""

    def activation() -> nn.Module:
        # A random activation must not shift the other weights, or seeds would not be paired.
        with seeded(trial.seed, device):
            return marked(trial.activation())

    if recipe.model is None:
        return built_in_model(data, trial, recipe, activation).to(device)
    model = from_factory(recipe.model, activation, trial.width, data.x.shape[1:], data.outputs)
    if not under_test(model):
        raise InputError(
            "The model holds no layer made by activation(), so all activations would score "
            "the same. Call activation() wherever the activation under test belongs."
        )
    return model.to(device)


def ready_model(data: Data, trial: Trial, recipe: Recipe, x: Tensor) -> nn.Module:
    """`build`, run once on the batch `x`, which checks its outputs and makes lazy parameters."""
    with seeded(trial.seed, x.device), torch.no_grad():
        model = build(data, trial, recipe, x.device).eval()
        checked_outputs(model(x), x, data.outputs)
    if not any(p.requires_grad for p in model.parameters()):
        raise InputError("The model has nothing to train. Give it at least one parameter.")
    return model


def marked(layer: nn.Module) -> nn.Module:
    layer.__dict__[UNDER_TEST] = True
    return layer


def is_decayed(model: nn.Module) -> dict[str, bool]:
    """For each trained parameter, whether it is a weight: no bias, norm or activation's own."""
    spared = {p for layer in under_test(model) for p in layer.parameters()}
    trained = ((name, p) for name, p in model.named_parameters() if p.requires_grad)
    return {name: p.ndim > 1 and p not in spared for name, p in trained}


def has_parameters(activation: Callable[[], nn.Module]) -> bool:
    with seeded(0, torch.device("cpu")):
        return any(p.requires_grad for p in activation().parameters())


def learned_values(model: nn.Module) -> dict[str, list[float]]:
    """The mean, the lowest and the highest value of each parameter of the tested layers."""
    values: dict[str, list[Tensor]] = {}
    for layer in under_test(model):
        for name, p in layer.named_parameters():
            values.setdefault(name, []).append(p.detach().flatten().float())
    joined = {name: torch.cat(parts) for name, parts in values.items()}
    return {name: [float(v.mean()), *map(float, v.aminmax())] for name, v in joined.items()}


def needs_two_rows(model: nn.Module) -> bool:
    """BatchNorm cannot train on one row, so a last batch of one is skipped."""
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in model.modules())


class PairedDropout:
    """Takes over a model's `nn.Dropout` layers, so that every runner drops the same units."""

    def __init__(self, model: nn.Module) -> None:
        self._layers = [m for m in model.modules() if type(m) is nn.Dropout and 0 < m.p < 1]

    @contextmanager
    def using(self, rows: int, masks: Callable[[int, int, float], Tensor]) -> Iterator[None]:
        """`masks(call, units, p)` gives (rows, units) for the forward pass's `call`-th dropout."""
        calls = itertools.count()

        def drop(layer: nn.Dropout, x: Tensor) -> Tensor:
            if not layer.training:
                return x
            kept = masks(next(calls), -(-x.numel() // rows), layer.p).flatten()[: x.numel()]
            return x * (kept.reshape(x.shape) / (1 - layer.p)).to(x.dtype)

        for layer in self._layers:
            vars(layer)["forward"] = partial(drop, layer)
        try:
            yield
        finally:
            for layer in self._layers:
                del vars(layer)["forward"]


def checked_outputs(outputs: Any, x: Tensor, wanted: int) -> Tensor:
    """float32 (rows, wanted). A single value a row will do for regression or for two classes."""
    shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    if shape != (len(x), wanted) and not (wanted <= 2 and shape in ((len(x),), (len(x), 1))):
        raise InputError(
            f"The model gave {shape} for a batch of shape {tuple(x.shape)}. "
            f"Make it return a tensor of shape ({len(x)}, {wanted})."
        )
    return with_all_outputs(outputs.float(), wanted)


def measure_activations(
    model: nn.Module, run: Callable[[], object], slopes: Any = slopes_at
) -> Tensor:
    """`unit_measures`, as the mean over every call of an activation under test during `run`."""
    found = []

    def measure(layer: nn.Module, inputs: Any) -> None:
        z = inputs[0]  # units are channels in images, and otherwise the last axis
        axis = 1 if z.ndim >= 4 else -1
        found.append(unit_measures(layer, {}, z, slopes(layer.forward, z), axis))

    hooks = [layer.register_forward_pre_hook(measure) for layer in under_test(model)]
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()
    if not found:
        raise InputError("The model never runs its activation() layers. Call them in forward.")
    return torch.stack(found).mean(0)


def under_test(model: nn.Module) -> list[nn.Module]:
    return [layer for layer in model.modules() if UNDER_TEST in layer.__dict__]
