"""A neuron as a shape in its input space: a cone's strip, or a ReLU-like half-space."""

from hyperstrip.geometry.plot import plot_regions
from hyperstrip.geometry.reading import neurons
from hyperstrip.geometry.shapes import BOUNDARY, INSIDE, OUTSIDE, HalfSpace, Hyperplane, Strip

__all__ = [
    "BOUNDARY",
    "INSIDE",
    "OUTSIDE",
    "HalfSpace",
    "Hyperplane",
    "Strip",
    "neurons",
    "plot_regions",
]
