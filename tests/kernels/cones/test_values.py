"""Every way of computing a cone, against derivatives worked out by hand in fp64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip.functional import cone, parabolic_cone, parameterized_cone

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
ALPHAS = [0.3, 1.0, 1.5, 2.0, 3.7]


def cone_by_hand(z):
    return torch.minimum(z, 2 - z), torch.where(z <= 1, 1.0, -1.0).double(), torch.zeros_like(z)


def parabolic_by_hand(z):
    return z * (2 - z), 2 - 2 * z, torch.full_like(z, -2)


BY_HAND = {cone: cone_by_hand, parabolic_cone: parabolic_by_hand}
each_fixed_cone = pytest.mark.parametrize("function", BY_HAND, ids=lambda f: f.__name__)


def working(dtype):
    return torch.promote_types(dtype, torch.float32)


def assert_rounded(actual, exact, ulps, scale=None):
    """Within one rounding to its dtype, and `ulps` of `scale` in the working precision."""
    info = torch.finfo(actual.dtype)
    slack = (
        ulps * torch.finfo(working(actual.dtype)).eps * (exact.abs() if scale is None else scale)
    )
    allowed = info.eps / 2 * exact.abs() + slack + info.eps * info.smallest_normal
    assert actual.shape == exact.shape
    assert ((actual.double() - exact).abs() <= allowed).all()


def sample(shape, dtype, device, seed=0):
    """Values on both sides of the apex, with the apex and both zeros among them."""
    z = torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64) * 2
    z.view(-1)[::3] = z.view(-1)[::3].round()
    return z.to(device, dtype)


def check_fixed(function, z, grad):
    y = function(z.requires_grad_())
    value, slope, _ = BY_HAND[function](z.detach().double())
    assert y.dtype == z.dtype
    assert_rounded(y, value, ulps=1)
    (by_z,) = torch.autograd.grad(y, z, grad)
    assert_rounded(by_z, slope * grad, ulps=1, scale=grad.double().abs() * (2 + slope.abs()))


def check_parameterized(z, grad, channels, dim):
    pick = torch.arange(channels)
    rows = torch.tensor(ALPHAS)[pick % 5 - 3], 1 + pick / 8, 1 - pick % 3 / 2
    parameters = [row.to(z.device, working(z.dtype)).requires_grad_() for row in rows]
    y = parameterized_cone(z.requires_grad_(), *parameters, dim=dim)
    by_z, *by_parameters = torch.autograd.grad(y, [z, *parameters], grad)

    shape = [channels if axis == dim else 1 for axis in range(z.ndim)]
    alpha, beta, gamma = (p.detach().double().view(shape) for p in parameters)
    offset, grad = z.detach().double() - gamma, grad.double()
    power, apex = offset.abs() ** alpha, offset == 0
    slope = torch.where(apex, (alpha == 1).double(), -alpha * power / offset)
    assert y.dtype == z.dtype
    assert_rounded(y, beta - power, ulps=8, scale=beta + power)
    assert_rounded(by_z, slope * grad, ulps=8)
    by_alpha = -torch.xlogy(power, offset.abs()) * grad
    for actual, terms in zip(by_parameters, [by_alpha, grad, -slope * grad], strict=True):
        exact, scale = (t.sum_to_size(shape).view(-1) for t in (terms, terms.abs() + grad.abs()))
        assert_rounded(actual, exact, ulps=8, scale=scale)


@each_dtype
@each_fixed_cone
def test_values_and_slopes(device, function, dtype):
    check_fixed(function, sample(70_001, dtype, device), sample(70_001, dtype, device, seed=1))


@each_dtype
@pytest.mark.parametrize(
    ("shape", "channels", "dim"),
    [
        ((20_001,), 1, 0),
        ((9, 5, 401), 5, 1),
        ((2_001, 5), 5, 1),
        ((130, 77), 77, 1),
        ((30, 100, 3), 100, 1),
        ((3, 4, 5), 3, 0),
        ((300, 96), 96, 1),
        ((20, 600), 600, 1),
        ((4, 70, 49), 70, 1),
    ],
)
def test_parameterized_values_and_gradients(device, dtype, shape, channels, dim):
    z, grad = (sample(shape, dtype, device, seed) for seed in range(2))
    check_parameterized(z, grad, channels, dim)


@each_dtype
@each_fixed_cone
def test_second_derivative(device, function, dtype):
    z = sample((5, 11), dtype, device).T.requires_grad_()
    (slope,) = torch.autograd.grad(function(z).sum(), z, create_graph=True)
    _, exact_slope, exact_curvature = BY_HAND[function](z.detach().double())
    assert_rounded(slope, exact_slope, ulps=2, scale=2 + exact_slope.abs())
    # The formula's slope for Cone is a constant, which autograd will not differentiate.
    if function is not cone or type(function(z).grad_fn).__name__ != "WhereBackward0":
        assert_rounded(torch.autograd.grad(slope.sum(), z)[0], exact_curvature, ulps=0)


@each_dtype
@pytest.mark.parametrize("alpha", [0.5, 1.0, 2.0, 3.5])
def test_parameterized_second_derivative(device, dtype, alpha):
    z = torch.tensor([-2.5, 0.25, 1, 1.5, 4], dtype=dtype, device=device, requires_grad=True)
    y = parameterized_cone(z, alpha, 1.0, 1.0)
    (slope,) = torch.autograd.grad(y.sum(), z, create_graph=True)
    exact = -alpha * (alpha - 1) * (z.detach().double() - 1).abs() ** (alpha - 2)
    exact[2] = -2 if alpha == 2 else 0
    assert_rounded(torch.autograd.grad(slope.sum(), z)[0], exact, ulps=8)


@st.composite
def strided(draw, shape, dtype, device):
    """A tensor of `shape` whose axes are stored in any order, some with gaps and some expanded."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, 0])) for _ in shape]
    stored = [shape[axis] * steps[axis] + 1 if steps[axis] != 1 else shape[axis] for axis in order]
    z = sample(stored, dtype, device, seed=draw(st.integers(0, 99)))
    z = z.permute([order.index(axis) for axis in range(len(shape))])
    cuts = [slice(1, None, 2) if step == 2 else slice(None) for step in steps]
    return z[tuple(cuts)].expand(shape)


