"""Early stopping, and the starting weights that suit each activation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import hyperstrip as hs
from hyperstrip.activations import BUILT_IN
from hyperstrip.training.models import starting_layers
from hyperstrip.training.spec import Recipe


def own(activation, width):
    return nn.Sequential(nn.Linear(7, width), activation(), nn.Linear(width, 3))


@pytest.mark.parametrize(
    ("activation", "options"),
    [("relu", {}), (nn.PReLU, {}), ("relu", {"model": own}), ("relu", {"runner": "plain"})],
)
def test_a_stopped_trial_keeps_its_best_epoch_on_validation_rows(bench, activation, options):
    data, recipe = bench.table(rows=100), Recipe(24, 16, **options)
    trials = [bench.trial(activation, 32, lr) for lr in (0.05, 0.001)][: 2 - ("runner" in options)]
    free = bench.open(data, trials, recipe).advance(24)
    stack = bench.open(data, trials, replace(recipe, early_stopping=True))
    stopped, best = stack.advance(24), bench.column(free, "val_loss").argmin(axis=1)
    assert best[0] < 12
    for index, outputs, y in stack.test_outputs():
        np.testing.assert_array_equal(stopped[index, -1], free[index, best[index]])
        loss = nn.functional.cross_entropy(torch.tensor(outputs.T), torch.tensor(y).long())
        assert loss.item() == pytest.approx(bench.column(stopped, "test_loss")[index, -1], rel=1e-4)


def test_activations_scale_the_same_draws_so_trials_stay_paired(bench):
    recipe = Recipe(1, 8, depth=2, init="suited")
    cone, relu = (starting_layers(bench.table(), bench.trial(n), recipe) for n in ("cone", "relu"))
    ratios = [ours / theirs for (ours, _), (theirs, _) in zip(cone, relu, strict=True)]
    assert all(np.ptp(ratio) < 1e-5 for ratio in ratios)
    assert ratios[1].mean() == pytest.approx(2**-0.5, abs=0.02)


@pytest.mark.parametrize("name", ["cone", "parabolic_cone", "relu", "gelu", "tanh"])
def test_the_initializer_keeps_the_spread_through_a_deep_network(name):
    torch.manual_seed(0)
    x = torch.randn(512, 300)
    for depth in range(5):
        z = hs.init_(nn.Linear(x.shape[1], 256), name, first=depth == 0)(x)
        x = BUILT_IN[name]()(z)
        assert z.std().item() == pytest.approx(0.25, rel=0.3)


def test_the_initializer_takes_convolutions_and_refuses_other_layers():
    z = hs.init_(nn.Conv2d(3, 64, 3), first=True)(torch.randn(8, 3, 16, 16))
    assert z.std().item() == pytest.approx(0.25, rel=0.1)
    with pytest.raises(hs.InputError, match="Linear or a Conv"):
        hs.init_(nn.LayerNorm(3))
