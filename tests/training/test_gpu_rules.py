"""What a GPU demands of the runners, as far as a CPU can check it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hyperstrip.activations import BUILT_IN
from hyperstrip.kernels.cones import dispatch
from hyperstrip.training.runners.stacked.torch_stack import TorchStack
from hyperstrip.training.spec import Recipe


class OnlyOnDevice(TorchDispatchMode):
    """An elementwise kernel takes a CPU scalar by value, so a graph may hold that."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if torch.Tag.pointwise in operation.tags:
            given = [x for x in given if x.ndim]
        assert not any(getattr(x, "is_cpu", False) for x in given + tree_leaves(result)), operation
        return result


@pytest.mark.parametrize("kind", ["table", "images"])
def test_the_captured_step_never_touches_the_host(bench, monkeypatch, kind):
    """Meta tensors have no values, so reading one raises. The cones are dispatched as on a GPU."""
    taken = []
    monkeypatch.setattr(
        dispatch, "_is_supported", lambda z: taken.append(z) or dispatch.is_eager(z)
    )
    monkeypatch.setattr(dispatch, "kernels_for", lambda *_: None)
    recipe = Recipe(1, 8, dropout=0.3, device="meta", depth=2, weight_decay=0.1, schedule="cosine")
    stack = bench.open(getattr(bench, kind)(), [*map(bench.trial, BUILT_IN)], recipe, TorchStack)
    with torch.no_grad():
        stack._take_step()  # as the warm-up before a capture
        with OnlyOnDevice():
            stack._take_step()
    assert any(z.is_meta for z in taken)


def test_a_graphed_stack_resumes_from_after_an_epochs_last_step(bench, monkeypatch):
    def warmed_up(step, changed):
        before = [tensor.clone() for tensor in changed]
        step()
        for tensor, value in zip(changed, before, strict=True):
            tensor.copy_(value)
        return step

    monkeypatch.setattr("hyperstrip.training.runners.stacked.torch_stack.captured", warmed_up)
    data, recipe = bench.table(), Recipe(2, 200)
    whole, paused, resumed = (
        bench.open(data, [bench.trial()], recipe, TorchStack) for _ in range(3)
    )
    assert paused.advance(1, seconds=-1).size == 0
    resumed._capture = True
    resumed.restore(paused.state())
    np.testing.assert_array_equal(resumed.advance(2), whole.advance(2))


def test_fp32_is_not_tf32_and_the_users_setting_comes_back(bench):
    seen = []

    def noting(z):
        seen.append(torch.backends.cudnn.allow_tf32)
        return z

    stack = bench.open(bench.table(), [bench.trial(noting)], Recipe(1, 64))
    seen.clear()
    stack.advance(1)
    assert set(seen) == {False}
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("activation", ["parameterized_cone", nn.PReLU])
def test_a_stack_opens_whatever_the_default_device(bench, activation):
    data, trials, recipe = bench.table(), [bench.trial(activation)], Recipe(1, 64, dropout=0.1)
    expected = bench.run(data, trials, recipe)
    with torch.device("meta"):
        np.testing.assert_array_equal(bench.run(data, trials, recipe), expected)


def test_a_diverged_trial_spares_its_neighbours_in_bf16_convolutions(bench, device):
    """The default on a GPU, where cuDNN takes other kernels than in fp32."""
    trials = [bench.trial("parabolic_cone", lr=lr) for lr in (0.001, 1e30, 0.001, 0.001)]
    recipe = Recipe(2, 16, device=device, precision="bf16")
    losses = bench.column(bench.open(bench.images(), trials, recipe).advance(2), "test_loss")
    assert np.isfinite(losses[:, -1]).tolist() == [True, False, True, True]
