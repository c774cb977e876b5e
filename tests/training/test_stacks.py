"""A member trains as it would alone, and goes on exactly from a checkpoint."""

import numpy as np
import pytest
import torch
from torch import nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.training import engine
from hyperstrip.training.randomness import epoch_order
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.batches import Batches
from hyperstrip.training.runners.stacked.torch_stack import TorchStack
from hyperstrip.training.scaling import fit_scaling
from hyperstrip.training.spec import Recipe


def test_a_table_trial_is_the_same_bits_in_any_stack(bench):
    data, recipe = bench.table(), Recipe(3, 16)
    trials = [
        bench.trial(name, width, lr, seed)
        for name in ("gelu", "parameterized_cone")
        for width, lr, seed in ((3, 0.01, 0), (17, 0.1, 0), (8, 0.03, 2))
    ]
    alone = np.vstack([bench.run(data, [trial], recipe) for trial in trials])
    np.testing.assert_array_equal(bench.run(data, trials, recipe), alone)


def test_members_keep_their_own_loss_rate_and_dropout_masks(bench, device):
    data, recipe = bench.table(), Recipe(3, 16, dropout=0.4, device=device)
    trials = [bench.trial(lr=lr, seed=seed) for lr in (0.003, 0.03) for seed in (0, 3)]
    together = bench.open(data, trials, recipe, TorchStack).advance(3)
    alone = np.vstack([bench.open(data, [t], recipe, TorchStack).advance(3) for t in trials])
    np.testing.assert_allclose(together, alone, rtol=1e-4, atol=1e-6)
    without = bench.run(data, trials, Recipe(3, 16, device=device))
    assert (bench.column(together, "train_loss") != bench.column(without, "train_loss")).all()


def test_dropout_masks_differ_by_seed_and_epoch_and_keep_the_mean(bench):
    rows, views, masks = np.arange(200), torch.arange(2), []
    batches = Batches(bench.table(), {0: rows, 1: rows}, 50, Recipe(2, 200, dropout=0.25))
    for epoch in range(2):
        batches.go_to(epoch, 0)
        masks += batches.take(views)[-1].unbind()
    assert len({mask.numpy().tobytes() for mask in masks}) == 4
    assert (torch.stack(masks) == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert torch.stack(masks).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "runner"), [("table", TableStack), ("table", TorchStack), ("images", TorchStack)]
)
@pytest.mark.parametrize("options", [{}, {"depth": 2, "dropout": 0.2, "weight_decay": 0.1}])
def test_a_diverged_trial_leaves_its_neighbours_unchanged(bench, device, kind, runner, options):
    data, recipe = getattr(bench, kind)(), Recipe(3, 16, device=device, **options)

    def run(lr):
        trials = [bench.trial("parabolic_cone", lr=rate) for rate in (0.001, lr, 0.002)]
        return bench.open(data, trials, recipe, runner).advance(3)

    healthy, broken = run(0.001), run(1e30)
    assert np.isnan(broken[1]).all()
    assert np.isfinite(bench.column(healthy, "test_loss")).all()
    np.testing.assert_allclose(broken[::2], healthy[::2], rtol=0 if device == "cpu" else 1e-3)


def normalized(activation, width):
    layers = [nn.LazyLinear(width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.3)]
    return nn.Sequential(*layers, nn.Linear(width, 3))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("table", {}),
        ("table", {"dropout": 0.3}),
        ("table", {"depth": 3, "weight_decay": 0.1, "schedule": "cosine"}),
        ("table", {"early_stopping": True}),
        ("table", {"model": normalized}),
        ("images", {"dropout": 0.3}),
    ],
)
def test_a_restored_stack_goes_on_exactly(bench, device, kind, options):
    data, recipe = getattr(bench, kind)(), Recipe(4, 17, device=device, **options)
    trials = [bench.trial("parameterized_cone", lr=0.002)]
    whole, first, second = (bench.open(data, trials, recipe) for _ in range(3))
    first.advance(1)
    state = first.state()
    first.advance(1)  # a state is a copy
    second.restore(state)
    assert second.epoch == 1
    tolerance = 0 if device == "cpu" else 1e-3
    np.testing.assert_allclose(second.advance(3), whole.advance(4)[:, 1:], rtol=tolerance)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("options", [{"dropout": 0.3}, {"model": normalized}])
def test_a_stack_can_be_saved_and_restored_inside_an_epoch(bench, options, count):
    data, recipe = bench.table(), Recipe(2, 5, schedule="cosine", **options)
    trials = [bench.trial(nn.PReLU, seed=seed) for seed in range(count)]
    stack, curves = bench.open(data, trials, recipe), []
    while stack.epoch < 2:
        curves.append(stack.advance(1, seconds=0))
        state, stack = stack.state(), bench.open(data, trials, recipe)
        stack.restore(state)
    assert len(curves) >= 8
    np.testing.assert_array_equal(np.hstack(curves), bench.open(data, trials, recipe).advance(2))


@pytest.mark.parametrize("runner", [TableStack, TorchStack, PlainStack])
def test_held_out_rows_have_no_say_in_training(bench, runner):
    data, recipe = bench.table(classes=0), Recipe(2, 16, "r2")
    x, y = data.x.copy(), data.y.copy()
    held_out = np.concatenate(bench.split(data, 0)[1:])
    x[held_out] *= 3
    y[held_out] += 500
    runs = (bench.open(d, [bench.trial()], recipe, runner).advance(2) for d in (data, Data(x, y)))
    np.testing.assert_array_equal(*(bench.column(run, "train_loss") for run in runs))


@pytest.mark.parametrize("kind", ["table", "images"])
def test_no_validation_rows_is_not_divergence(bench, kind):
    data = getattr(bench, kind)()
    splits = {0: Split(np.arange(40), np.arange(0), np.arange(40, 60))}
    measures = engine.open_stack(data, [bench.trial()], splits, Recipe(1, 16)).advance(1)
    assert np.isnan(bench.column(measures, "val_loss")).all()
    assert np.isfinite(bench.column(measures, "test_score")).all()


def test_a_column_that_is_constant_or_missing_in_training_is_silenced():
    x = np.array([[1e6, 7, np.nan], [1e6 + 2, 7, np.nan], [0, 9e9, 5]], np.float32)
    scaling = fit_scaling(Data(x, np.zeros(3)), np.arange(2))
    assert scaling.factor.tolist() == [1, 0, 0]
    assert scaling.mean[0] == 1e6 + 1


def test_orders_are_uniform_permutations():
    rows = np.arange(10, 14)
    orders = [tuple(epoch_order(rows, seed, epoch)) for seed in range(80) for epoch in range(60)]
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(distinct) == rows).all()
    assert len(counts) == 24
    assert abs(counts - 200).max() < 55


@pytest.mark.parametrize("options", [{}, {"dropout": 0.5}, {"model": normalized}])
def test_training_leaves_the_global_generator_alone(bench, options):
    before = torch.get_rng_state()
    bench.run(bench.table(), [bench.trial(), bench.trial(nn.RReLU)], Recipe(1, 32, **options))
    assert torch.equal(torch.get_rng_state(), before)
