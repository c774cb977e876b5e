"""The report's charts as Matplotlib figures, for a paper."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hyperstrip.report.axis import Axis
from hyperstrip.report.charts import LineChart, Row, RowChart, Style

# As in page.css.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3fa8")
_INKS = {"ink": "#1c2128", "control": "#858e9a"} | {f"c{n}": c for n, c in enumerate(_COLOURS)}
_MARKERS = {
    "circle": "o",
    "square": "s",
    "triangle": "^",
    "diamond": "D",
    "wedge": "v",
    "cross": "X",
}


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it even though pyplot knows nothing of it."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(chart: LineChart | RowChart) -> Figure:
    figure = _lines(chart) if isinstance(chart, LineChart) else _rows(chart)
    figure.suptitle(_text(chart.title), fontsize=11)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _lines(chart: LineChart) -> Figure:
    points = chart.points[np.isfinite(chart.points["y"])]
    panels = list(points.groupby("panel", sort=False)) or [("", points)]
    figure = _Figure(figsize=(2.9 * len(panels) + 2.4, 3.2), layout="constrained")
    (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    handles = {}
    for axes, (title, rows) in zip(row, panels, strict=True):
        for place, style in enumerate(chart.legend):
            x, y, low, high = (
                rows.loc[rows["series"] == style.name, ["x", "y", "low", "high"]].to_numpy(float).T
            )
            if chart.bars:
                x = x + 0.4 * ((place + 0.5) / len(chart.legend) - 0.5)
                axes.vlines(x, low, high, _INKS[style.classes], alpha=0.6)
            else:
                axes.fill_between(x, low, high, color=_INKS[style.classes], alpha=0.1, linewidth=0)
            dashes, every = "--" if style.classes == "control" else "-", None if chart.bars else 0.2
            (handles[_text(style.name)],) = axes.plot(
                x, y, linestyle=dashes, markevery=every, **_look(style)
            )
        axes.set(title=_text(str(title)), xlabel=chart.x_label, xlim=_limits(chart.x))
        axes.set(yscale="log" if chart.y.log else "linear", ylim=_limits(chart.y))
        if chart.tick_names:
            axes.set_xticks(chart.x.ticks, chart.tick_names)
    figure.legend(handles.values(), handles.keys(), loc="outside right center", frameon=False)
    return figure


def _rows(chart: RowChart) -> Figure:
    panels = {title: rows for title, rows in chart.panels.items() if rows} or {"": []}
    heights = [len(rows) + 1 for rows in panels.values()]
    figure = _Figure(figsize=(6.4, 0.9 + 0.3 * sum(heights)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, rows) in zip(column, panels.items(), strict=True):
        for place, row in enumerate(rows):
            _row(axes, row, place)
        if chart.margin is not None:
            axes.axvspan(-chart.margin, chart.margin, color="0.92", zorder=0)
            axes.axvline(0, color="0.5", linewidth=0.8, zorder=0)
        axes.set_yticks(range(len(rows)), [_text(row.style.name) for row in rows])
        axes.set_title(_text(title), fontsize=9, loc="left")
        axes.set(xlim=_limits(chart.x), ylim=(len(rows), -1))
    return figure


def _row(axes: Axes, row: Row, place: int) -> None:
    colour, dots = _INKS[row.style.classes], [value for value, _ in row.dots]
    axes.scatter(dots, place + np.linspace(-0.25, 0.25, len(dots)), 6, colour, alpha=0.4)
    axes.plot(row.interval, [place] * 2, color=colour)
    axes.plot(row.value, place, **_look(row.style))
    beside = axes.get_yaxis_transform()
    axes.text(1.02, place, f"{row.text} {row.verdict}", transform=beside, va="center", size=8)


def _look(style: Style) -> dict:
    return {"color": _INKS[style.classes], "marker": _MARKERS[style.shape], "markersize": 4}


def _limits(axis: Axis) -> tuple[float, float]:
    return (10**axis.low, 10**axis.high) if axis.log else (axis.low, axis.high)


def _text(text: str) -> str:
    """A user's name is never a formula."""
    return text.replace("$", r"\$")
