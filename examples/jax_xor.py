"""Learn XOR with a single cone neuron in JAX."""

import jax
import jax.numpy as jnp

import hyperstrip as hs

x = jnp.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
y = jnp.array([0.0, 1.0, 1.0, 0.0])


def neuron(parameters):
    return hs.jax.parabolic_cone(x @ parameters[:2] + parameters[2])


@jax.jit
def step(parameters):
    return parameters - 0.1 * jax.grad(lambda p: jnp.mean((neuron(p) - y) ** 2))(parameters)


parameters = jax.random.uniform(jax.random.key(0), (3,))
for _ in range(500):
    parameters = step(parameters)
print("w = ({:.2f}, {:.2f}), b = {:.2f}".format(*parameters))
print("outputs:", neuron(parameters).round(2))
assert jnp.allclose(neuron(parameters), y, atol=0.01)
