"""Trying a model or a runner out on a few rows, before a study relies on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError, first_line
from hyperstrip.training.own_model import build
from hyperstrip.training.randomness import seeded
from hyperstrip.training.runners.feed import Feed
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.spec import MEASURES, Recipe, Stack, Trial

FEW_ROWS, STEPS, RATE = 8, 4, 2e-3
TOLERANCE = {"fp32": 0.02, "bf16": 0.15}
_COMPARED = [MEASURES.index(name) for name in ("train_loss", "test_loss", "gradient_norm")]


class Cost(NamedTuple):
    """Of a user's model, for one row."""

    weights: int
    work: int
    """Multiplications in its layers."""
    values: int
    """Numbers that its layers give."""
    has_convolutions: bool


def model_cost(model: nn.Module, few: Data, device: str) -> Cost:
    feed, calls = Feed(few, [np.arange(FEW_ROWS)], torch.device(device)), []

    def note(layer: nn.Module, _: Any, output: Any) -> None:
        weights = [p for p in layer.parameters(recurse=False) if p.ndim > 1]
        if isinstance(output, Tensor):
            calls.append((output.numel() // 2, sum(p[0].numel() for p in weights)))

    for layer in model.modules():
        layer.register_forward_hook(note)
    with torch.no_grad(), seeded(0, torch.device(device)):
        model(feed.model_inputs(feed.inputs(torch.arange(2, device=device)[None])[0]))
    weights = sum(tensor.numel() for tensor in (*model.parameters(), *model.buffers()))
    work = max(sum(values * inputs for values, inputs in calls), weights)
    has_convolutions = any(p.ndim > 3 for p in model.parameters())
    return Cost(weights, work, sum(values for values, _ in calls), has_convolutions)


def few_rows(data: Data) -> tuple[Data, Split]:
    """Some evenly spaced rows, which make up every part of their split."""
    picked, rows = np.linspace(0, len(data.y) - 1, FEW_ROWS).astype(int), np.arange(FEW_ROWS)
    return Data(data.x[picked], data.y[picked], data.classes), Split(rows, rows, rows)


def disagreement(
    data: Data, trials: Sequence[Trial], recipe: Recipe, start: Callable[..., Stack], oracle: str
) -> str:
    """How a few steps of a stack differ from the plain runner's on the device `oracle`, if at all.

    `start` takes what `open_stack` does.
    """
    (few, split), trials = few_rows(data), [replace(trial, lr=RATE) for trial in trials]
    recipe = replace(recipe, epochs=STEPS, batch_size=FEW_ROWS, early_stopping=False)
    exact = replace(recipe, device=oracle, precision="fp32")
    expected = np.vstack([PlainStack(few, trial, split, exact).advance(STEPS) for trial in trials])
    try:
        found = start(few, trials, {trial.seed: split for trial in trials}, recipe).advance(STEPS)
    except Exception as error:
        return f"it fails with {first_line(error)[:120]}"
    found, expected = found[..., _COMPARED], expected[..., _COMPARED]
    # Four steps change a loss only a little, so the change is held to its own size too.
    slack = TOLERANCE[recipe.precision] * np.abs(expected).max(axis=1, keepdims=True)
    moved = [(run[:, 0, 0] - run[:, -1, 0]) for run in (found, expected)]
    is_off = (np.abs(found - expected) > slack) | (np.isnan(found) != np.isnan(expected))
    is_stuck = np.abs(moved[0] - moved[1]) > np.abs(moved[1]) / 2 + slack[:, 0, 0] / 20
    return "its results differ from the plain runner's" if is_off.any() or is_stuck.any() else ""


def check_factory(data: Data, trial: Trial, recipe: Recipe) -> None:
    """Refuse faults that would train with no error, and give a wrong result."""
    with seeded(trial.seed, device := torch.device(recipe.device)):
        first, second = (build(data, trial, recipe, device) for _ in range(2))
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


def sketch_weights(data: Data, trial: Trial, recipe: Recipe) -> list[float | None]:
    """Each tensor's size and its part along a fixed direction; None where those vary by build.

    Unlike a digest, such numbers are nearly the same on a machine that rounds otherwise.
    """
    cpu, sketches = torch.device("cpu"), []
    for _ in range(2):
        with seeded(trial.seed, cpu):
            tensors = build(data, trial, recipe, cpu).state_dict().values()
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
