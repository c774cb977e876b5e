"""The paper's Figures 1 to 5, and the activations beside the usual ones."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import nn

from hyperstrip.activations import BUILT_IN
from hyperstrip.files import replacing, writing_to
from hyperstrip.geometry import HalfSpace, Strip, plot_regions
from hyperstrip.geometry.plot import COLOURS
from hyperstrip.geometry.shapes import Region
from hyperstrip.layers import ParameterizedCone
from hyperstrip.paper import toys

_STYLE = {"axes.titlesize": 11, "legend.frameon": False, "figure.constrained_layout.use": True}
_NAMES = {
    "cone": "Cone",
    "parabolic_cone": "Parabolic-Cone",
    "relu": "ReLU",
    "leaky_relu": "Leaky ReLU",
    "gelu": "GELU",
    "silu": "SiLU",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
}
_DASHES = ("-", "--", "-.", ":")


def draw_figures(out: Path) -> list[Path]:
    """Write the figures into the folder `out` as PNG files, and return their paths."""
    drawings: dict[str, Callable[[], Figure]] = {
        "figure-1-half-space": _half_space,
        "figure-2-strip": _strip,
        "figure-3-parameterized-cone": _parameterized_cone,
        "figure-4-two-neurons": _two_neurons,
        "figure-5-xor": _xor,
        "activations": _activations,
    }
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
    paths = [out / f"{name}.png" for name in drawings]
    with style.context(["default", _STYLE]):
        for path, draw in zip(paths, drawings.values(), strict=True):
            figure = draw()
            with replacing(path) as file:
                figure.savefig(file, format="png", dpi=130)
    return paths


def _half_space() -> Figure:
    return _plane(HalfSpace(np.ones(2), 0.0), "A ReLU neuron is positive on a half-space")


def _strip() -> Figure:
    return _plane(Strip(np.ones(2), 1.0), "A cone neuron is positive on a strip")


def _plane(neuron: Region, title: str) -> Figure:
    """The plane as one neuron with w = (1, 1) splits it."""
    figure = Figure(figsize=(4.8, 4.8))
    ax = plot_regions(neuron, [[-2.5, -2.5], [2.5, 2.5]], ax=figure.subplots(), margin=0)
    ax.collections[-1].remove()  # the two corners are no data
    write = partial(ax.text, ha="center", va="center")
    for z in (-2, 1, 4) if isinstance(neuron, Strip) else (-2.5, 2.5):
        at = (z - neuron.bias) / 2
        write(at, at, "$C_+$" if neuron.side([at, at]) > 0 else "$C_-$", size=18)
    for edge in filter(np.isfinite, (neuron.low, neuron.high)):
        at = (edge - neuron.bias) / 2
        write(at - 1.3, at + 1, rf"$w \cdot x + b = {edge:g}$", rotation=-45)
    ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    return figure


def _parameterized_cone() -> Figure:
    figure = Figure(figsize=(10, 3.6))
    figure.suptitle(r"$\beta - |z - \gamma|^\alpha$, with the other two parameters at 1")
    varied = {"alpha": (0.5, 1, 2, 4), "beta": (0, 0.5, 1, 2), "gamma": (-0.5, 0, 1, 2)}
    for ax, (name, values) in zip(figure.subplots(1, 3, sharey=True), varied.items(), strict=True):
        for number, value in enumerate(values):
            z, g, _ = _curve(ParameterizedCone(**{name: value}))  # type: ignore[arg-type]
            _line(ax, z, g, number, rf"$\{name} = {value}$")
        _finish(ax, xlim=(-2, 4), ylim=(-2, 3), xlabel="$z$")
        ax.legend(ncols=2, loc="upper center")
    return figure


def _activations() -> Figure:
    figure = Figure(figsize=(10, 5.8))
    names = list(_NAMES)
    columns = figure.subplots(2, 3, sharex=True, sharey="row").T
    for (top, bottom), group in zip(columns, (names[:2], names[2:6], names[6:]), strict=True):
        for number, name in enumerate(group):
            z, g, slope = _curve(BUILT_IN[name]())
            _line(top, z, g, number, _NAMES[name])
            jumps = np.abs(np.diff(slope, prepend=slope[0])) > 0.5
            _line(bottom, z, np.where(jumps, np.nan, slope), number, _NAMES[name])
        _finish(top, xlim=(-3, 4), ylim=(-2, 2.5))
        _finish(bottom, ylim=(-2.5, 2.5), xlabel="$z$")
        top.legend(loc="upper left")
    columns[0, 0].set_ylabel("$g(z)$")
    columns[0, 1].set_ylabel("$g'(z)$")
    return figure


def _two_neurons() -> Figure:
    fresh = toys.disc_in_ring(seed=1)
    title = "Two {} neurons and a sigmoid\n{:.1%} of new points right"
    return _beside_relu(toys.two_neurons, fresh, title, margin=0.06)


def _xor() -> Figure:
    return _beside_relu(toys.one_neuron, toys.XOR, "One {} neuron\n{:.0%} of XOR right", margin=0.5)


def _beside_relu(
    trained: Callable[[str], nn.Sequential], toy: toys.Toy, title: str, margin: float
) -> Figure:
    figure = Figure(figsize=(9.4, 5.3))
    for ax, name in zip(figure.subplots(1, 2), ("cone", "relu"), strict=True):
        model = trained(name)
        plot_regions(model, *toy, ax=ax, margin=margin).get_legend().remove()  # type: ignore[union-attr]
        ax.set_title(title.format(_NAMES[name], toys.accuracy(model, toy)))
        ax.set(xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
        ax.locator_params(integer=True)
    figure.supxlabel(
        f"Shading is the predicted class, and lines are each neuron's zeros. "
        f"Each network is the best of {toys.RESTARTS} random starts.",
        size=9,
    )
    return figure


def _curve(layer: nn.Module) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs, and the layer's values and slopes there."""
    z = torch.linspace(-3, 4, 1401, requires_grad=True)
    g = layer(z)
    (slope,) = torch.autograd.grad(g.sum(), z)
    return z.detach().numpy(), g.detach().numpy(), slope.numpy()


def _line(ax: Axes, z: np.ndarray, values: np.ndarray, number: int, label: str) -> None:
    ax.plot(z, values, color=COLOURS[number], linestyle=_DASHES[number], label=label)


def _finish(ax: Axes, **settings: object) -> None:
    ax.axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**settings)
