"""The three cones as JAX functions, for Flax, Equinox or plain `jit`, `grad` and `vmap`."""

from typing import Any

from hyperstrip import formulas

try:
    import jax.numpy as jnp
    from jax import Array, custom_jvp
    from jax.typing import ArrayLike
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'hyperstrip.jax needs JAX. Run pip install jax, or pip install ".[jax]".',
        name=error.name,
    ) from error

__all__ = ["alpha_from_log", "cone", "parabolic_cone", "parameterized_cone"]


def cone(z: ArrayLike) -> Array:
    """1 − |z − 1|, with slope +1 at the apex."""
    return formulas.cone(jnp, _floating(z))


def parabolic_cone(z: ArrayLike) -> Array:
    """z (2 − z)."""
    z = _floating(z)
    return formulas.parabolic_cone(jnp, _wide(z)).astype(z.dtype)


def parameterized_cone(
    z: ArrayLike, alpha: ArrayLike = 1.0, beta: ArrayLike = 1.0, gamma: ArrayLike = 1.0
) -> Array:
    """β − |z − γ|^α, for α > 0. The parameters broadcast, so a vector runs along the last axis."""
    z = _floating(z)
    wide = _wide(z)
    alpha, beta, gamma = (jnp.asarray(p, wide.dtype) for p in (alpha, beta, gamma))
    # A sum, because the gradient of a difference would take a pass of its own to negate.
    return (beta - _drop(wide + -gamma, alpha)).astype(z.dtype)


def alpha_from_log(log_alpha: ArrayLike) -> Array:
    """α from its logarithm. Train that in α's place, and no step can take α to zero or below."""
    return formulas.alpha_from_log(jnp, _wide(_floating(log_alpha)))


@custom_jvp
def _drop(offset: Array, alpha: Array) -> Array:
    """|offset|^α. On a CPU, XLA vectorizes exp and log, but takes powers one at a time."""
    general = jnp.where(offset == 0, 0.0, jnp.exp(alpha * _log_distance(offset)))
    return jnp.where(alpha == 1, jnp.abs(offset), jnp.where(alpha == 2, offset * offset, general))


@_drop.defjvp
def _drop_derivative(inputs: Any, changes: Any) -> tuple[Array, Array]:
    """From the value, with no second power. The apex is as in `formulas.parameterized_cone`."""
    (offset, alpha), (d_offset, d_alpha) = inputs, changes
    drop, apex = _drop(offset, alpha), offset == 0
    at_apex = jnp.where(alpha == 1, 1.0, jnp.where(alpha == 2, -2 * offset, 0.0))
    slope = jnp.where(apex, at_apex, -alpha * drop / jnp.where(apex, 1.0, offset))
    # The cone's own change, negated last, so that XLA cancels that sign against the cone's.
    return drop, -(slope * d_offset + drop * _log_distance(offset) * -d_alpha)


def _log_distance(offset: Array) -> Array:
    return jnp.log(jnp.where(offset == 0, 1.0, jnp.abs(offset)))


def _floating(z: ArrayLike) -> Array:
    z = jnp.asarray(z)
    return z if jnp.issubdtype(z.dtype, jnp.floating) else z.astype(float)


def _wide(z: Array) -> Array:
    """Half precision is computed in fp32 and rounded once."""
    return z if z.dtype.itemsize >= 4 else z.astype(jnp.float32)
