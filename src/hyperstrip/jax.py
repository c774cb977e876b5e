"""The three cones as JAX functions, for Flax, Equinox or plain `jit`, `grad` and `vmap`."""

from hyperstrip import formulas

try:
    import jax.numpy as jnp
    from jax import Array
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
    parameters = (jnp.asarray(p, wide.dtype) for p in (alpha, beta, gamma))
    return formulas.parameterized_cone(jnp, wide, *parameters).astype(z.dtype)


def alpha_from_log(log_alpha: ArrayLike) -> Array:
    """α from its logarithm. Train that in α's place, and no step can take α to zero or below."""
    return formulas.alpha_from_log(jnp, _wide(_floating(log_alpha)))


def _floating(z: ArrayLike) -> Array:
    z = jnp.asarray(z)
    return z if jnp.issubdtype(z.dtype, jnp.floating) else z.astype(float)


def _wide(z: Array) -> Array:
    """Half precision is computed in fp32 and rounded once."""
    return z if z.dtype.itemsize >= 4 else z.astype(jnp.float32)
