"""Tells which axis of an activation's input holds the units, from the layer that ran before."""

from collections.abc import Hashable, Sequence
from typing import Any

from torch import Tensor, nn

_DENSE = {"linear", "addmm", "bilinear", "layer_norm", "rms_norm"}
_NORMS = {"batch_norm", "group_norm", "instance_norm"}
_CONVOLUTIONS = {f"conv{t}{n}d": n for t in ("", "_transpose") for n in (1, 2, 3)}
_PRODUCTS = {"matmul", "mm", "einsum"}


class Channels:
    """Follows the operations of one run. Shape alone cannot tell NCHW from NHWC or (N, T, C)."""

    def __init__(self) -> None:
        self.axis, self.size, self.layers = 1, 0, 0
        self.source: Hashable = None
        """Stands for the latest layer: the same in every run, and at every step of a recurrence."""

    def follow(self, operation: str, arguments: Sequence[Any], output: Any) -> None:
        if operation in _CONVOLUTIONS:
            axis = output.ndim - 1 - _CONVOLUTIONS[operation]
        elif operation in _NORMS:
            axis = 1
        elif operation == "layer_norm" and len(arguments[1]) > 1:
            axis = output.ndim - len(arguments[1])
        elif operation in _DENSE or (operation in _PRODUCTS and _weight(arguments) is not None):
            axis = -1
        else:
            return
        if output.ndim and not output.is_nested:
            self.axis, self.size, self.layers = axis, output.shape[axis], self.layers + 1
            weight = _weight(arguments)
            self.source = self.layers if weight is None else id(weight)

    def axis_of(self, z: Tensor) -> int:
        """The latest layer's axis, unless its channels have since been moved."""
        axes = [axis for axis in (self.axis, 1, -1) if -z.ndim <= axis < z.ndim] or [0]
        return next((axis for axis in axes if z.ndim and z.shape[axis] == self.size), axes[0])


def _weight(arguments: Sequence[Any]) -> Tensor | None:
    bases = (a if a._base is None else a._base for a in arguments if isinstance(a, Tensor))
    return next((base for base in bases if isinstance(base, nn.Parameter)), None)
