"""The built-in models as ordinary modules. They define what the stacked runners compute."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data
from hyperstrip.training.randomness import glorot

FILTERS = (32, 64)
KERNEL, POOL, POOL_STRIDE = 5, 3, 2
SMALLEST_IMAGE = 7

Layer = tuple[np.ndarray, np.ndarray]
"""A weight and its bias."""


def pooled(size: int) -> int:
    return (size - POOL) // POOL_STRIDE + 1


def weight_shapes(data: Data, width: int) -> list[tuple[int, ...]]:
    """Each layer's (outputs, inputs, *kernel)."""
    if data.is_table:
        return [(width, data.x.shape[1]), (data.outputs, width)]
    *sides, channels = data.x.shape[1:]
    features = FILTERS[1] * math.prod(pooled(pooled(side)) for side in sides)
    convolutions = [(FILTERS[0], channels, KERNEL, KERNEL), (*FILTERS[::-1], KERNEL, KERNEL)]
    return [*convolutions, (width, features), (data.outputs, width)]


class FlattenPixels(nn.Module):
    """Flattens pixel by pixel, which in channels-last memory moves nothing."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def starting_layers(data: Data, width: int, seed: int) -> list[Layer]:
    """Glorot-uniform weights and zero biases, from which every runner starts."""
    shapes = enumerate(weight_shapes(data, width))
    return [(glorot(shape, seed, index), np.zeros(shape[0], np.float32)) for index, shape in shapes]


def built_in_model(
    data: Data, activation: Callable[[], nn.Module], width: int, seed: int, dropout: float = 0.0
) -> nn.Sequential:
    """One hidden layer, after two convolutions for images, at its starting weights."""
    return from_layers(starting_layers(data, width, seed), activation(), dropout)


def from_layers(layers: Sequence[Layer], activation: nn.Module, dropout: float) -> nn.Sequential:
    """The built-in model with copies of these weights."""
    *convolutions, hidden, output = (_module(*layer) for layer in layers)
    model = nn.Sequential()
    for convolution in convolutions:
        model.extend([convolution, nn.ReLU(), nn.MaxPool2d(POOL, POOL_STRIDE)])
    if convolutions:
        model.append(FlattenPixels())
    return model.extend([hidden, activation, *([nn.Dropout(dropout)] if dropout else []), output])


def _module(weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    outputs, inputs, *kernel = weight.shape
    layer = (
        nn.Conv2d(inputs, outputs, KERNEL, padding=KERNEL // 2, device="meta")
        if kernel
        else nn.Linear(inputs, outputs, device="meta")
    )
    layer.weight, layer.bias = (nn.Parameter(torch.from_numpy(a.copy())) for a in (weight, bias))
    return layer