@given(st.data(), st.lists(st.integers(0, 19), max_size=4), st.sampled_from(DTYPES))
def test_any_shape_and_strides(device, data, shape, dtype):
    shape = [min(size, 5) if axis < len(shape) - 2 else size for axis, size in enumerate(shape)]
    z, grad = (data.draw(strided(shape, dtype, device)) for _ in range(2))
    for function in BY_HAND:
        check_fixed(function, z, grad)
    dim = data.draw(st.integers(0, max(len(shape) - 1, 0)))
    check_parameterized(z, grad, max(shape[dim], 1) if shape else 1, dim)


@each_dtype
def test_cone_is_exact_near_zero(device, dtype):
    tiny = torch.finfo(dtype).smallest_normal
    z = torch.tensor([1e-3, -1e-3, tiny, -tiny, 0], dtype=dtype, device=device)
    assert torch.equal(cone(z), z)


def test_parabolic_cone_overflows_fp16_to_minus_infinity(device):
    z = torch.tensor([257, -255, 60_000, -60_000, 256, -254], dtype=torch.float16, device=device)
    assert parabolic_cone(z).tolist() == [-math.inf] * 4 + [-65024] * 2


@each_dtype
@pytest.mark.parametrize(
    "function",
    [cone, parabolic_cone, *(lambda z, a=a: parameterized_cone(z, a, 1, 1) for a in ALPHAS)],
)
def test_nan_and_infinity_pass_through(device, function, dtype):
    y = function(torch.tensor([math.nan, math.inf, -math.inf, 1], dtype=dtype, device=device))
    assert y[0].isnan()
    assert y[1:].tolist() == [-math.inf, -math.inf, 1]


@each_dtype
def test_the_root_of_a_subnormal_number(device, dtype):
    z = torch.tensor([torch.finfo(dtype).smallest_normal / 8], dtype=dtype, device=device)
    assert_rounded(parameterized_cone(z, 0.5, 0.0, 0.0), -z.double().sqrt(), ulps=4)


def test_a_nan_parameter_with_every_bit_set_gives_nan(device):
    beta = torch.tensor([2**31 - 1], dtype=torch.int32, device=device).view(torch.float32)
    z = torch.ones(3, dtype=torch.bfloat16, device=device)
    assert parameterized_cone(z, 1.5, beta, 0.0).isnan().all()


@pytest.mark.parametrize("alpha", [0.01, 0.5, 0.875, 3.0, 40.0])
def test_powers_keep_their_digits_across_the_range(device, alpha):
    reach = min(36, 36 / alpha)
    z = torch.logspace(-reach, reach, 999, device=device)
    stored = torch.tensor(alpha).item()
    assert_rounded(parameterized_cone(z, alpha, 0.0, 0.0), -(z.double() ** stored), 4 + alpha)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_parameter_gradients_are_summed_in_fp32_and_repeat(device, dtype):
    z = sample(100_001, dtype, device)
    parameters = [torch.tensor([v], device=device, requires_grad=True) for v in (1.5, 1.0, 1.0)]
    first, second = (
        torch.autograd.grad(parameterized_cone(z, *parameters), parameters, torch.ones_like(z))
        for _ in range(2)
    )
    assert first[1].item() == 100_001
    assert all(map(torch.equal, first, second))
