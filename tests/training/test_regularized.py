"""The engine's regularized stack, against the same training written in torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from hyperstrip.activations import BUILT_IN
from hyperstrip.data.dataset import Data, Split
from hyperstrip.training.randomness import epoch_order
from hyperstrip.training.runners.compiled import regularized
from hyperstrip.training.runners.compiled.regularized import RegularizedStack, Start
from hyperstrip.training.spec import Recipe, Trial

ROWS, SEED, RATE, RECIPE = (
    np.arange(50),
    7,
    0.02,
    Recipe(epochs=4, batch_size=16, schedule="linear"),
)
NAMES = ("hidden", "hidden_bias", "output", "output_bias")


def open_stack(x, y, classes, weights, starts, recipe=RECIPE, noise=0.0):
    rows, trial = np.arange(len(y)), Trial(BUILT_IN["parabolic_cone"], 3, RATE, SEED)
    splits, pairs = {SEED: Split(rows, rows[:0], rows[:0])}, [(trial, start) for start in starts]
    return RegularizedStack(Data(x, y, classes), pairs, splits, recipe, weights, noise)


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
    monkeypatch.setattr(regularized, "_CELLS_AT_ONCE", cells_at_once)
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 2, (50, 5)).astype(np.float32), rng.integers(3, size=50)
    weights = rng.uniform(0, 2, 50).astype(np.float32)
    shapes = dict(zip(NAMES, [(3, 5), 3, (3, 3), 3], strict=True))
    values, l2, chance = ({n: rng.random(s, np.float32) for n, s in shapes.items()} for _ in "abc")
    frozen = {name: (draw < 0.3).astype(np.float32) for name, draw in chance.items()}
    nothing = dict.fromkeys(NAMES, 0)
    starts = [Start(values, *[nothing] * 3), Start(values, l2, dict.fromkeys(NAMES, 0.3), frozen)]
    stack = open_stack(x, y, ("a", "b", "c"), weights, starts)
    stack.train()
    for index, start in enumerate(starts):
        first, *rules = (part.values() for part in start)
        expected = train_in_torch(first, rules, *map(torch.tensor, (x, y, weights)))
        for name, wanted in zip(NAMES, expected, strict=True):
            np.testing.assert_allclose(stack.weights(index)[name], wanted, atol=2e-5)


def test_noise_of_a_columns_own_spread_halves_its_slope():
    x = np.random.default_rng(0).normal(size=(4000, 2)).astype(np.float32)
    y, recipe = x.sum(axis=1, dtype=np.float64), Recipe(60, 64, schedule="linear")
    stack = open_stack(
        x, y, (), np.ones(4000), [Start({}, {}, {}, {})], recipe, noise=np.array([1.0, 0.0])
    )
    stack.train()
    hidden, bias, output, *_ = stack.weights(0).values()
    assert ((output * (2 - 2 * bias)) @ hidden)[0] == pytest.approx([0.5, 1], abs=0.05)
