"""Speed changes no answer: every stack follows torch.nn and torch.optim.AdamW."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from hyperstrip.activations import BUILT_IN
from hyperstrip.data.sources import load_data
from hyperstrip.training.models import built_in_model
from hyperstrip.training.randomness import epoch_order
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.feed import Feed
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.torch_stack import TorchStack
from hyperstrip.training.spec import MEASURES, Recipe

SMOOTH = [MEASURES.index(name) for name in ("train_loss", "val_loss", "test_loss", "gradient_norm")]


def by_hand(data, trial, train, recipe):
    """The loop that a user would write, from the same weights and batches."""
    x, y = torch.tensor(data.x).double(), torch.tensor(data.y)
    if data.is_table:
        known = data.x[train].astype(float)
        x = (
            (x - torch.tensor(np.nanmean(known, 0))) / torch.tensor(np.nanstd(known, 0))
        ).nan_to_num()
        x = x / (1 + (x / 5) ** 2).sqrt()
    else:
        x = x.permute(0, 3, 1, 2) / 255
    model = built_in_model(data, trial, recipe)
    optimizer, steps = torch.optim.Adam(model.parameters(), trial.lr), 0
    for epoch in range(recipe.epochs):
        for rows in torch.tensor(epoch_order(train, trial.seed, epoch)).split(recipe.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows].float()), y[rows]).backward()
            optimizer.step()
            steps += 1
    assert steps >= 20
    assert len(rows) < recipe.batch_size
    layers = [layer for layer in model if isinstance(layer, nn.Linear | nn.Conv2d)]
    return np.concatenate([p.detach().flatten() for layer in layers for p in layer.parameters()])


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_table_trial_ends_on_the_weights_of_a_plain_loop(bench, device, name):
    data, recipe = bench.table(), Recipe(5, 32, device=device)
    trials = [bench.trial("relu", lr=0.1, seed=1), bench.trial(name, lr=0.02)]
    expected = by_hand(data, trials[1], bench.split(data, 0).train, recipe)

    through_torch = bench.open(data, trials, recipe, TorchStack)
    through_torch.advance(5)
    found = through_torch.state()["weights"][1, : len(expected)]
    np.testing.assert_allclose(found, expected, atol=1e-5)

    compiled = bench.open(data, trials, recipe, TableStack)
    compiled.advance(5)
    layers = compiled.network(1)[::2]
    found = np.concatenate([p.detach().flatten() for p in layers.parameters()])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_image_trial_ends_on_the_weights_of_a_plain_loop(bench, device, name):
    data, recipe = bench.images(), Recipe(4, 8, device=device)
    trials = [bench.trial("relu", lr=1e-3, seed=1), bench.trial(name, lr=1e-4)]
    expected = by_hand(data, trials[1], bench.split(data, 0).train, recipe)
    stack = bench.open(data, trials, recipe, TorchStack)
    start = stack.state()["weights"][1, : len(expected)]
    stack.advance(4)
    found = stack.state()["weights"][1, : len(expected)]
    # Rounding can hand a near tie in a pool to the other pixel, and Adam makes whole steps of small
    # gradients. So a few weights stray, as they do between torch's own fp32 and fp64.
    assert np.median(abs(found - expected)) <= 1e-3 * np.median(abs(expected - start))
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected - start)


def test_grouped_convolutions_follow_the_plain_runner(bench, monkeypatch):
    """They are the GPU's path, here on the CPU."""
    monkeypatch.setattr(
        "hyperstrip.training.runners.stacked.stacked_model.can_fuse", lambda *_: False
    )
    data, recipe = bench.images(height=16), Recipe(4, 8)
    trials = [bench.trial(name, lr=1e-4, seed=i) for i, name in enumerate(["gelu", "cone", "cone"])]
    together = bench.open(data, trials, recipe, TorchStack).advance(4)
    alone = np.vstack([bench.open(data, [t], recipe, PlainStack).advance(4) for t in trials])
    np.testing.assert_allclose(together[..., SMOOTH], alone[..., SMOOTH], rtol=1e-4)


