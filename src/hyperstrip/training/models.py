"""The built-in models as ordinary modules. They define what the stacked runners compute."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data
from hyperstrip.training.randomness import glorot

FILTERS = (32, 64)
KERNEL, POOL, POOL_STRIDE = 5, 3, 2
SMALLEST_IMAGE = 7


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


def built_in_model(
    data: Data, activation: Callable[[], nn.Module], width: int, seed: int, dropout: float = 0.0
) -> nn.Sequential:
    """One hidden layer, after two convolutions for images."""
    *convolutions, hidden, output = (
        _layer(shape, seed, index) for index, shape in enumerate(weight_shapes(data, width))
    )
    model = nn.Sequential()
    for convolution in convolutions:
        model.extend([convolution, nn.ReLU(), nn.MaxPool2d(POOL, POOL_STRIDE)])
    if convolutions:
        model.append(FlattenPixels())
    return model.extend([hidden, activation(), *([nn.Dropout(dropout)] if dropout else []), output])


def _layer(shape: tuple[int, ...], seed: int, index: int) -> nn.Module:
    outputs, inputs, *kernel = shape
    layer = (
        nn.Conv2d(inputs, outputs, KERNEL, padding=KERNEL // 2)
        if kernel
        else nn.Linear(inputs, outputs)
    )
    layer.weight = nn.Parameter(torch.from_numpy(glorot(shape, seed, index)))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer
