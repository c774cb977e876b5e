"""A user's model in a stack trains as it does alone, or else trains alone."""

import numpy as np
import pytest
import torch
from torch import nn

from hyperstrip.training import engine
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.vmapped import OwnModelStack
from hyperstrip.training.spec import Recipe


class Residual(nn.Module):
    def __init__(self, activation, width, inputs, outputs, norm=nn.LayerNorm):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.block = nn.Sequential(
            nn.Linear(width, width, bias=False), norm(width), activation(), nn.Dropout(0.2)
        )

    def forward(self, x):
        x = self.first(x)
        return self.last(x + self.block(x))


def with_batch_norm(activation, width, inputs, outputs):
    return Residual(activation, width, inputs, outputs, nn.BatchNorm1d)


class Branching(Residual):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


@pytest.mark.parametrize("factory", [Residual, with_batch_norm])
@pytest.mark.parametrize("activation", ["gelu", "parameterized_cone", nn.PReLU])
def test_a_stack_ends_on_the_weights_that_adamw_gives_each_alone(
    bench, device, factory, activation
):
    data = bench.table()
    recipe = Recipe(3, 16, model=factory, weight_decay=0.1, schedule="cosine", device=device)
    trials = [
        bench.trial(activation, lr=lr, seed=s) for lr, s in ((0.01, 0), (0.003, 0), (0.01, 2))
    ]
    assert engine.plan_stacks(data, trials, recipe) == [trials]
    stack = bench.open(data, trials, recipe)
    assert type(stack) is OwnModelStack
    curves = stack.advance(3)
    for index, trial in enumerate(trials):
        alone = bench.open(data, [trial], recipe, PlainStack)
        np.testing.assert_allclose(curves[index], alone.advance(3)[0], rtol=1e-3, atol=1e-4)
        torch.testing.assert_close(
            stack.network(index).state_dict(), alone.network(0).state_dict(), atol=1e-4, rtol=0
        )


def test_a_diverged_model_leaves_its_neighbours_unchanged(bench):
    def run(lr):
        trials = [bench.trial("parabolic_cone", lr=rate) for rate in (0.001, lr, 0.002)]
        return bench.open(bench.table(), trials, Recipe(3, 16, model=with_batch_norm)).advance(3)

    healthy, broken = run(0.001), run(1e30)
    assert np.isnan(broken[1]).all()
    np.testing.assert_array_equal(broken[::2], healthy[::2])


@pytest.mark.parametrize(
    ("factory", "width", "why"),
    [(Branching, 5, "cannot be stacked"), (Residual, 1024, "keeps the CPU busy")],
)
def test_a_model_that_cannot_gain_trains_alone_and_says_why(bench, factory, width, why):
    trials, notes = [bench.trial(width=width, seed=seed) for seed in range(2)], []
    stacks = engine.plan_stacks(bench.table(), trials, Recipe(1, 64, model=factory), notes)
    assert stacks == [trials[:1], trials[1:]]
    assert why in notes[0]
