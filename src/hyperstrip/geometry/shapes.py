"""Where a neuron g(w·x + b) is positive."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hyperstrip.errors import InputError

INSIDE, BOUNDARY, OUTSIDE = 1, 0, -1
_ROUNDING = 8 * np.finfo(np.float64).eps


class Hyperplane(NamedTuple):
    """The points with `normal · x = offset`. The normal has length 1."""

    normal: np.ndarray
    offset: float


@dataclass(frozen=True, eq=False)
class Region:
    """The points with `low < weight · x + bias < high`, called C+. None, if `low` ≥ `high`."""

    weight: np.ndarray
    bias: float
    low: float
    high: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", as_array(self.weight))
        if self.weight.ndim != 1 or not np.isfinite(np.r_[self.weight, self.bias]).all():
            raise InputError("A neuron needs a vector of weights and a bias, all of them finite.")

    @property
    def normal(self) -> np.ndarray:
        """The weights at length 1; zeros where they are zero."""
        return self.weight / (self._length or 1)

    @property
    def boundaries(self) -> tuple[Hyperplane, ...]:
        """In the normal's direction. There are none if the weights are zero or `low` > `high`."""
        if not self._length or self.low > self.high:
            return ()
        edges = filter(math.isfinite, sorted({self.low, self.high}))
        return tuple(Hyperplane(self.normal, (edge - self.bias) / self._length) for edge in edges)

    @property
    def width(self) -> float:
        """The distance across C+: 0 where it is empty, and infinite where it has no far side."""
        if not self._length:
            return math.inf if self.low < self.bias < self.high else 0.0
        return max(self.high - self.low, 0) / self._length

    def side(self, points: Any, tolerance: float = 0.0) -> np.ndarray:
        """For each point of (..., inputs): 1 in C+, −1 in C− and 0 on the boundary.

        The boundary takes in points within `tolerance` of it, and within float64's rounding.
        """
        x = self._checked(points)
        z = x @ self.weight + self.bias
        depth = np.minimum(z - self.low, self.high - z)
        rounding = _ROUNDING * (np.abs(x) @ np.abs(self.weight) + abs(self.bias))
        slack = tolerance * self._length + rounding if self.boundaries else 0
        return np.where(np.abs(depth) <= slack, BOUNDARY, np.sign(depth)).astype(np.int8)

    @property
    def _length(self) -> float:
        return math.hypot(*self.weight)

    def _checked(self, points: Any) -> np.ndarray:
        x = as_array(points)
        if x.shape[-1:] != self.weight.shape:
            raise InputError(
                f"The points have shape {x.shape}, and the neuron has {len(self.weight)} inputs. "
                "Give a row for each point."
            )
        if not np.isfinite(x).all():
            raise InputError("The points hold NaN or infinity. Drop or fill those rows.")
        return x


@dataclass(frozen=True, eq=False)
class Strip(Region):
    """A cone neuron. The default edges are Cone's and Parabolic-Cone's."""

    low: float = 0.0
    high: float = 2.0


@dataclass(frozen=True, eq=False)
class HalfSpace(Region):
    """A ReLU-like neuron. C− is the far side, where ReLU itself is zero."""

    low: float = field(default=0.0, init=False, repr=False)
    high: float = field(default=math.inf, init=False, repr=False)


def as_array(values: Any) -> np.ndarray:
    """A float64 copy, also of a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Found something other than numbers ({error}). Give numbers.") from error
