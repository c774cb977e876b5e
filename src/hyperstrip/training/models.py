"""The built-in models as ordinary modules. They define what the stacked runners compute."""

import math
from collections.abc import Callable

import numpy as np
from torch import nn

from hyperstrip.data.dataset import Data
from hyperstrip.prediction.architecture import KERNEL, POOL, POOL_STRIDE, Layer, from_layers
from hyperstrip.training.initializer import starting_gain
from hyperstrip.training.randomness import glorot
from hyperstrip.training.spec import Recipe, Trial

FILTERS = (32, 64)
SMALLEST_IMAGE = 7


def pooled(size: int) -> int:
    return (size - POOL) // POOL_STRIDE + 1


def weight_shapes(data: Data, width: int, depth: int) -> list[tuple[int, ...]]:
    """Each layer's (outputs, inputs, *kernel)."""
    later = [*[(width, width)] * (depth - 1), (data.outputs, width)]
    if data.is_table:
        return [(width, data.x.shape[1]), *later]
    *sides, channels = data.x.shape[1:]
    features = FILTERS[1] * math.prod(pooled(pooled(side)) for side in sides)
    convolutions = [(FILTERS[0], channels, KERNEL, KERNEL), (*FILTERS[::-1], KERNEL, KERNEL)]
    return [*convolutions, (width, features), *later]


def starting_layers(data: Data, trial: Trial, recipe: Recipe) -> list[Layer]:
    """Where every runner starts. Activations scale the same draws, so that trials stay paired."""
    shapes, layers = weight_shapes(data, trial.width, recipe.depth), []
    first = len(shapes) - 1 - recipe.depth
    for index, shape in enumerate(shapes):
        weight = glorot(shape, trial.seed, index)
        if recipe.init == "suited" and first <= index < len(shapes) - 1:
            std = starting_gain(trial.activation, index == first, trial.width) / math.sqrt(shape[1])
            weight = weight * np.float32(std / math.sqrt(2 / sum(shape)))
        layers.append((weight, np.zeros(shape[0], np.float32)))
    return layers


def built_in_model(
    data: Data, trial: Trial, recipe: Recipe, activation: Callable[[], nn.Module] | None = None
) -> nn.Sequential:
    """Hidden layers, after two convolutions for images, at their starting weights."""
    layers = starting_layers(data, trial, recipe)
    return from_layers(layers, activation or trial.activation, recipe.dropout)
