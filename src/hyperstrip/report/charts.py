"""Two kinds of chart, laid out in percent for the template to draw as SVG.

With no fixed size, a chart fills any screen while its text stays text at reading size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.report.axis import Axis

COLOURS = 7
SHAPES = ("circle", "square", "triangle", "diamond", "wedge", "cross")
MARKS_ON_A_LINE = 4


@dataclass(frozen=True)
class Style:
    """Series differ in shape as well as in colour, so that neither is needed alone."""

    name: str
    classes: str
    shape: str


def styles(names: Sequence[str]) -> dict[str, Style]:
    """The first name is drawn in ink and the controls in dashed grey."""
    coloured = [name for name in names[1:] if name not in CONTROLS]
    classes = {name: f"c{place % COLOURS}" for place, name in enumerate(coloured)}
    classes |= dict.fromkeys(CONTROLS, "control") | dict.fromkeys(names[:1], "ink")
    return {
        name: Style(name, classes[name], SHAPES[place % len(SHAPES)])
        for place, name in enumerate(names)
    }


@dataclass(frozen=True)
class Line:
    style: Style
    path: str
    band: str
    bars: list[tuple[float, float, float]]
    marks: list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class LineChart:
    """Lines with bands or error bars, in panels that share their axes."""

    title: str
    note: str
    points: pd.DataFrame
    """Columns `panel`, `series`, `x`, `y`, `low` and `high`."""
    x: Axis
    y: Axis
    x_label: str
    order: Sequence[str]
    """The names that styles are dealt to, so that a series looks the same in every chart."""
    bars: bool = False
    tick_names: Sequence[str] = ()
    kind = "lines"

    @property
    def legend(self) -> list[Style]:
        shown = set(self.points.loc[np.isfinite(self.points["y"]), "series"])
        return [style for name, style in styles(self.order).items() if name in shown]

    @property
    def x_labels(self) -> list[tuple[float, str]]:
        named = zip(self.x.place(self.x.ticks).tolist(), self.tick_names, strict=False)
        return list(named) or self.x.labels

    @property
    def panels(self) -> dict[str, list[Line]]:
        known, legend = self.points[np.isfinite(self.points["y"])], self.legend
        panels = {}
        for title, rows in known.groupby("panel", sort=False):
            names, values = rows["series"].to_numpy(), rows[["x", "y", "low", "high"]].to_numpy()
            panels[title] = [
                self._line(style, own, (place + 0.5) / len(legend))
                for place, style in enumerate(legend)
                if len(own := values[names == style.name])
            ]
        return panels

    def _line(self, style: Style, values: np.ndarray, stagger: float) -> Line:
        spans = np.where(np.isfinite(values[:, 1:]), values[:, 1:], values[:, 1:2])
        x, (y, low, high) = self.x.place(values[:, 0]), (100 - self.y.place(spans.T)).round(1)
        if self.bars:  # side by side, so that bars do not hide each other
            x = self.x.place(values[:, 0] + 0.4 * (stagger - 0.5))
            bars = list(zip(x, low.clip(0, 100), high.clip(0, 100), strict=True))
            y = y.clip(0, 100)
            return Line(style, _path(x, y), "", bars, list(zip(x, y, strict=True)))
        marked = ((np.arange(MARKS_ON_A_LINE) + stagger) * len(x) / MARKS_ON_A_LINE).astype(int)
        marks = [(x[at], y[at]) for at in np.unique(marked) if 0 <= y[at] <= 100]
        band = _path(np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        return Line(style, _path(x, y), band, [], marks)


def _path(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(map("{:g},{:g}".format, x.tolist(), y.tolist()))


@dataclass(frozen=True)
class Row:
    """A value with its interval, or with the values behind it."""

    style: Style
    value: float
    text: str
    interval: tuple[float, float] = (np.nan, np.nan)
    dots: Sequence[tuple[float, bool]] = ()
    """Each value, and whether its trial diverged."""
    verdict: str = ""


@dataclass(frozen=True, eq=False)
class RowChart:
    """Labelled rows along one axis."""

    title: str
    note: str
    panels: dict[str, list[Row]]
    x: Axis
    margin: float | None = None
    """Shades this far to each side of zero."""
    kind = "rows"
