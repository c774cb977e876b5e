"""A device is trusted only once it has shown that it works. The CPU stands in, with faults."""

import numpy as np
import pytest
import torch

from hyperstrip.data.dataset import Data
from hyperstrip.study.execution import trainer
from hyperstrip.training import engine
from hyperstrip.training.runners.stacked.adam import StackedAdam
from hyperstrip.training.runners.stacked.torch_stack import TorchStack


@pytest.fixture
def checked(run, monkeypatch, capsys):
    monkeypatch.setattr("hyperstrip.study.run.TRUSTED_DEVICES", ())
    x = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    images = Data(x, np.arange(40) % 2, ("a", "b"))

    def study(**changes):
        losses = run(data=images, lr=1e-3, epochs=2, quiet=False, **changes).curves.train_loss
        return losses, capsys.readouterr().out

    return study


def crash(*_):
    raise RuntimeError("CUDA error: no kernel image is available")


def test_a_device_that_works_is_not_mentioned(checked):
    assert "check" not in checked()[1].partition("Use ")[0]


@pytest.mark.parametrize(
    ("owner", "method", "fault"),
    [
        (TorchStack, "_take_step", crash),
        (StackedAdam, "step", lambda *_: None),
        (TorchStack, "_training_outputs", lambda s, x, _: s._network(s.weights, x) * torch.nan),
        (TorchStack, "_training_outputs", lambda s, x, _: s._network(s.weights, x).flip(1)),
    ],
)
def test_a_faulty_stack_gives_way_to_the_plain_runner(checked, monkeypatch, owner, method, fault):
    expected, _ = checked(out="sound")
    monkeypatch.setattr(owner, method, fault)
    found, said = checked()
    assert "The fastest runner failed its check on cpu" in said
    assert "Going on with the plain runner" in said
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_a_fault_in_the_graph_alone_keeps_the_stack(checked, monkeypatch):
    step = TorchStack._take_step
    monkeypatch.setattr(
        TorchStack, "_take_step", lambda s: (crash if s._recipe.runner == "fastest" else step)(s)
    )
    assert "Going on with the uncaptured runner" in checked()[1]


def test_a_gpu_on_which_nothing_works_gives_way_to_the_cpu(checked, monkeypatch):
    monkeypatch.setattr(
        trainer.engine, "choose_hardware", lambda _, name, __: (name or "cuda:7", "fp32", "")
    )
    monkeypatch.setattr(engine, "stack_budget", lambda *_: 2**30)
    losses, said = checked(device=None)
    assert "The plain runner failed its check on cuda:7" in said
    assert "Going on with the CPU" in said
    assert "on cpu in fp32" in said
    assert losses.notna().all()
