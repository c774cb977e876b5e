"""Users' activations in the compiled engine: the same numbers as torch's, or left to torch."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from hyperstrip.activations import resolve
from hyperstrip.kernels.matmul import aligned
from hyperstrip.training.runners.compiled.activate import REGISTERS, run_curve
from hyperstrip.training.runners.compiled.table_stack import TableStack
from hyperstrip.training.runners.compiled.tracing import curve_of
from hyperstrip.training.runners.plain import PlainStack
from hyperstrip.training.spec import Recipe

COMPILED = {
    "snake": lambda z: z + torch.sin(2 * z) ** 2 / 2,
    "bump": lambda z: torch.exp(-z * z),
    "growing cosine": lambda z: z * z.cos(),
    "cone": lambda z: 1 - (z - 1).abs(),
    "pointed": lambda z: 1 - (z - 1).abs() ** 1.5,
    "squared relu": lambda z: functional.relu(z).square(),
    "squareplus": lambda z: (z + (z * z + 4).sqrt()) / 2,
    "inverse root": lambda z: z * torch.rsqrt(1 + z**2),
    "serf": lambda z: z * torch.erf(functional.softplus(z)),
    "telu": lambda z: z * z.exp().tanh(),
    "logish": lambda z: z * z.sigmoid().log1p(),
    "pieces": lambda z: torch.where(z >= 0, z, torch.expm1(z.clamp(max=0))),
    "masks": lambda z: (z > 0).float() * z + (z <= 0) * z.tanh(),
    "largest": lambda z: torch.minimum(torch.maximum(z, 0.1 * z), torch.tensor(6.0)),
    "in place": lambda z: z.mul_(2).sub_(1).clamp_(-1, 2),
    "leaky": nn.LeakyReLU(0.2),
    "elu": nn.ELU(0.5),
    "softplus": nn.Softplus(2),
    "relu6": nn.ReLU6,
    "softsign": nn.Softsign,
}


@pytest.mark.parametrize("name", COMPILED)
def test_a_formula_trains_in_the_compiled_engine_as_in_torch(bench, name):
    data, recipe = bench.table(), Recipe(2, 16, depth=2, dropout=0.2, weight_decay=0.05)
    trials = [bench.trial(COMPILED[name], width=width) for width in (5, 19)]
    stack = bench.open(data, trials, recipe)
    assert type(stack) is TableStack
    alone = np.vstack([bench.open(data, [t], recipe, PlainStack).advance(2) for t in trials])
    np.testing.assert_allclose(stack.advance(2), alone, rtol=2e-3, atol=1e-4)


class ClippedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        return z * 2

    @staticmethod
    def backward(ctx, gradient):
        return (gradient * 2).clamp(-5, 5)


class Annealed(nn.Module):
    calls = 0

    def forward(self, z):
        self.calls += 1
        return z.tanh() * (1 + self.calls * 1e-6)


LEFT_TO_TORCH = {
    "no rule": torch.atan,
    "learns": nn.PReLU,
    "mixes units": partial(torch.softmax, dim=-1),
    "differs by unit": lambda z: z * torch.arange(z.shape[-1]),
    "straight through": lambda z: z + (z.clamp(0, 1) - z).detach(),
    "own backward": ClippedGradient.apply,
    "reads its data": lambda z: z.tanh() if z.max() > 100 else z.sin(),
    "changes with time": Annealed,
    "draws numbers": lambda z: z.sin() * (1 + 1e-5 * random.random()),
    "rounds": lambda z: z.half().float() * 2,
    "is not finite": torch.sqrt,
    "approximates": nn.GELU("tanh"),
    "too long": lambda z: sum(torch.sin(k * z) for k in range(2, 30)),
}


@pytest.mark.parametrize("name", LEFT_TO_TORCH)
def test_what_a_program_would_change_is_left_to_torch(name):
    assert curve_of(resolve(LEFT_TO_TORCH[name]), 4) is None


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=16, max_size=16), st.booleans())
def test_sines_hold_far_beyond_the_range_that_is_checked(points, is_cosine):
    block = aligned(3, 16)
    block[0] = points
    curve = curve_of(resolve(torch.cos if is_cosine else torch.sin), 4)
    run_curve(curve[None], block, aligned(REGISTERS))
    sin, cos = np.sin(points), np.cos(points)
    np.testing.assert_allclose(block[1:], [cos, -sin] if is_cosine else [sin, cos], atol=1e-6)
