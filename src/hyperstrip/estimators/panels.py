"""A figure with a panel for each rule: its sum across, and what it adds to the score upwards."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hyperstrip.estimators.description import Description
from hyperstrip.geometry.plot import COLOURS

_ACROSS, _BINS, _MOST_POINTS = 3, 40, 3000
_INSIDE, _NEUTRAL = "#F3EFDC", "#999999"


def plot_rules(text: Description, x: np.ndarray, y: np.ndarray | None) -> Figure:
    """`y` holds values, or positions among the classes."""
    rules, count = text.rules, len(text.rules.low)
    across, down = min(count, _ACROSS), -(-count // _ACROSS)
    figure = pyplot.figure(figsize=(max(4.2 * across, 6), 3.3 * down + 0.5), layout="constrained")
    residuals = y - rules.scores(x)[0] if y is not None and text.classes is None else None
    for k, sums in enumerate(rules.coefficients @ x.T):
        ax = figure.add_subplot(down, across, k + 1, sharey=figure.axes[0] if k else None)
        _draw_rule(ax, text, k, sums)
        if residuals is None:
            _draw_histogram(ax, text.sign(k) * sums, y)
        else:
            _draw_points(ax, text.sign(k) * sums, _added(text, k, sums)[:, 0] + residuals)
    _draw_legend(figure, text)
    return figure


def _added(text: Description, k: int, sums: np.ndarray) -> np.ndarray:
    """(sums, scores): what rule `k` adds."""
    depths = text.rules.depths_at(np.tile(sums, (len(text.rules.low), 1)))[k]
    return np.outer(depths, text.own_scores(text.rules.effects[k]))


def _draw_rule(ax: Axes, text: Description, k: int, sums: np.ndarray) -> None:
    low, high, sign = text.rules.low[k], text.rules.high[k], text.sign(k)
    room = 0.04 * (np.ptp(sums) or abs(sums[0]) or 1)
    grid, style = np.linspace(sums.min() - room, sums.max() + room, 400), "-"
    if text.is_category(k):
        grid, style, low = np.array([-0.5, 1.5]), "D", 0.5
        ax.set_xticks([0, 1], ["no", "yes"])
    else:
        ax.set_xlabel("the rule's sum")
    ax.axvspan(*sign * np.clip([low, high], grid[0], grid[-1]), color=_INSIDE, zorder=0)
    ax.set_xlim(*sorted(sign * grid[[0, -1]]))
    points = np.array([0.0, 1]) if text.is_category(k) else grid
    added = _added(text, k, points).T
    for number, line in enumerate(added):
        colour = _colour(number) if len(added) > 1 else "#222222"
        ax.plot(sign * points, line, style, color=colour, zorder=3)
    title = textwrap.fill(text.heading(k), 52, max_lines=4, placeholder=" …")
    ax.set_title(title, loc="left", fontsize=9, parse_math=False)


def _draw_histogram(ax: Axes, sums: np.ndarray, classes: np.ndarray | None) -> None:
    """Along the foot of the panel, stacked by class."""
    groups = np.zeros(len(sums), int) if classes is None else classes
    edges = np.linspace(*ax.get_xlim(), _BINS + 1)
    counts = np.array([np.histogram(sums[groups == g], edges)[0] for g in range(groups.max() + 1)])
    tops = 0.4 * counts.cumsum(axis=0) / counts.sum(axis=0).max()
    for number, (bottom, top) in enumerate(zip([0 * tops[0], *tops], tops, strict=False)):
        style: dict[str, Any] = {"color": _NEUTRAL if classes is None else _colour(number)}
        style |= {"transform": ax.get_xaxis_transform(), "alpha": 0.6, "linewidth": 0}
        ax.stairs(top, edges, baseline=bottom, fill=True, **style)


def _draw_points(ax: Axes, sums: np.ndarray, values: np.ndarray) -> None:
    some = slice(None, None, -(-len(sums) // _MOST_POINTS))
    ax.scatter(sums[some], values[some], s=6, color=COLOURS[0], alpha=0.35, linewidths=0)


def _draw_legend(figure: Figure, text: Description) -> None:
    names = [] if text.classes is None else list(text.classes)
    score = f"log-odds of {names[1]}" if len(names) == 2 else "score" if names else "prediction"
    figure.supylabel(f"added to the {score}", fontsize=10, parse_math=False)
    marks = [Patch(color=_INSIDE), *(Patch(color=_colour(n)) for n in range(len(names)))]
    legend = figure.legend(marks, ["class"] * len(marks), loc="outside lower center", ncols=6)
    for label, name in zip(legend.get_texts(), ["inside the rule", *names], strict=True):
        label.set(text=str(name), parse_math=False)  # "$5" and "_other" stay as they are


def _colour(number: int) -> Any:
    return COLOURS[number] if number < len(COLOURS) else pyplot.get_cmap("tab20b")(number * 3 % 20)
