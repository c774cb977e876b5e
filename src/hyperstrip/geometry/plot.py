"""A model's decision regions and its neurons' edges, over data in two dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperstrip.errors import InputError
from hyperstrip.geometry.predicting import classes_of, outputs_of
from hyperstrip.geometry.reading import first_layer
from hyperstrip.geometry.shapes import Region, as_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness. Markers differ too.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#777777")
_MARKERS = "o^sDvP"
_DASHES = ("-", "--", ":", "-.")
_GRID = 400
_MOST_CLASSES = 20


def plot_regions(
    model: Any,
    x: Any,
    y: Any = None,
    ax: Axes | None = None,
    *,
    neurons: Sequence[Region] | None = None,
    margin: float = 0.1,
) -> Axes:
    """Shade what `model` predicts around the points `x`, and draw each neuron's boundaries.

    Args:
        model: a torch module, a fitted estimator, a function of an array, or one neuron.
        x, y: points in two columns, and their labels or values.
        ax: where to draw; by default pyplot's current axis.
        neurons: whose boundaries to draw; by default the model's first layer, if it can be told.
        margin: the room around the points, as a share of their range.
    """
    points, labels = _checked(x, y)
    _check_order(model, x)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    room = margin * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - room, points.max(axis=0) + room
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), axis=-1)
    outputs = outputs_of(model, grid.reshape(-1, 2))
    draw = _draw_values if _is_regression(model, outputs, labels) else _draw_classes
    draw(ax, model, grid, outputs, points, labels)
    for number, neuron in enumerate(first_layer(model) or [] if neurons is None else neurons):
        _draw_edges(ax, neuron, low, high, _DASHES[number % len(_DASHES)])
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    if hasattr(x, "columns"):
        ax.set_xlabel(str(x.columns[0]), parse_math=False)
        ax.set_ylabel(str(x.columns[1]), parse_math=False)
    return ax


def _check_order(model: Any, x: Any) -> None:
    fitted = list(getattr(model, "feature_names_in_", ()))
    if fitted and hasattr(x, "columns") and list(x.columns) != fitted:
        raise InputError(f"x has the columns {list(x.columns)}. Give the model's: {fitted}.")


def _checked(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray | None]:
    points = as_array(x)
    if points.shape[1:] != (2,) or not len(points):
        raise InputError(f"x has shape {points.shape}. Give some rows of exactly two columns.")
    if not np.isfinite(points).all():
        raise InputError("x holds NaN or infinity. Drop or fill those rows.")
    labels = None if y is None else np.ravel(y.tolist() if hasattr(y, "detach") else y)
    if labels is not None and len(labels) != len(points):
        raise InputError(f"x has {len(points)} rows and y has {len(labels)}. Give one for each.")
    return points, labels


def _is_regression(model: Any, outputs: np.ndarray, labels: np.ndarray | None) -> bool:
    if outputs.ndim == 2 or outputs.dtype.kind != "f" or hasattr(model, "classes_"):
        return False
    if hasattr(model, "get_params"):
        return True
    whole = len(np.unique(outputs)) <= _MOST_CLASSES and not (outputs % 1).any()
    return labels is not None and len(np.unique(labels)) > 2 and not whole


def _draw_values(
    ax: Axes, _: Any, grid: np.ndarray, outputs: np.ndarray, points: np.ndarray, labels: Any
) -> None:
    shading = ax.contourf(*grid.T, outputs.reshape(_GRID, _GRID).T, levels=14, alpha=0.6)
    ax.figure.colorbar(shading, ax=ax)
    colours = {"c": "black"} if labels is None else {"c": labels, "norm": shading.norm}
    _scatter(ax, points, len(points), **colours)


def _draw_classes(
    ax: Axes, model: Any, grid: np.ndarray, outputs: np.ndarray, points: np.ndarray, labels: Any
) -> None:
    given = [] if labels is None else np.unique(labels).tolist()
    names, predicted = _predicted_names(model, outputs, given)
    names += [name for name in given if name not in names]
    marks = {}
    for number, name in enumerate(names):
        colour, marker = COLOURS[number % len(COLOURS)], _MARKERS[number % len(_MARKERS)]
        region = (predicted == number).reshape(_GRID, _GRID).T
        ax.contourf(*grid.T, region, levels=[0.5, 1.5], colors=[colour], alpha=0.2)
        if name in given:
            marks[name] = _scatter(ax, points[labels == name], len(points), c=colour, marker=marker)
    if labels is None:
        _scatter(ax, points, len(points), c="black")
    elif len(marks) <= _MOST_CLASSES:
        legend = ax.legend(list(marks.values()), ["class"] * len(marks), loc="best")
        for text, name in zip(legend.get_texts(), marks, strict=True):
            text.set(text=str(name), parse_math=False)  # "$5" and "_other" stay as they are


def _predicted_names(model: Any, outputs: np.ndarray, given: list) -> tuple[list, np.ndarray]:
    """The classes, and each grid point's place among them."""
    if outputs.ndim == 1 and outputs.dtype.kind != "b":
        found = np.unique(outputs).tolist()
        if hasattr(model, "classes_") or outputs.dtype.kind != "f" or set(found) <= set(given):
            names = sorted({*found, *given})
            return names, np.searchsorted(np.array(names), outputs)
    count = outputs.shape[1] if outputs.ndim == 2 else 2
    return given.copy() if len(given) == count else list(range(count)), classes_of(model, outputs)


def _draw_edges(ax: Axes, neuron: Region, low: np.ndarray, high: np.ndarray, dash: str) -> None:
    for normal, offset in neuron.boundaries:
        # Solve for the coordinate along which the line moves less, so that no slope is infinite.
        solved = int(np.argmax(np.abs(normal) * (high - low)))
        ends = np.array([low, high])
        ends[:, solved] = (offset - normal[1 - solved] * ends[:, 1 - solved]) / normal[solved]
        ax.plot(*ends.T, color="#222222", linestyle=dash, linewidth=1.1)


def _scatter(ax: Axes, points: np.ndarray, crowd: int, **style: Any) -> Any:
    """The larger the whole `crowd` of points, the smaller each."""
    size = float(np.clip(500 / np.sqrt(crowd), 4, 130))
    outline: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "zorder": 3}
    return ax.scatter(points[:, 0], points[:, 1], s=size, **outline, **style)
