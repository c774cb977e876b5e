"""The built-in model for trials of one width, on weights held as one (trials, size) tensor."""

import math
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d

from hyperstrip.data.dataset import Data
from hyperstrip.training.models import (
    KERNEL,
    POOL,
    POOL_STRIDE,
    from_layers,
    starting_layers,
    weight_shapes,
)
from hyperstrip.training.runners.conv.features import FusedFeatures, can_fuse
from hyperstrip.training.runners.stacked.activation_runs import StackedActivations, trained_layer
from hyperstrip.training.spec import Recipe, Trial


class StackedNetwork:
    def __init__(self, data: Data, trials: Sequence[Trial], recipe: Recipe) -> None:
        self._trials, self._layers = trials, weight_shapes(data, trials[0].width)
        self._data, self._dropout = data, recipe.dropout
        self._dtype = torch.bfloat16 if recipe.precision == "bf16" else torch.float32
        self._activations = StackedActivations(trials, torch.device(recipe.device))
        self._shapes = [part for shape in self._layers for part in (shape, shape[:1])]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.parameters = [sum(self._sizes) + own for own in self._activations.sizes]
        self._fused = [FusedFeatures(data.x.shape[1:]) for _ in trials if can_fuse(data, recipe)]

    def starting_weights(self) -> Tensor:
        @cache
        def start(seed: int) -> Tensor:
            layers = starting_layers(self._data, self._trials[0].width, seed)
            return torch.from_numpy(np.concatenate([a.ravel() for layer in layers for a in layer]))

        weights = torch.stack([start(trial.seed) for trial in self._trials])
        return torch.cat([weights, self._activations.start], dim=1)

    def decayed(self) -> Tensor:
        """For each column of the weights, 1 where weight decay applies and else 0."""
        flags = [*(len(shape) > 1 for shape in self._shapes), False]
        return torch.from_numpy(np.repeat(flags, [*self._sizes, self._activations.start.shape[1]]))

    def module(self, weights: Tensor, index: int) -> nn.Module:
        """One trial's row of `weights` as an ordinary network."""
        *parts, learned = (part[index] for part in self._unpack(weights))
        layers = [(w.numpy(), b.numpy()) for w, b in zip(parts[::2], parts[1::2], strict=True)]
        activation = trained_layer(self._trials[index], learned)
        return from_layers(layers, activation, self._dropout).eval()

    def __call__(self, weights: Tensor, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """(trials, rows, outputs). `keep` multiplies the hidden units: it is the dropout mask."""
        *early, output, bias, learned = self._unpack(weights)
        hidden = self._activations(self._hidden_inputs(early, x), learned)
        hidden = hidden if keep is None else hidden * keep
        return torch.baddbmm(bias[..., None], output, hidden.mT).mT

    def measure_units(self, weights: Tensor, batches: Iterable[Tensor], rows: np.ndarray) -> Tensor:
        """Each trial's measures, on its first `rows` of the batches."""
        *early, _, _, learned = self._unpack(weights)
        z = torch.cat([self._hidden_inputs(early, x) for x in batches], dim=1)
        counts, which = np.unique(rows, return_inverse=True)
        measures = torch.stack([self._activations.measure(z[:, :n], learned) for n in counts])
        return measures[which.tolist(), list(range(len(z)))]

    def _unpack(self, weights: Tensor) -> list[Tensor]:
        *parts, learned = weights.split([*self._sizes, self._activations.start.shape[1]], dim=1)
        shaped = (part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True))
        return [*shaped, learned]

    def _hidden_inputs(self, layers: Sequence[Tensor], x: Tensor) -> Tensor:
        """In fp32: the activation under test and the last layer are too small to gain from less."""
        *convolutions, hidden, bias = (part.to(self._dtype) for part in layers)
        x = x.to(self._dtype)
        if self._fused:
            members = zip(self._fused, x, *convolutions, strict=True)
            x = torch.stack([features(*inputs) for features, *inputs in members])
        elif convolutions:
            x = _grouped_features(x, convolutions)
        return torch.baddbmm(bias[:, None], x, hidden.mT).float()


def _grouped_features(x: Tensor, layers: Sequence[Tensor]) -> Tensor:
    """Each trial is one group of a channels-last convolution."""
    trials = len(x)
    x = x.permute(1, 2, 3, 0, 4).flatten(3).permute(0, 3, 1, 2)
    for weight, bias in zip(layers[::2], layers[1::2], strict=True):
        weight = weight.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        x = conv2d(x, weight, padding=KERNEL // 2, groups=trials)
        # Bias and ReLU commute with the maximum, so they can run on a quarter of the pixels.
        x = (max_pool2d(x, POOL, POOL_STRIDE) + bias.reshape(-1, 1, 1)).relu_()
    return x.unflatten(1, (trials, -1)).permute(1, 0, 3, 4, 2).flatten(2)
