"""The three cones as Keras 3 layers and activation functions, on any backend.

Importing this module registers them, so that saved models load.
"""

import math
from collections.abc import Iterable
from typing import Any

from hyperstrip import formulas
from hyperstrip.formulas import STORED_AS, check_layer_settings

try:
    import keras
    from keras import ops
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'hyperstrip.keras needs Keras 3. Run pip install keras, or pip install ".[keras]".'
        if error.name == "keras"
        else f"Keras needs {error.name}, which is missing. Install it, or choose another backend "
        "before the import, such as KERAS_BACKEND=torch.",
        name=error.name,
    ) from error

__all__ = [
    "Cone",
    "ParabolicCone",
    "ParameterizedCone",
    "cone",
    "parabolic_cone",
    "parameterized_cone",
]

_register = keras.saving.register_keras_serializable(package="hyperstrip")


@_register
def cone(z: Any) -> Any:
    """1 − |z − 1|, with slope +1 at the apex."""
    z = _floating(z)
    return _fused().cone(z) if _on_torch(z) else formulas.cone(ops, z)


@_register
def parabolic_cone(z: Any) -> Any:
    """z (2 − z)."""
    z = _floating(z)
    if _on_torch(z):
        return _fused().parabolic_cone(z)
    return ops.cast(formulas.parabolic_cone(ops, _wide(z)), z.dtype)


@_register
def parameterized_cone(z: Any, alpha: Any = 1.0, beta: Any = 1.0, gamma: Any = 1.0) -> Any:
    """β − |z − γ|^α, for α > 0. The parameters broadcast, so a vector runs along the last axis."""
    z = _floating(z)
    if isinstance(z, keras.KerasTensor):  # a backend's constants do not mix with symbolic tensors
        return ParameterizedConeOp().symbolic_call(z, alpha, beta, gamma)
    wide = _wide(z)
    parameters = (ops.convert_to_tensor(p, wide.dtype) for p in (alpha, beta, gamma))
    if keras.config.backend() == "jax":
        from hyperstrip import jax

        return jax.parameterized_cone(z, *parameters)
    return ops.cast(formulas.parameterized_cone(ops, wide, *parameters), z.dtype)


@_register
class ParameterizedConeOp(keras.Operation):
    """`parameterized_cone` as one node of a functional model."""

    def call(self, z: Any, alpha: Any, beta: Any, gamma: Any) -> Any:
        return parameterized_cone(z, alpha, beta, gamma)


class _Elementwise(keras.layers.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


@_register
class Cone(_Elementwise):
    """1 − |z − 1|: positive for 0 < z < 2."""

    def call(self, inputs: Any) -> Any:
        return cone(ops.cast(inputs, self.compute_dtype))


@_register
class ParabolicCone(_Elementwise):
    """z (2 − z): positive for 0 < z < 2."""

    def call(self, inputs: Any) -> Any:
        return parabolic_cone(ops.cast(inputs, self.compute_dtype))


@_register
class ParameterizedCone(_Elementwise):
    """β − |z − γ|^α, with α, β and γ learned. It starts as Cone; α = 2 gives Parabolic-Cone.

    Args:
        num_parameters: 1 to share α, β and γ, or the number of channels.
        alpha, beta, gamma: the starting values. α is trained as `log_alpha`, so it stays positive.
        axis: the input's channel axis.
        freeze: which of "alpha", "beta" and "gamma" keep their starting values.
    """

    def __init__(
        self,
        num_parameters: int = 1,
        alpha: float = 1.0,
        beta: float = 1.0,
        gamma: float = 1.0,
        *,
        axis: int = -1,
        freeze: str | Iterable[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        frozen = check_layer_settings(num_parameters, alpha, beta, gamma, freeze)
        self.num_parameters, self.axis, self.freeze = int(num_parameters), axis, sorted(frozen)
        self.start = {"alpha": float(alpha), "beta": float(beta), "gamma": float(gamma)}
        if num_parameters > 1:
            self.input_spec = keras.InputSpec(axes={axis: self.num_parameters})

    def build(self, input_shape: Any) -> None:
        self.log_alpha, self.beta, self.gamma = (
            self.add_weight(
                name=STORED_AS[name],
                shape=(self.num_parameters,),
                initializer=keras.initializers.Constant(math.log(v) if name == "alpha" else v),
                trainable=name not in self.freeze,
                autocast=False,  # under mixed precision, the formula still computes in fp32
            )
            for name, v in self.start.items()
        )

    @property
    def alpha(self) -> Any:
        return formulas.alpha_from_log(ops, _wide(ops.convert_to_tensor(self.log_alpha)))

    def call(self, inputs: Any) -> Any:
        z = ops.cast(inputs, self.compute_dtype)
        parameters = [ops.convert_to_tensor(p) for p in (self.alpha, self.beta, self.gamma)]
        if _on_torch(z):
            return _fused().parameterized_cone(z, *parameters, self.axis)
        shape = [1] * len(z.shape)
        shape[self.axis] = self.num_parameters
        return parameterized_cone(z, *(ops.reshape(p, shape) for p in parameters))

    def get_config(self) -> dict[str, Any]:
        own = {"num_parameters": self.num_parameters, "axis": self.axis, "freeze": self.freeze}
        return {**super().get_config(), **self.start, **own}


def _floating(z: Any) -> Any:
    z = ops.convert_to_tensor(z)
    return z if keras.backend.is_float_dtype(z.dtype) else ops.cast(z, keras.config.floatx())


def _wide(z: Any) -> Any:
    """Half precision is computed in fp32 and rounded once."""
    return z if keras.backend.standardize_dtype(z.dtype) == "float64" else ops.cast(z, "float32")


def _on_torch(z: Any) -> bool:
    return keras.config.backend() == "torch" and ops.is_tensor(z)


def _fused() -> Any:
    """The torch backend has loaded torch already, and runs eagerly, where the kernels pay."""
    from hyperstrip import functional

    return functional
