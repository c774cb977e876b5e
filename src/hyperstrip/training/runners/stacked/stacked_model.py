"""The built-in model for trials of one width, on weights held as one (trials, size) tensor."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d

from hyperstrip.data.dataset import Data
from hyperstrip.prediction.architecture import KERNEL, POOL, POOL_STRIDE, from_layers
from hyperstrip.training.models import starting_layers, weight_shapes
from hyperstrip.training.runners.conv.trunk import FusedFeatures, can_fuse
from hyperstrip.training.runners.stacked.activation_runs import StackedActivations, trained_layer
from hyperstrip.training.spec import Recipe, Trial


class StackedNetwork:
    fewest_rows = 1

    def __init__(self, data: Data, trials: Sequence[Trial], recipe: Recipe) -> None:
        self._trials, self._layers = trials, weight_shapes(data, trials[0].width, recipe.depth)
        self._data, self._recipe = data, recipe
        self._dtype = torch.bfloat16 if recipe.precision == "bf16" else torch.float32
        self._activations = StackedActivations(trials, torch.device(recipe.device))
        self._shapes = [part for shape in self._layers for part in (shape, shape[:1])]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.parameters = [sum(self._sizes) + recipe.depth * own for own in self._activations.sizes]
        self._learned = [self._activations.start.shape[1]] * recipe.depth
        self._fused = [FusedFeatures(data.x.shape[1:]) for _ in trials if can_fuse(data, recipe)]

    def starting_weights(self) -> Tensor:
        starts = (starting_layers(self._data, trial, self._recipe) for trial in self._trials)
        rows = [np.concatenate([a.ravel() for layer in own for a in layer]) for own in starts]
        learned = [self._activations.start] * self._recipe.depth
        return torch.cat([torch.from_numpy(np.stack(rows)), *learned], dim=1)

    def decayed(self) -> Tensor:
        """For each column of the weights, 1 where weight decay applies and else 0."""
        flags = [*(len(shape) > 1 for shape in self._shapes), False]
        return torch.from_numpy(np.repeat(flags, [*self._sizes, sum(self._learned)]))

    def module(self, weights: Tensor, index: int) -> nn.Module:
        """One trial's row of `weights` as an ordinary network."""
        parts, learned = ([part[index] for part in own] for own in self._unpack(weights))
        layers = [(w.numpy(), b.numpy()) for w, b in zip(parts[::2], parts[1::2], strict=True)]
        activations = (trained_layer(self._trials[index], own) for own in learned)
        return from_layers(layers, partial(next, activations), self._recipe.dropout).eval()

    def __call__(self, weights: Tensor, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """(trials, rows, outputs). `keep` is the dropout mask, (trials, rows, layers, units)."""
        return self._forward(*self._unpack(weights), x, keep)[-1]

    def measure_units(self, weights: Tensor, batches: Iterable[Tensor], rows: np.ndarray) -> Tensor:
        """Each trial's measures on its first `rows` of the batches, as the mean over its layers."""
        parts, learned = self._unpack(weights)
        inputs = zip(*(self._forward(parts, learned, x, None)[:-1] for x in batches), strict=True)
        counts, which = np.unique(rows, return_inverse=True)
        measures = [
            torch.stack(
                [self._activations.measure(torch.cat(z, dim=1)[:, :n], own) for n in counts]
            )
            for z, own in zip(inputs, learned, strict=True)
        ]
        return torch.stack(measures).mean(0)[which.tolist(), list(range(len(weights)))]

    def _forward(
        self, parts: list[Tensor], learned: list[Tensor], x: Tensor, keep: Tensor | None
    ) -> list[Tensor]:
        """The inputs of each hidden layer's activation, and then the outputs."""
        first = len(parts) - 2 * len(learned)
        found = [self._hidden_inputs(parts[:first], x)]
        for layer, own in enumerate(learned):
            weight, bias = parts[first + 2 * layer : first + 2 * layer + 2]
            hidden = self._activations(found[-1], own)
            hidden = hidden if keep is None else hidden * keep[:, :, layer]
            found.append(torch.baddbmm(bias[:, None], hidden, weight.mT))
        return found

    def _unpack(self, weights: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The layers' weights and biases in turn, and each activation's parameters."""
        parts = weights.split([*self._sizes, *self._learned], dim=1)
        shaped = [
            part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=False)
        ]
        return shaped, list(parts[len(shaped) :])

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