@settings(max_examples=25)
@given(
    name=st.sampled_from(list(BUILT_IN)),
    columns=st.integers(1, 35),
    width=st.integers(1, 19),
    classes=st.sampled_from([0, 2, 3, 18]),
    batch_size=st.integers(7, 300),
    depth=st.integers(1, 3),
    dropout=st.sampled_from([0.0, 0.3]),
    metric=st.sampled_from(["accuracy", "balanced_accuracy", "auc", "log_loss"]),
)
def test_every_runner_reports_the_same_measures(
    bench, name, columns, width, classes, batch_size, depth, dropout, metric
):
    data = bench.table(columns=columns, classes=classes, missing=0)
    recipe = Recipe(2, batch_size, metric if classes else "r2", dropout, depth=depth)
    stacks = [
        bench.open(data, [bench.trial(name, width)], recipe, runner)
        for runner in (PlainStack, TableStack, TorchStack)
    ]
    expected = stacks[0].advance(2)
    assert np.isfinite(bench.column(expected, "test_score")).all()
    for stack in stacks[1:]:
        assert stack.parameters == stacks[0].parameters
        np.testing.assert_allclose(stack.advance(2), expected, rtol=1e-3, atol=1e-4)


def test_bf16_stays_within_the_spread_of_seeds(bench, device):
    data, recipe = load_data("digits"), Recipe(8, 64, device=device)
    trials = [bench.trial("cone", 16, seed=seed) for seed in range(10)]
    full, half = (bench.run(data, trials, replace(recipe, precision=p)) for p in ("fp32", "bf16"))
    assert not np.array_equal(*(bench.column(run, "train_loss") for run in (full, half)))
    full, half = (bench.column(run, "test_accuracy")[:, -1] for run in (full, half))
    assert full.mean() > 0.9
    assert abs(half.mean() - full.mean()) < full.std()


def test_bf16_convolutions_stay_near_fp32(bench, device):
    data, recipe = bench.images(), Recipe(3, 8, device=device)
    trials = [bench.trial(lr=1e-4, seed=seed) for seed in range(2)]
    full, half = (bench.run(data, trials, replace(recipe, precision=p)) for p in ("fp32", "bf16"))
    np.testing.assert_allclose(*(bench.column(r, "test_loss") for r in (half, full)), rtol=0.01)


@pytest.mark.parametrize("runner", [PlainStack, TorchStack, TableStack])
@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
@pytest.mark.parametrize("depth", [1, 3])
def test_every_runner_hands_back_the_network_that_adamw_trains(bench, runner, schedule, depth):
    data, trial = bench.table(rows=160), bench.trial("parameterized_cone", lr=0.02)
    recipe = Recipe(7, 32, weight_decay=0.5, schedule=schedule, depth=depth, init="suited")
    train = bench.split(data, 0).train
    x = Feed(data, [train], torch.device("cpu")).inputs(torch.arange(160)[None])[0]
    model = built_in_model(data, trial, recipe)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer, schedulers = (
        torch.optim.AdamW(groups, 0.02, weight_decay=0.5),
        torch.optim.lr_scheduler,
    )
    scheduler = (
        schedulers.CosineAnnealingLR(optimizer, 21)
        if schedule == "cosine"
        else schedulers.LinearLR(optimizer, 1, schedule == "constant", 21)
    )
    for epoch in range(7):
        for rows in torch.tensor(epoch_order(train, 0, epoch)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), torch.tensor(data.y)[rows]).backward()
            optimizer.step()
            scheduler.step()
    stack = bench.open(data, [trial], recipe, runner)
    stack.advance(7)
    torch.testing.assert_close(stack.network(0).state_dict(), model.state_dict(), atol=2e-5, rtol=0)


def test_an_image_network_scores_what_its_stack_reported(bench):
    data, recipe = bench.images(), Recipe(1, 8, dropout=0.2)
    stack = bench.open(data, [bench.trial("relu"), bench.trial(nn.PReLU)], recipe, TorchStack)
    reported, test = bench.column(stack.advance(1), "test_loss")[1, 0], bench.split(data, 0).test
    logits = stack.network(1)(torch.tensor(data.x[test]).permute(0, 3, 1, 2) / 255)
    loss = nn.functional.cross_entropy(logits, torch.tensor(data.y[test]))
    assert loss.item() == pytest.approx(reported, rel=1e-4)
