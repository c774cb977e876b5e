import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

import hyperstrip as hs
from hyperstrip import formulas

Z = np.array([-3, -1e-3, 0, 1e-3, 0.5, 1, 1.5, 2, 7], np.float32)


@jax.jit
def values_and_gradients(*arguments):
    """One row for each z, under jit, grad and vmap at once."""
    each = jax.value_and_grad(hs.jax.parameterized_cone, argnums=(0, 1, 2, 3))
    value, gradients = jax.vmap(each, (0, None, None, None))(*arguments)
    return value, gradients[0], *(gradient.sum() for gradient in gradients[1:])


@pytest.mark.parametrize("name", ["cone", "parabolic_cone"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_values_and_slopes_equal_pytorchs(name, dtype):
    z = torch.tensor(Z).to(getattr(torch, dtype)).requires_grad_()
    expected = getattr(hs.functional, name)(z)
    expected.sum().backward()
    each = jax.value_and_grad(getattr(hs.jax, name))
    value, slope = jax.jit(jax.vmap(each))(jnp.asarray(Z, dtype))
    assert value.dtype == slope.dtype == dtype
    np.testing.assert_array_equal(value.astype(float), expected.detach().float())
    np.testing.assert_allclose(slope.astype(float), z.grad.float(), rtol=1e-6)


@given(st.sampled_from([0.3, 0.5, 1.0, 1.5, 2.0, 3.0]), st.floats(-2, 2), st.sampled_from([*Z]))
def test_the_parameterized_cone_equals_pytorchs_at_the_apex_too(alpha, beta, gamma):
    arguments = [np.float32(a) for a in (Z, alpha, beta, gamma)]
    tensors = [torch.tensor(a, requires_grad=True) for a in arguments]
    value = hs.functional.parameterized_cone(*tensors)
    expected = value.detach(), *torch.autograd.grad(value.sum(), tensors)
    for ours, theirs in zip(values_and_gradients(*arguments), expected, strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.5, 1.0, 2.0, 3.5])
def test_second_derivatives_equal_the_formulas_at_the_apex_too(alpha):
    def hessian(cone):
        points = jnp.array([[z, alpha, 3.0, 1.0] for z in (-2.5, 1.0, 1.5)])
        return jax.jit(jax.vmap(jax.hessian(lambda v: cone(*v) ** 2)))(points)

    expected = hessian(lambda *v: formulas.parameterized_cone(jnp, *v))
    np.testing.assert_allclose(hessian(hs.jax.parameterized_cone), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.3, 1.0, 2.0, 3.7])
def test_nan_and_infinity_pass_through(alpha):
    y = hs.jax.parameterized_cone(jnp.array([np.nan, np.inf, -np.inf, 1]), alpha)
    np.testing.assert_array_equal(y, [np.nan, -np.inf, -np.inf, 1])


def test_dtypes_follow_the_input():
    with jax.numpy_dtype_promotion("strict"):
        assert hs.jax.parameterized_cone(jnp.ones(3, "float16"), jnp.ones(3)).dtype == "float16"
        assert hs.jax.parameterized_cone(jnp.arange(3), 2, 1, 0.5).tolist() == [0.75, 0.75, -1.25]
    assert 0 < hs.jax.alpha_from_log(-1e9) < hs.jax.alpha_from_log(1e9) < np.inf


def test_an_equinox_mlp_takes_a_cone():
    model = eqx.nn.MLP(2, 1, 4, 1, activation=hs.jax.cone, key=jax.random.key(0))
    first, last = model.layers
    x = jnp.array([3.0, -4.0])
    np.testing.assert_allclose(model(x), last(1 - abs(first(x) - 1)), rtol=1e-5)
    assert eqx.filter_jit(eqx.filter_grad(lambda m: m(x)[0]))(model).layers[0].weight.all()


def test_a_flax_module_learns_alpha():
    class Learned(nnx.Module):
        def __init__(self):
            self.log_alpha = nnx.Param(jnp.zeros(1))

        def __call__(self, z):
            return hs.jax.parameterized_cone(z, hs.jax.alpha_from_log(self.log_alpha[...]))

    @nnx.jit
    def step(model, optimizer):
        z = jnp.linspace(-1, 3, 9)
        loss = nnx.grad(lambda m: jnp.mean((m(z) - hs.jax.parabolic_cone(z)) ** 2))
        optimizer.update(model, loss(model))

    model = Learned()
    optimizer = nnx.Optimizer(model, optax.sgd(0.05), wrt=nnx.Param)
    for _ in range(30):
        step(model, optimizer)
    assert hs.jax.alpha_from_log(model.log_alpha[0]) == pytest.approx(2, abs=1e-3)


def test_it_loads_no_torch():
    code = "import sys, hyperstrip as hs; hs.jax.cone(1.0); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_jax_says_what_to_install():
    code = "import sys; sys.modules['jax'] = None; import hyperstrip.jax"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install jax" in result.stderr
