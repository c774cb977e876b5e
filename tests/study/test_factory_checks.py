from copy import deepcopy

import pytest
import torch
from torch import nn

import hyperstrip as hs


def on_top_of(body):
    return lambda activation, width: nn.Sequential(body(), activation(), nn.LazyLinear(2))


@pytest.mark.parametrize(
    "backbone", [nn.Linear(3, 3), nn.BatchNorm1d(3).requires_grad_(False)], ids=["weights", "norm"]
)
def test_a_backbone_that_trials_would_share_is_refused_untouched(run, backbone):
    before = deepcopy(backbone.state_dict())
    with pytest.raises(hs.InputError, match=r"same '0\.\w+' into every model"):
        run(model=on_top_of(lambda: backbone))
    torch.testing.assert_close(backbone.state_dict(), before)


def test_a_copied_or_frozen_backbone_is_fine(run):
    trained, frozen = nn.Linear(3, 3), nn.Linear(3, 3).requires_grad_(False)
    model = on_top_of(lambda: nn.Sequential(frozen, deepcopy(trained)))
    assert set(run(model=model, seeds=1, epochs=1).trials.parameters) == {12 + 8}


def test_a_model_that_ends_in_probabilities_is_refused(run):
    def build(activation, width):
        return nn.Sequential(activation(), nn.Sequential(nn.Linear(3, 1), nn.Sigmoid()))

    with pytest.raises(hs.InputError, match="ends in Sigmoid"):
        run(model=build)
