"""The cones beside ReLU under `jit`, in JAX and in Keras, in training and in inference.

KERAS_BACKEND=jax python benchmarks/frameworks.py
"""

import functools
import itertools

import jax
import keras
import numpy as np
from timing import interleaved, write_csv

import hyperstrip as hs
from hyperstrip.activations import CONES

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return jax.numpy.asarray(RANDOM.normal(size=shape), "float32")


def jax_function(name):
    """The activation, and the parameters that it learns."""
    if name == "parameterized_cone":
        return hs.jax.parameterized_cone, tuple(jax.numpy.array([1.5, 1.0, 1.0]))
    return jax.nn.relu if name == "relu" else getattr(hs.jax, name), ()


def jax_alone(name, training, z, gradient):
    function, parameters = jax_function(name)

    @jax.jit
    def run(gradient, *inputs):
        if not training:
            return function(*inputs)
        value, pull_back = jax.vjp(function, *inputs)
        return value, pull_back(gradient)

    return lambda: jax.block_until_ready(run(gradient, z, *parameters))


def jax_mlp(name, training, x, weights):
    function, parameters = jax_function(name)

    def predict(learned, x):
        for weight in learned[0]:
            x = function(x @ weight, *learned[1])
        return x

    run = jax.jit(jax.grad(lambda *given: (predict(*given) ** 2).mean()) if training else predict)
    return lambda: jax.block_until_ready(run((weights, parameters), x))


def keras_mlp(name, training, x):
    layer = {
        "relu": keras.layers.ReLU,
        "cone": hs.keras.Cone,
        "parabolic_cone": hs.keras.ParabolicCone,
        "parameterized_cone": hs.keras.ParameterizedCone,
    }[name]
    hidden = [part for _ in range(3) for part in (keras.layers.Dense(256), layer())]
    model = keras.Sequential([keras.Input(x.shape[1:]), *hidden, keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e-6), "mse", jit_compile=True)
    if not training:
        return functools.partial(model.predict_on_batch, x)
    return functools.partial(model.train_on_batch, x, x[:, :1])


def main():
    x, weights = normal(512, 256), [normal(256, 256) / 32 for _ in range(3)]
    workloads = {
        "JAX, alone, 2^12": functools.partial(jax_alone, z=normal(2**12), gradient=normal(2**12)),
        "JAX, alone, 2^20": functools.partial(jax_alone, z=normal(2**20), gradient=normal(2**20)),
        "JAX, MLP": functools.partial(jax_mlp, x=x, weights=weights),
        f"Keras on {keras.backend.backend()}, MLP": functools.partial(keras_mlp, x=np.array(x)),
    }
    rows = []
    for (case, make), mode in itertools.product(workloads.items(), ("training", "inference")):
        cases = {name: make(name, mode == "training") for name in ("relu", *CONES)}
        seconds = interleaved(cases, 21, 0.04)
        for name, value in seconds.items():
            figures = {"us": round(value * 1e6), "ratio": round(value / seconds["relu"], 3)}
            rows.append({"case": case, "mode": mode, "activation": name, **figures})
    print(*rows, sep="\n")
    write_csv("frameworks", rows)


if __name__ == "__main__":
    main()
