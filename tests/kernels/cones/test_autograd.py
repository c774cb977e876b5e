"""What autograd and its users expect of any operation, on every way of computing a cone."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.checkpoint import checkpoint

from hyperstrip.functional import cone, parabolic_cone, parameterized_cone


def cone_in_place(z):
    return cone(z * 1, inplace=True)


def fractional_cone(z):
    return parameterized_cone(z, 1.5, 1.0, 0.5)


each_cone = pytest.mark.parametrize(
    "function", [cone, cone_in_place, parabolic_cone, fractional_cone], ids=lambda f: f.__name__
)


def randn(*shape, device):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return (2 * values).to(device).requires_grad_()


def slope(function, z):
    return torch.autograd.grad(function(z).sum(), z)[0]


@each_cone
def test_finite_differences_batched_and_forward_mode(device, function):
    z = randn(2, 3, device=device)
    assert gradcheck(function, z, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(function, z)


def test_finite_differences_of_mixed_shared_and_per_channel_parameters(device):
    alpha = torch.tensor([0.6, 1.0, 2.0], dtype=torch.float64, device=device, requires_grad=True)
    inputs = randn(2, 3, device=device) + 0.5, alpha, randn(device=device), randn(1, device=device)
    assert gradcheck(parameterized_cone, inputs, check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(parameterized_cone, inputs)


def test_create_graph_with_a_parameter_computed_from_the_input(device):
    z = randn(7, device=device)
    first, second = (
        torch.autograd.grad(parameterized_cone(z, 1.5, 1, z.mean()).sum(), z, create_graph=flag)[0]
        for flag in (False, True)
    )
    torch.testing.assert_close(first, second)


@each_cone
def test_backward_leaves_its_inputs_alone_and_can_repeat(device, function):
    z = randn(50, device=device)
    grad = z.detach().flip(0)
    before = z.detach().clone(), grad.clone()
    y = function(z)
    first, second = (torch.autograd.grad(y, z, grad, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    assert all(map(torch.equal, (z, grad), before))


@each_cone
def test_the_output_may_be_changed_in_place(device, function):
    z = randn(50, device=device)
    torch.testing.assert_close(slope(lambda z: function(z).mul_(3), z), 3 * slope(function, z))


@each_cone
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(device, function, reentrant):
    z = randn(50, device=device)
    checkpoint(function, z, use_reentrant=reentrant).sum().backward()
    assert torch.equal(z.grad, slope(function, z))


@each_cone
def test_saved_tensors_may_come_back_in_another_layout(device, function):
    z = randn(5, 9, device=device).T
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().contiguous(), lambda t: t):
        y = function(z)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), z)[0], slope(function, z))


@pytest.mark.parametrize("function", [cone, parabolic_cone, fractional_cone])
def test_channels_last_is_kept(device, function):
    z = randn(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    y = function(z)
    assert y.stride() == z.stride()
    assert torch.autograd.grad(y, z, torch.ones_like(y))[0].stride() == z.stride()


@pytest.mark.parametrize("cut", [lambda z: z, lambda z: z[1], lambda z: z.T, lambda z: z[:, ::2]])
def test_in_place_changes_the_tensor_or_view_it_is_given(device, cut):
    leaf = randn(3, 21, device=device)
    expected, actual = leaf * 1, leaf * 1
    cut(expected).copy_(cone(cut(leaf)))
    view = cut(actual)
    assert cone(view, inplace=True) is view
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(y.sum(), leaf)[0] for y in (actual, expected)))


@pytest.mark.parametrize(
    "cut", [lambda z: z, lambda z: z[1], lambda z: z.detach()[1].requires_grad_()]
)
def test_in_place_on_a_leaf_is_refused_with_its_values_intact(device, cut):
    z = torch.full((2, 3), 5.0, device=device, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        cone(cut(z), inplace=True)
    assert (z == 5).all()


@pytest.mark.parametrize("grad_mode", [True, False])
def test_autograd_notices_an_in_place_change_to_a_tensor_it_needs(device, grad_mode):
    needed = randn(5, device=device).exp()
    with torch.set_grad_enabled(grad_mode):
        cone(needed, inplace=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        needed.sum().backward()


@each_cone
def test_inference_mode(device, function):
    z = randn(50, device=device)
    with torch.inference_mode():
        y = function(z.clone())
    assert torch.equal(y, function(z))
