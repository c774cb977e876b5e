"""The advice of docs/deep-networks.md for a 20-layer MLP."""

import pytest
import torch
from torch import nn

import hyperstrip as hs

X = torch.randn(256, 32, generator=torch.Generator().manual_seed(0))


def deep(layer):
    torch.manual_seed(0)
    return nn.Sequential(*(layer() for _ in range(20)))


@pytest.mark.parametrize("cone", [hs.Cone, hs.ParameterizedCone])
def test_orthogonal_weights_keep_the_gradients_length_through_cones(cone):
    def layer():
        dense = nn.Linear(32, 32, bias=False)
        nn.init.orthogonal_(dense.weight)
        return nn.Sequential(dense, cone())

    x = X.clone().requires_grad_()
    deep(layer)(x).backward(X)
    torch.testing.assert_close(x.grad.norm(dim=1), X.norm(dim=1), rtol=1e-3, atol=0)


def test_layer_norm_keeps_parabolic_cones_finite_where_batch_norm_does_not():
    def outputs(norm):
        model = deep(lambda: nn.Sequential(nn.Linear(32, 32), norm(32), hs.ParabolicCone()))
        return model.eval()(100 * X)

    assert outputs(nn.LayerNorm).abs().max() < 50
    assert not outputs(nn.BatchNorm1d).isfinite().all()
