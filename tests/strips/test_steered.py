"""The engine's steered stack, against the same training written in torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from hyperstrip.activations import Activation
from hyperstrip.data.dataset import Data, Split
from hyperstrip.training.randomness import epoch_order
from hyperstrip.training.spec import Recipe, Trial
from hyperstrip.training.table import steered
from hyperstrip.training.table.steered import SteeredStack

ROWS, SEED, RATE, RECIPE = np.arange(50), 7, 0.02, Recipe(epochs=4, batch_size=16)


def open_stack(x, y, classes, weights, recipe=RECIPE, noise=0.0):
    rows, trials = np.arange(len(y)), [Trial(Activation("parabolic_cone"), 3, RATE, SEED)] * 2
    splits = {SEED: Split(rows, rows[:0], rows[:0])}
    return SteeredStack(Data(x, y, classes), trials, splits, recipe, weights, noise)


def train_in_torch(start, rules, x, y, weights):
    parameters = [torch.tensor(values, requires_grad=True) for values in start]
    adam = torch.optim.Adam(parameters)
    for epoch in range(RECIPE.epochs):
        for first in range(0, len(ROWS), RECIPE.batch_size):
            rows = epoch_order(ROWS, SEED, epoch)[first : first + RECIPE.batch_size]
            z = F.linear(x[rows], *parameters[:2])
            losses = F.cross_entropy(
                F.linear(z * (2 - z), *parameters[2:]), y[rows], reduction="none"
            )
            adam.zero_grad()
            (losses * weights[rows]).mean().backward()
            for p, *own in zip(parameters, *rules, strict=False):
                l2, l1, frozen = map(torch.tensor, own)
                p.grad = ((p.grad + l2 * p + l1 * p.sign()) * (1 - frozen)).detach()
            adam.param_groups[0]["lr"] = RATE * (1 - (epoch + first / len(ROWS)) / RECIPE.epochs)
            adam.step()
    return [p.detach().numpy() for p in parameters]


@pytest.mark.parametrize("cells_at_once", [1, 2**24])
def test_weights_penalties_freezing_and_the_falling_rate(cells_at_once, monkeypatch):
    monkeypatch.setattr(steered, "_CELLS_AT_ONCE", cells_at_once)
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 2, (50, 5)).astype(np.float32), rng.integers(3, size=50)
    weights = rng.uniform(0, 2, 50).astype(np.float32)
    stack = open_stack(x, y, ("a", "b", "c"), weights)
    for l2, l1, frozen in zip(*stack.rules(1), strict=True):
        l2[:], l1[:], frozen[:] = rng.random(l2.shape), 0.3, rng.random(l2.shape) < 0.3
    tensors = [torch.tensor(array) for array in (x, y, weights)]
    expected = [train_in_torch(stack.weights(i)[:4], stack.rules(i), *tensors) for i in range(2)]
    stack.train()
    for index in range(2):
        for found, wanted in zip(stack.weights(index), expected[index], strict=False):
            np.testing.assert_allclose(found, wanted, atol=2e-5)


def test_noise_of_a_columns_own_spread_halves_its_slope():
    x = np.random.default_rng(0).normal(size=(4000, 2)).astype(np.float32)
    y, recipe = x.sum(axis=1, dtype=np.float64), Recipe(60, 64)
    stack = open_stack(x, y, (), np.ones(4000), recipe, noise=np.array([1.0, 0.0]))
    stack.train()
    hidden, bias, output, _, _ = stack.weights(0)
    assert ((output * (2 - 2 * bias)) @ hidden)[0] == pytest.approx([0.5, 1], abs=0.05)
