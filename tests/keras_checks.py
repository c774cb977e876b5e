"""Checks that test_keras.py runs once on each backend, since a process can have only one."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import ops

import hyperstrip as hs

EXPECTED = np.load(os.environ["PYTORCH_RESULTS"])
X = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
Y = np.abs(X[:, :1])


def value_and_gradients(function, *arrays):
    """Of `function(*arrays).sum()`, by the backend's own autodiff."""
    inputs = [ops.convert_to_tensor(array) for array in arrays]
    if keras.backend.backend() == "jax":
        import jax

        value, pull_back = jax.vjp(jax.jit(function), *inputs)
        gradients = pull_back(ops.ones_like(value))
    elif keras.backend.backend() == "torch":
        import torch

        value = function(*(t.requires_grad_() for t in inputs))
        gradients = torch.autograd.grad(value.sum(), inputs)
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = function(*inputs)
        gradients = tape.gradient(value, inputs)
    return [ops.convert_to_numpy(t) for t in (value, *gradients)]


def all_six():
    return keras.Sequential(
        [
            keras.Input((3,)),
            keras.layers.Dense(6, activation=hs.keras.cone),
            keras.layers.Dense(6, activation=hs.keras.parabolic_cone),
            keras.layers.Activation(hs.keras.parameterized_cone),
            keras.layers.LayerNormalization(),
            hs.keras.Cone(),
            keras.layers.Dense(6),
            hs.keras.ParabolicCone(),
            keras.layers.LayerNormalization(),
            hs.keras.ParameterizedCone(6, alpha=1.5, freeze="gamma", name="learned"),
            keras.layers.Dense(1, dtype="float32"),
        ]
    )


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("name", ["cone", "parabolic_cone", "parameterized_cone"])
def test_values_and_gradients_equal_pytorchs(name):
    inputs = EXPECTED["inputs"][: 4 if name == "parameterized_cone" else 1]
    found = value_and_gradients(getattr(hs.keras, name), *inputs)
    np.testing.assert_allclose(found, EXPECTED[name], rtol=1e-5, atol=1e-6, equal_nan=False)


def test_the_layers_equal_pytorchs_on_any_axis():
    z, alpha, beta, gamma = EXPECTED["inputs"]
    layer = hs.keras.ParameterizedCone(len(z), axis=0)
    layer.build(z.shape)
    layer.set_weights([np.log(alpha[:, 0]), beta[:, 0], gamma[:, 0]])
    layers = hs.keras.Cone(), hs.keras.ParabolicCone(), layer
    for each, name in zip(layers, ("cone", "parabolic_cone", "parameterized_cone"), strict=True):
        found = value_and_gradients(each, z)
        np.testing.assert_allclose(found, EXPECTED[name][:2], rtol=1e-5, atol=1e-6)


def test_fit(policy):
    keras.utils.set_random_seed(0)
    model = all_six()
    learned = model.get_layer("learned")
    model.compile(keras.optimizers.Adam(0.01), "mse")
    losses = model.fit(X, Y, batch_size=16, epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    _, beta, gamma = learned.get_weights()
    assert (beta != 1).all()
    assert (gamma == 1).all()
    assert {weight.dtype for weight in learned.weights} == {"float32"}
    for layer in (hs.keras.Cone(), hs.keras.ParabolicCone(), hs.keras.ParameterizedCone()):
        assert keras.backend.standardize_dtype(layer(X).dtype) == policy.compute_dtype


def test_a_saved_model_loads_in_a_new_process(tmp_path):
    model = all_six()
    model.get_layer("learned").beta.assign(np.arange(6, dtype="float32"))
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "rows", x=X, y=ops.convert_to_numpy(model(X)))
    code = """
import hyperstrip.keras, keras, numpy as np
model, rows = keras.saving.load_model("model.keras"), np.load("rows.npz")
np.testing.assert_array_equal(keras.ops.convert_to_numpy(model(rows["x"])), rows["y"])
assert not model.get_layer("learned").gamma.trainable
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_functions_take_symbolic_tensors_and_integers(tmp_path):
    inputs = keras.Input((3,))
    outputs = hs.keras.parameterized_cone(hs.keras.parabolic_cone(hs.keras.cone(inputs)), 2.0)
    keras.Model(inputs, outputs).save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras")(
        np.array([[0.0, 1.0, 3.0]], "float32")
    )
    assert ops.convert_to_numpy(found).tolist() == [[0, 1, -15]]
    assert ops.convert_to_numpy(hs.keras.cone([0, 1, 3])).tolist() == [0, 1, -1]


def test_masks_pass_through():
    embedded = keras.layers.Embedding(3, 2, mask_zero=True)(np.array([[1, 0]]))
    assert ops.convert_to_numpy(hs.keras.Cone()(embedded)._keras_mask).tolist() == [[True, False]]


def test_bad_settings_are_refused():
    with pytest.raises(hs.InputError, match="alpha is 0"):
        hs.keras.ParameterizedCone(alpha=0)
    with pytest.raises(ValueError, match="axis -1"):
        hs.keras.ParameterizedCone(5)(X)
