"""Running statistics of one activation's inputs, in memory that does not grow with the data."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperstrip.activations import BUILT_IN, CONES, SMALL_SLOPE, shape_value
from hyperstrip.formulas import STORED_AS
from hyperstrip.surgery.calls import Call

STRAIGHT = 0.1
"""A unit is linear when its slopes all lie within this share of the steepest."""

# Bins are even in asinh(z): 1/64 wide near zero, and reaching past the largest fp16 number.
_BINS, _REACH = 1536, 12.0
_EDGES = np.sinh(np.linspace(-_REACH, _REACH, _BINS + 1))
_SAMPLE = 2**15
_SHARES = ("below", "inside", "beyond", "past_apex", "non_finite", "mean_slope")


@dataclass(frozen=True)
class Picture:
    """A histogram of the inputs, with the curve and the strip; means where units differ."""

    edges: np.ndarray
    shares: np.ndarray
    curve: np.ndarray
    """Its values on an even grid from the first edge to the last."""
    strip: tuple[float, float]


class Tally:
    def __init__(self, call: Call, axis: int) -> None:
        assert call.z is not None
        z = torch.atleast_1d(call.z)
        self.units, self.axis, self.ndim = z.shape[axis], axis % z.ndim, z.ndim
        self.call = Call(call.kind, call.function, z.new_empty(0), call.args, call.kwargs)
        self.low, self.apex, self.high = _strip(call, z.device)
        self.inputs, self.peak = 0, 0.0
        self.sums = np.zeros(len(_SHARES))
        self.counts = np.zeros(_BINS)
        self.lowest_slope = np.full(self.units, np.inf)
        self.highest_slope = -self.lowest_slope

    def add(self, z: Tensor) -> None:
        with torch.inference_mode(False), torch.enable_grad():
            z = torch.atleast_1d(z).detach().clone().requires_grad_()
            y = self.call(z.clone())
            slope = torch.zeros_like(z)
            if y.requires_grad:  # a step function has no gradient
                (slope,) = torch.autograd.grad(y, z, torch.ones_like(y))
        z, y, slope = (self._by_unit(t.detach()) for t in (z, y, slope))
        self.inputs += z.numel()
        self.peak = max(self.peak, _largest(z), _largest(y))
        self._add_positions(z, finite=math.isfinite(self.peak))
        self._add_histogram(z)
        self._add_slopes(slope)

    def row(self) -> dict[str, float]:
        steepest = np.maximum(np.abs(self.lowest_slope), np.abs(self.highest_slope))
        dead = steepest < SMALL_SLOPE
        with np.errstate(invalid="ignore"):
            straight = self.highest_slope - self.lowest_slope <= STRAIGHT * steepest
        return {
            "units": self.units,
            "samples": self.inputs // self.units,
            **dict(zip(_SHARES, self.sums / self.inputs, strict=True)),
            "dead": dead.mean(),
            "linear": (straight & ~dead).mean(),
            "fp16_headroom": torch.finfo(torch.float16).max / self.peak if self.peak else math.inf,
        }

    def picture(self, bins: int = 60) -> Picture:
        apex, strip = float(self.apex.mean()), (float(self.low.mean()), float(self.high.mean()))
        below = np.concatenate([[0], self.counts.cumsum()]) / max(self.counts.sum(), 1)
        low, high = _EDGES[np.searchsorted(below, [0.002, 0.998]).clip(1, _BINS) - [1, 0]]
        edges = np.linspace(min(low, apex - 2), max(high, apex + 2), bins + 1)
        shares = np.diff(np.interp(edges, _EDGES, below))
        curve = self._curve(np.linspace(edges[0], edges[-1], 8 * bins + 1))
        return Picture(edges, shares, curve, strip)

    def _by_unit(self, t: Tensor) -> Tensor:
        """As (before, units, after), in at least fp32."""
        t = t.to(torch.promote_types(t.dtype, torch.float32))
        return t.reshape(math.prod(t.shape[: self.axis]), self.units, -1)

    def _add_positions(self, z: Tensor, finite: bool) -> None:
        low = self.low
        high = torch.maximum(self.high, low.nextafter(low.abs() * 2 + 1))  # even if it is empty
        below, beyond, past = (_count(mask) for mask in (z <= low, z >= high, z > self.apex))
        nan, non_finite = (0, 0) if finite else (_count(z.isnan()), _count(~z.isfinite()))
        self.sums[:5] += below, z.numel() - below - beyond - nan, beyond, past, non_finite

    def _add_histogram(self, z: Tensor) -> None:
        """From a sample, whose stride shares no factor with the shape and so favours no unit."""
        strides = itertools.count(1 + z.numel() // _SAMPLE)
        stride = next(n for n in strides if math.gcd(n, z.numel()) == 1)
        spread = z.flatten()[::stride].float().cpu().asinh().clamp(-_REACH, _REACH)
        self.counts += stride * spread.histc(_BINS, -_REACH, _REACH).numpy()  # leaves NaN out

    def _add_slopes(self, slope: Tensor) -> None:
        self.sums[5] += float(slope.abs().sum())
        self.lowest_slope = np.minimum(self.lowest_slope, slope.amin((0, 2)).cpu().numpy())
        self.highest_slope = np.maximum(self.highest_slope, slope.amax((0, 2)).cpu().numpy())

    def _curve(self, grid: np.ndarray) -> np.ndarray:
        assert self.call.z is not None
        points = self.call.z.new_tensor(grid)
        with torch.no_grad():
            if self.call.kind not in ("parameterized_cone", "prelu") or self.ndim == 1:
                shape = [1] * max(self.ndim, 2)
            else:
                shape = [self.units if axis == self.axis else 1 for axis in range(self.ndim)]
            along = 0 if self.axis else 1
            z = points.reshape([-1 if axis == along else 1 for axis in range(len(shape))])
            z = z.repeat(shape)
            y = self.call(z).float().movedim(along, 0)
        return y.reshape(len(grid), -1).mean(1).cpu().numpy()


def _strip(call: Call, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The low edge, apex and high edge, as (units or 1, 1). Other kinds are held against Cone's."""
    given = call.kwargs | dict(zip(STORED_AS, call.args, strict=False))

    def column(value: Any) -> Tensor:
        return torch.as_tensor(value, device=device).detach().float().reshape(-1, 1)

    record = BUILT_IN[call.kind if call.kind in CONES else "cone"]
    learned = record.strip(torch, lambda name: column(shape_value(call.function, name, given)))
    low, apex, high = map(column, learned)
    return torch.minimum(low, apex), apex, torch.maximum(high, apex)


def _count(mask: Tensor) -> int:
    return int(mask.count_nonzero())


def _largest(t: Tensor) -> float:
    largest = float(torch.stack(t.aminmax()).abs().max())
    return math.inf if math.isnan(largest) else largest
