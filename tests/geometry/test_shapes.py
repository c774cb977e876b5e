import functools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import hyperstrip as hs
from hyperstrip.function_layer import FunctionLayer
from hyperstrip.geometry import HalfSpace, Strip, neurons

seeds = st.integers(0, 2**31)


def random_layer(seed):
    rng = np.random.default_rng(seed)
    layer = nn.Linear(3, 4).double()
    layer.load_state_dict(
        {"weight": torch.tensor(rng.normal(size=(4, 3))), "bias": torch.tensor(rng.normal(size=4))}
    )
    return layer, torch.tensor(rng.normal(size=(200, 3)))


def random_cone(seed):
    rng, cone = np.random.default_rng(seed), hs.ParameterizedCone(4).double()
    with torch.no_grad():
        for parameter in cone.parameters():
            parameter += torch.tensor(rng.uniform(-1.3, 1.3, 4))
    return cone


@given(seeds)
def test_a_points_side_is_the_sign_of_the_cone(seed):
    layer, x = random_layer(seed)
    for cone in (hs.Cone(), hs.ParabolicCone(), random_cone(seed), hs.functional.cone):
        sides = np.array([strip.side(x) for strip in neurons(layer, cone)]).T
        assert np.array_equal(sides, cone(layer(x)).sign().detach().numpy())


@given(seeds)
def test_the_cone_is_zero_on_both_boundaries_which_lie_a_width_apart(seed):
    (layer, _), cone = random_layer(seed), random_cone(seed)
    for unit, strip in enumerate(neurons(layer, cone)):
        assert len(strip.boundaries) == (2 if cone.beta[unit] > 0 else 0)
        if strip.boundaries:
            feet = np.array([plane.normal * plane.offset for plane in strip.boundaries])
            assert cone(layer(torch.tensor(feet)))[:, unit].abs().max() < 1e-6
            assert strip.side(feet).tolist() == [0, 0]
            assert np.linalg.norm(feet[1] - feet[0]) == pytest.approx(strip.width, abs=1e-12)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.GELU(), nn.SiLU(), torch.relu, torch.tanh])
def test_a_half_space_is_where_a_relu_like_neuron_is_positive(activation):
    layer, x = random_layer(0)
    found = neurons(layer, activation)
    inside = np.array([half.side(x) == 1 for half in found]).T
    assert np.array_equal(inside, (activation(layer(x)) > 0).numpy())
    assert [(len(half.boundaries), half.width) for half in found] == [(1, math.inf)] * 4


def test_the_strip_of_xor():
    (strip,) = neurons(([[1, 1]], [0]), "cone")
    assert strip.normal == pytest.approx([0.5**0.5] * 2)
    assert strip.width == pytest.approx(2**0.5)
    assert strip.side([[0, 0], [0, 1], [1, 0], [1, 1], [2, 1]]).tolist() == [0, 1, 1, 0, -1]
    assert strip.side([[0, 0.1], [0, 0.2]], tolerance=0.1).tolist() == [0, 1]


@pytest.mark.parametrize(("beta", "planes", "sides"), [(0, 1, [-1, 0, -1]), (-1, 0, [-1, -1, -1])])
def test_a_cone_that_is_nowhere_positive(beta, planes, sides):
    (strip,) = neurons(([[2.0]], None), hs.ParameterizedCone(alpha=2, beta=beta))
    assert (strip.width, len(strip.boundaries)) == (0, planes)
    assert strip.side([[0], [0.5], [1]]).tolist() == sides


@pytest.mark.parametrize(("bias", "side", "width"), [(1, 1, math.inf), (2, 0, 0), (-1, -1, 0)])
def test_zero_weights_put_all_points_on_one_side(bias, side, width):
    strip = Strip([0, 0], bias)
    assert (strip.boundaries, strip.width, strip.normal.tolist()) == ((), width, [0, 0])
    assert strip.side([[0, 0], [5, -3]], tolerance=9).tolist() == [side, side]


def test_a_network_gives_its_first_layer_in_any_precision():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3, bias=False), hs.Cone()), nn.Linear(3, 1))
    found = neurons(model.bfloat16())
    assert [strip.weight.tolist() for strip in found] == model[0][0].weight.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: neurons(nn.Linear(2, 2), nn.Sigmoid()), "neither a strip"),
        (lambda: neurons(nn.Linear(2, 2), "abs"), "neither a strip"),
        (lambda: neurons(nn.Linear(2, 2), hs.ParameterizedCone(3)), "3 sets"),
        (lambda: neurons(nn.Conv2d(2, 2, 3), "cone"), "linear layer"),
        (lambda: neurons(nn.Linear(2, 2)), "no first layer"),
        (lambda: neurons(([[np.nan]], [0]), "cone"), "finite"),
        (lambda: HalfSpace([1, 1], 0).side([[1, 2, 3]]), "2 inputs"),
        (lambda: HalfSpace([1, 1], 0).side([[1, np.nan]]), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hs.InputError, match=message):
        call()


def test_arrays_and_names_need_neither_torch_nor_matplotlib():
    code = (
        "import sys, hyperstrip as hs; hs.geometry.neurons(([[1, 1]], [0]), 'cone');"
        "assert not {'torch', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("hold", [lambda function: function, FunctionLayer])
def test_a_partial_cone_has_the_edges_of_its_own_settings(hold):
    cone = functools.partial(hs.functional.parameterized_cone, alpha=1, beta=4, gamma=10)
    assert {(strip.low, strip.high) for strip in neurons(nn.Linear(2, 3), hold(cone))} == {(6, 14)}


@pytest.mark.parametrize("identity", ["identity", nn.Identity, nn.Identity()])
def test_the_identity_is_positive_on_a_half_space(identity):
    assert [type(shape) for shape in neurons(nn.Linear(2, 1), identity)] == [HalfSpace]


def test_an_identity_that_keeps_a_place_is_not_taken_for_the_activation():
    model = nn.Sequential(nn.Linear(2, 1), nn.Identity(), hs.Cone())
    assert [type(shape) for shape in neurons(model)] == [Strip]
