import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hyperstrip import formulas

numbers = st.floats(-50, 50)


def test_no_framework_is_imported():
    code = "import sys, hyperstrip.formulas; assert not {'torch', 'jax', 'numpy'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@given(numbers, st.floats(0.05, 5), numbers, numbers)
def test_numpy_gives_the_definitions_in_fp64(z, alpha, beta, gamma):
    array = np.array([z])
    assert formulas.cone(np, array) == pytest.approx(1 - abs(z - 1), abs=1e-14)
    assert formulas.parabolic_cone(np, array) == pytest.approx(1 - (z - 1) ** 2, abs=1e-12)
    general = formulas.parameterized_cone(np, array, alpha, beta, gamma)
    assert general == pytest.approx(beta - abs(z - gamma) ** alpha, rel=1e-12)


@pytest.mark.parametrize(("alpha", "slope"), [(0.01, 0), (0.5, 0), (1, 1), (1.5, 0), (2, 0)])
def test_gradients_at_the_apex(alpha, slope):
    inputs = [torch.tensor(float(v), requires_grad=True) for v in (0.5, alpha, 3, 0.5)]
    y = formulas.parameterized_cone(torch, *inputs)
    assert y == 3
    assert torch.autograd.grad(y, inputs) == (slope, 0, 1, -slope)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_alpha_is_positive_and_finite_for_any_log(dtype):
    alpha = formulas.alpha_from_log(np, np.array([-np.inf, -1e4, 0, 1e4, np.inf], dtype))
    assert ((alpha > 0) & np.isfinite(alpha)).all()
    assert alpha[2] == 1
