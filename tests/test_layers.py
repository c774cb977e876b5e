import copy
import math
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize

import hyperstrip as hs
from hyperstrip.layers import parameter_groups

each_layer = pytest.mark.parametrize("layer", [hs.Cone, hs.ParabolicCone, hs.ParameterizedCone])


def values(layer):
    return torch.stack([layer.alpha, layer.beta, layer.gamma]).tolist()


def train(layer, optimizer, sign=1):
    (sign * layer(torch.tensor([[4.0, 3.5]])).sum()).backward()
    optimizer.step()


@each_layer
def test_inplace_is_accepted_and_gives_the_same_values(layer):
    z = torch.linspace(-2, 4, 13)
    assert torch.equal(layer(inplace=True)(z.clone()), layer()(z))


@each_layer
def test_one_neuron_computes_xor(layer):
    sums = torch.tensor([0.0, 1, 1, 2])
    assert layer()(sums).tolist() == [0, 1, 1, 0]


@each_layer
def test_copies_compute_the_same(layer):
    original, z = layer(), torch.linspace(-2, 4, 13)
    for twin in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        assert torch.equal(twin(z), original(z))


def test_parameters_are_vectors_made_at_once():
    shapes = {name: p.shape for name, p in hs.ParameterizedCone().state_dict().items()}
    assert shapes == {"log_alpha": (1,), "beta": (1,), "gamma": (1,)}


def test_built_on_the_meta_device_and_filled_later():
    with torch.device("meta"):
        layer = hs.ParameterizedCone(2, alpha=2, beta=3, gamma=4, freeze="beta")
    assert repr(layer) == "ParameterizedCone(num_parameters=2, dim=1, freeze=('beta',))"
    assert layer(torch.empty(5, 2, device="meta")).shape == (5, 2)
    layer.to_empty(device="cpu").reset_parameters()
    assert values(layer) == [[2, 2], [3, 3], [4, 4]]


@pytest.mark.parametrize("held", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("given", [torch.float16, torch.float32], ids=str)
def test_output_has_the_inputs_dtype_whatever_the_parameters(held, given):
    layer = hs.ParameterizedCone(2, alpha=2, dtype=held)
    y = layer(torch.tensor([[3, 0.5]], dtype=given))
    y.sum().backward()
    assert y.dtype == given
    assert y.tolist() == [[-3, 0.75]]
    assert layer.gamma.grad.tolist() == [4, -1]


def test_channels_on_the_last_axis():
    layer = hs.ParameterizedCone(3, dim=-1)
    layer.beta.data = torch.arange(3.0)
    assert layer(torch.ones(2, 5, 3)).flatten(0, 1).tolist() == [[0, 1, 2]] * 10


@pytest.mark.parametrize("freeze", [(), "alpha", ["beta", "gamma"]])
def test_only_what_is_not_frozen_learns(freeze):
    layer = hs.ParameterizedCone(freeze=freeze)
    train(layer, torch.optim.AdamW(layer.parameters(), lr=0.1))
    kept = [row == [1] for row in values(layer)]
    assert kept == [name in freeze for name in ("alpha", "beta", "gamma")]


@pytest.mark.parametrize("sign", [1, -1])
def test_no_step_drives_alpha_to_zero_or_infinity(sign):
    layer = hs.ParameterizedCone(2)
    train(layer, torch.optim.SGD([layer.log_alpha], lr=1e30), sign)
    assert ((layer.alpha > 0) & layer.alpha.isfinite()).all()


def test_parameter_groups_keep_weight_decay_off_the_cone():
    model = nn.Sequential(nn.Linear(2, 2), hs.ParameterizedCone(alpha=2))
    before = model[0].weight.clone()
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    torch.optim.AdamW(parameter_groups(model), lr=1, weight_decay=0.5).step()
    assert torch.equal(model[0].weight, before / 2)
    assert values(model[1]) == [[2], [1], [1]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_parameters": 0}, "num_parameters is 0"),
        ({"alpha": -1}, "alpha is -1"),
        ({"gamma": math.nan}, "gamma is nan"),
        ({"freeze": "delta"}, "Cannot freeze 'delta'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(hs.InputError, match=message):
        hs.ParameterizedCone(**settings)


def by_function(layer, z):
    return hs.functional.parameterized_cone(z, layer.alpha, layer.beta, layer.gamma, layer.dim)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("channels", "dim"), [(1, 5), (3, 0), (300, -1)])
@pytest.mark.parametrize("cut", [lambda z: z, lambda z: z[:, ::2], lambda z: z.mT.contiguous().mT])
def test_a_layer_gives_the_functions_bits_as_its_parameters_change(
    cut, channels, dim, dtype, training
):
    torch.manual_seed(0)
    layer = hs.ParameterizedCone(channels, dim=dim, dtype=torch.promote_types(dtype, torch.float32))
    z = cut(torch.randn(3, 4, 300, dtype=dtype))
    for _ in range(2):
        for parameter in layer.parameters():
            parameter.data += torch.rand(channels) / 2
        with torch.set_grad_enabled(training):
            assert torch.equal(layer(z), by_function(layer, z))


def test_parameters_that_were_replaced_or_overridden_count():
    class Squared(hs.ParameterizedCone):
        alpha = torch.tensor([2.0])

    shared, strided, constrained = (hs.ParameterizedCone(2) for _ in range(3))
    shared.beta = nn.Parameter(torch.tensor([3.0]))
    strided.beta = nn.Parameter(torch.arange(4.0)[::2])
    parametrize.register_parametrization(constrained, "beta", nn.Softplus())
    z = torch.tensor([[4.0, 5.0]])
    with torch.no_grad():
        for layer in (Squared(), shared, strided, constrained):
            assert torch.equal(layer(z), by_function(layer, z))


@pytest.mark.parametrize("dim", [0, 2])
def test_a_layer_names_channels_that_do_not_fit(dim):
    with pytest.raises(hs.InputError, match="3 channels"), torch.no_grad():
        hs.ParameterizedCone(3, dim=dim)(torch.zeros(2, 3))
