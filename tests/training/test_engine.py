"""Planning, hardware, and users' own models and activations."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.training import engine, hardware
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.runners.stacked.torch_stack import TorchStack
from hyperstrip.training.spec import Recipe


def test_a_study_that_does_not_fit_is_split(bench, monkeypatch):
    data, recipe = bench.table(), Recipe(5, 16)
    trials = [bench.trial(width=width, seed=seed) for width in (4, 64) for seed in range(10)]
    assert len(engine.plan_stacks(data, trials, recipe)) == 1
    monkeypatch.setattr(engine, "stack_budget", lambda *_: 100_000)
    stacks = engine.plan_stacks(data, trials, recipe)
    assert 1 < len(stacks) < len(trials)
    assert Counter(trial for stack in stacks for trial in stack) == Counter(trials)
    for stack in stacks:
        assert bench.open(data, stack, recipe).state()["values"].nbytes < 100_000


def test_a_gpu_stacks_images_by_width_and_a_cpu_takes_them_singly(bench, monkeypatch):
    monkeypatch.setattr(engine, "stack_budget", lambda *_: 2**35)
    trials = [bench.trial(width=width, seed=seed) for width in (4, 8) for seed in range(3)]
    on_gpu = engine.plan_stacks(bench.images(), trials, Recipe(1, 64, device="cuda"))
    assert [[trial.width for trial in stack] for stack in on_gpu] == [[4] * 3, [8] * 3]
    assert engine.plan_stacks(bench.images(), trials, Recipe(1, 64)) == [
        [trial] for trial in sorted(trials, key=lambda trial: trial.seed)
    ]


@pytest.mark.parametrize(
    ("kind", "capability", "precision"),
    [("images", (9, 0), "bf16"), ("images", (7, 5), "fp32"), ("table", (9, 0), "fp32")],
)
def test_bf16_is_chosen_only_where_it_is_fast(bench, monkeypatch, kind, capability, precision):
    data = getattr(bench, kind)()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(
        hardware, "usable_device", lambda name, _: (torch.device(name or "cuda"), "")
    )
    assert engine.choose_hardware(data, "cuda") == ("cuda", precision, "")
    assert engine.choose_hardware(data)[0] == ("cpu" if kind == "table" else "cuda")
    assert engine.choose_hardware(data, "cpu") == ("cpu", "fp32", "")


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU here works")
def test_a_gpu_that_cannot_run_is_passed_over_with_a_note(bench, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device, precision, note = engine.choose_hardware(bench.images())
    assert (device, precision) == ("cpu", "fp32")
    assert note.startswith("Using the CPU, as cuda cannot be used")


@pytest.mark.parametrize("name", ["tpu", "cuda:99"])
def test_an_unknown_device_is_refused(bench, name):
    with pytest.raises(InputError, match="Choose"):
        engine.choose_hardware(bench.table(), name)


def test_models_that_cannot_be_built_are_refused(bench):
    with pytest.raises(InputError, match="needs 7 pixels"):
        engine.plan_stacks(bench.images(height=6), [bench.trial()], Recipe(1, 8))
    with pytest.raises(InputError, match="smaller width"):
        engine.plan_stacks(bench.table(), [bench.trial(width=10**8)], Recipe(1, 8))


def centred(z):
    return z - z.mean(0)


class DrawnSlope(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = torch.rand(()).item()

    def forward(self, z):
        return torch.tanh(self.slope * z)


@pytest.mark.parametrize(
    ("activation", "runner"),
    [
        (torch.sin, TableStack),
        (torch.atan, TorchStack),
        (torch.atan_, TorchStack),
        (nn.PReLU, TorchStack),
        (nn.ReLU(inplace=True), TableStack),
        (nn.Softmax(dim=1), TorchStack),
        (centred, PlainStack),
        (nn.RReLU, PlainStack),
        (DrawnSlope, PlainStack),
        (nn.BatchNorm1d(5), PlainStack),
    ],
)
def test_own_activations_are_stacked_only_where_that_changes_nothing(bench, activation, runner):
    data, recipe = bench.table(), Recipe(2, 16)
    trials = [bench.trial(activation, lr=lr, seed=seed) for lr, seed in ((0.01, 0), (0.03, 1))]
    assert type(bench.open(data, trials[:1], recipe)) is runner
    alone = np.vstack([bench.open(data, [t], recipe, PlainStack).advance(2) for t in trials])
    np.testing.assert_allclose(bench.run(data, trials, recipe), alone, rtol=1e-3, atol=1e-5)


def mlp(outputs, *extra):
    def factory(activation, width):
        return nn.Sequential(nn.Linear(7, width), activation(), *extra, nn.Linear(width, outputs))

    return factory


def test_activations_share_the_starting_weights_of_an_own_model(bench):
    class Random(nn.PReLU):
        def reset_parameters(self):
            nn.init.uniform_(self.weight)

    recipe = Recipe(1, 16, model=mlp(3))
    models = [
        bench.open(bench.table(), [bench.trial(activation, seed=seed)], recipe).model
        for activation, seed in (("relu", 0), (Random, 0), ("relu", 1))
    ]
    assert torch.equal(models[0][-1].weight, models[1][-1].weight)
    assert not torch.equal(models[0][-1].weight, models[2][-1].weight)


def test_batch_norm_survives_a_last_batch_of_one_row(bench):
    recipe = Recipe(1, 17, model=mlp(3, nn.BatchNorm1d(5)))
    assert len(bench.split(bench.table(), 0).train) % 17 == 1
    assert np.isfinite(bench.column(bench.run(bench.table(), [bench.trial()], recipe), "test_loss"))


@pytest.mark.parametrize(("classes", "metric"), [(2, "auc"), (0, "r2")])
def test_an_own_model_may_have_one_output(bench, classes, metric):
    recipe = Recipe(15, 16, metric, model=mlp(1))
    measures = bench.run(bench.table(classes=classes), [bench.trial("relu", 16)], recipe)
    assert bench.column(measures, "test_score")[0, -1] > 0.6


def test_an_own_image_model_is_measured_through_copies_of_its_activation(bench):
    def factory(activation, width):
        block = nn.Sequential(nn.Conv2d(3, width, 3), activation())
        return nn.Sequential(copy.deepcopy(block), nn.Flatten(), nn.LazyLinear(3))

    trial = bench.trial("leaky_relu")
    measures = bench.run(bench.images(), [trial], Recipe(1, 16, model=factory))
    small, slope = (bench.column(measures, name).item() for name in ("small_slope", "mean_slope"))
    assert slope == pytest.approx(1 - 0.99 * small, abs=1e-5)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (mlp(4), r"tensor of shape \(2, 3\)"),
        (lambda activation, width: nn.Linear(7, 3), "no layer made by activation"),
        (lambda activation, width: None, "Return a torch module"),
    ],
)
def test_a_faulty_model_is_named(bench, factory, message):
    with pytest.raises(InputError, match=message):
        bench.run(bench.table(), [bench.trial()], Recipe(1, 16, model=factory))
