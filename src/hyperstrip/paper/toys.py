"""The paper's two toy problems, and its networks for them, trained from random starts."""

from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from hyperstrip.activations import BUILT_IN
from hyperstrip.estimators.network import Network, random_start
from hyperstrip.estimators.runs import LONG, Penalty, Run, best_first, train
from hyperstrip.estimators.sample import Sample, prepare

RESTARTS = 16


class Toy(NamedTuple):
    x: np.ndarray
    y: np.ndarray


XOR = Toy(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0]))


def disc_in_ring(rows: int = 400, seed: int = 0) -> Toy:
    """A disc of radius 0.55 inside a ring from 1 to 1.4, each evenly filled."""
    rng = np.random.default_rng(seed)
    inside = np.arange(rows) % 2
    squared = np.where(inside, rng.uniform(0, 0.55**2, rows), rng.uniform(1, 1.4**2, rows))
    angle = rng.uniform(0, 2 * np.pi, rows)
    return Toy(np.sqrt(squared)[:, None] * np.c_[np.cos(angle), np.sin(angle)], inside)


def one_neuron(activation: str, seed: int = 0, restarts: int = RESTARTS) -> nn.Sequential:
    """g(w·x + b) alone, trained on XOR as its own logit. It says 1 where it is positive."""
    sample = prepare(*XOR, np.ones(4), classes=2)
    return _first_layer(_best(sample, activation, 1, seed, restarts), sample)


def two_neurons(activation: str, seed: int = 0, restarts: int = RESTARTS) -> nn.Sequential:
    """Two hidden neurons and a sigmoid, trained on `disc_in_ring()`."""
    toy = disc_in_ring()
    sample = prepare(*toy, np.ones(len(toy.y)), classes=2)
    network = _best(sample, activation, 2, seed, restarts)
    output = _linear(network.output[1:], network.output_bias[1:])
    return _first_layer(network, sample).extend([output, nn.Sigmoid()])


def accuracy(model: nn.Sequential, toy: Toy) -> float:
    threshold = 0.5 if isinstance(model[-1], nn.Sigmoid) else 0
    said = model(torch.tensor(toy.x, dtype=torch.float32))[:, 0] > threshold
    return float(np.mean(said.numpy() == toy.y))


def _best(sample: Sample, activation: str, width: int, seed: int, restarts: int) -> Network:
    """A softmax over (0, v) is the sigmoid of v, so the first output is held at 0.

    A lone neuron has no output layer: there the second is held too, at the neuron's own value.
    """
    rng, rows, runs = np.random.default_rng(seed), np.arange(len(sample.y)), []
    for _ in range(restarts):
        start = random_start(sample, activation, width, rng)
        start.output[0] = 0
        if width == 1:
            start.output[1] = 1
        runs.append(Run(start, Penalty(0.01), fixed_outputs=2 if width == 1 else 1))
    return best_first(sample, train(sample, runs, [rows], LONG, 0.0, rng), rows)[0].network


def _first_layer(network: Network, sample: Sample) -> nn.Sequential:
    mean, spread = sample.x_scale
    weight = network.hidden / spread
    layer = _linear(weight, network.hidden_bias - weight @ mean)
    return nn.Sequential(layer, BUILT_IN[network.activation]())


def _linear(weight: np.ndarray, bias: np.ndarray) -> nn.Module:
    layer = nn.utils.skip_init(nn.Linear, *weight.shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return layer
