"""Networks as ordinary modules: the built-in one, a user's, and the scaling around either."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.outliers import clipped
from hyperstrip.errors import InputError

KERNEL, POOL, POOL_STRIDE = 5, 3, 2

Layer = tuple[np.ndarray, np.ndarray]
"""A weight and its bias."""


class FlattenPixels(nn.Module):
    """Flattens pixel by pixel, which in channels-last memory moves nothing."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class Standardize(nn.Module):
    """Scales and clips each feature as in training. A missing number becomes the mean."""

    mean: Tensor
    factor: Tensor

    def __init__(self, mean: Any, factor: Any) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("factor", torch.tensor(factor, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        z = (x - self.mean) * self.factor
        return clipped(torch.where(z.isnan(), 0.0, z))


class Outputs(nn.Module):
    """A logit for each class, or the target in its own units, from what a network gives."""

    def __init__(self, count: int, mean: float = 0.0, spread: float = 1.0) -> None:
        super().__init__()
        self.count, self.mean, self.spread = count, mean, spread

    def forward(self, outputs: Tensor) -> Tensor:
        outputs = with_all_outputs(outputs, self.count)
        return outputs * self.spread + self.mean if self.count == 1 else outputs


def with_all_outputs(outputs: Tensor, count: int) -> Tensor:
    """(rows, count). A single value a row is a quantity, or the second of two classes' logit."""
    if outputs.ndim == 2 and outputs.shape[1] == count:
        return outputs
    return nn.functional.pad(outputs.reshape(-1, 1), (count - 1, 0))


def from_layers(
    layers: Sequence[Layer], activation: Callable[[], nn.Module], dropout: float
) -> nn.Sequential:
    """The built-in model with copies of these weights."""
    *hidden, output = (_module(*layer) for layer in layers)
    model = nn.Sequential()
    for layer in hidden:
        if isinstance(layer, nn.Conv2d):
            model.extend([layer, nn.ReLU(), nn.MaxPool2d(POOL, POOL_STRIDE)])
            continue
        if len(model) and isinstance(model[-1], nn.MaxPool2d):
            model.append(FlattenPixels())
        model.extend([layer, activation(), *([nn.Dropout(dropout)] if dropout else [])])
    return model.append(output)


def from_factory(
    factory: Callable[..., Any],
    activation: Callable[[], nn.Module],
    width: int,
    example: Sequence[int],
    outputs: int,
) -> nn.Module:
    """The user's model. `example` is the shape of a row, or of an image with its channels last."""
    inputs = example[0] if len(example) == 1 else (example[2], example[0], example[1])
    names = list(inspect.signature(factory).parameters)[2:]
    bound = getattr(factory, "keywords", {})
    sizes = {"inputs": inputs, "outputs": outputs}
    model = factory(
        activation, width, **{n: sizes[n] for n in sizes if n in names and n not in bound}
    )
    if not isinstance(model, nn.Module):
        raise InputError(f"The factory gave a {type(model).__name__}. Return a torch module.")
    return model


def _module(weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    outputs, inputs, *kernel = weight.shape
    layer = (
        nn.Conv2d(inputs, outputs, KERNEL, padding=KERNEL // 2, device="meta")
        if kernel
        else nn.Linear(inputs, outputs, device="meta")
    )
    layer.weight, layer.bias = (nn.Parameter(torch.from_numpy(a.copy())) for a in (weight, bias))
    return layer
