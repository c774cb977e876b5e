"""Measures how a model's activations behave on real inputs: a table, warnings and plots."""

from __future__ import annotations

import base64
import html
import io
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.surgery.faults import findings
from hyperstrip.surgery.inputs import as_batches
from hyperstrip.surgery.kinds import kind_of
from hyperstrip.surgery.tally import Picture, Tally
from hyperstrip.surgery.trace import Tracer, Visit

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PRINTED = {
    "name": "",
    "kind": "",
    "units": "d",
    **dict.fromkeys(("below", "inside", "beyond", "past_apex", "dead", "linear"), ".0%"),
    "mean_slope": ".2f",
    "fp16_headroom": ",.1f",
}
_MOST_CHARTS = 12  # each takes about 50 ms to draw


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """One row for each use of an activation, in the order in which they ran."""

    rows: list[dict[str, Any]]
    pictures: dict[str, Picture]

    @property
    def warnings(self) -> list[str]:
        """What is wrong, in plain words. Empty if nothing is."""
        return findings(self.rows)

    def to_frame(self) -> pd.DataFrame:
        """The rows, with shares as fractions."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def plot(self, names: str | Sequence[str] = "*") -> Figure:
        """Each input histogram over its curve, for the rows whose names fit the patterns."""
        patterns = [names] if isinstance(names, str) else names
        rows = [row for row in self.rows if any(fnmatchcase(row["name"], p) for p in patterns)]
        if not rows:
            raise InputError(f"No row is named {names!r}. Give a name from the table, or '*'.")
        from matplotlib import pyplot as plt

        figure = self._draw_rows(rows, plt.figure)
        if "inline" in plt.get_backend():  # a notebook would show it as open, and as the result
            plt.close(figure)
        return figure

    def _draw_rows(self, rows: list[dict[str, Any]], new_figure: Callable[..., Figure]) -> Figure:
        columns = min(len(rows), max(4, math.isqrt(len(rows))))
        lines = math.ceil(len(rows) / columns)
        figure = new_figure(figsize=(3.2 * columns + 0.4, 2.2 * lines + 0.4), layout="constrained")
        for index, row in enumerate(rows, 1):
            axes = figure.add_subplot(lines, columns, index)
            _draw(axes, self.pictures[row["name"]])
            axes.set_title(f"{row['name']}\n{row['kind']}", fontsize=9, parse_math=False)
        figure.supxlabel("input z (bars: its histogram; band: the strip)", fontsize=9)
        figure.supylabel("output g(z)", fontsize=9)
        return figure

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        columns = [_column(key, spec, self.rows) for key, spec in _PRINTED.items()]
        table = "\n".join("  ".join(cells) for cells in zip(*columns, strict=True))
        return "\n\n".join([table, *(textwrap.fill(note, 100) for note in self._notes)])

    def _repr_html_(self) -> str:
        """For a notebook: the table, the warnings and the chart."""
        from matplotlib.figure import Figure

        columns = [_column(key, spec, self.rows) for key, spec in _PRINTED.items()]
        head, *body = zip(*columns, strict=True)
        lines = [_tagged("th", head), *(_tagged("td", cells) for cells in body)]
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        shown = self.rows[:: math.ceil(len(self) / _MOST_CHARTS)]
        notes = self._notes
        if len(shown) < len(self):
            notes.append(
                f"The chart shows {len(shown)} of {len(self)} rows. plot() draws them all."
            )
        png = io.BytesIO()
        self._draw_rows(shown, Figure).savefig(png, format="png", dpi=80)
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        image = (
            f'<img src="{source}" alt="Input histograms over the curves" style="max-width:100%">'
        )
        return f"<div><table>{table}</table>{_tagged('p', notes)}{image}</div>"

    @property
    def _notes(self) -> list[str]:
        return self.warnings or ["Nothing looks wrong."]


def _tagged(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text.strip())}</{tag}>" for text in texts)


def _column(key: str, spec: str, rows: Sequence[dict[str, Any]]) -> list[str]:
    cells = [key, *(format(row[key], spec) for row in rows)]
    width = max(map(len, cells))
    return [cell.rjust(width) if spec else cell.ljust(width) for cell in cells]


def _draw(axes: Axes, picture: Picture) -> None:
    ends = picture.edges[0], picture.edges[-1]
    heights = 0.95 * picture.shares / (picture.shares.max() or 1)
    axes.axvspan(*picture.strip, color="C1", alpha=0.15, linewidth=0)
    axes.stairs(heights, picture.edges, fill=True, alpha=0.45, transform=axes.get_xaxis_transform())
    axes.ignore_existing_data_limits = True  # the curve alone sets the vertical scale
    axes.plot(np.linspace(*ends, len(picture.curve)), picture.curve, color="C3")
    axes.axhline(0, color="0.6", linewidth=0.5)
    axes.use_sticky_edges = False
    axes.set_xlim(*ends)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def diagnose(model: nn.Module, data: Any, *, batches: int | None = None) -> Diagnosis:
    """Run `model` on `data`, and report on each activation that runs, cone or not.

    The model runs in its present mode and is left as it was. The result prints as a table with
    warnings in plain words, and has `to_frame()` and `plot()`.

    Args:
        data: a batch (a tensor, a tuple of arguments or a dict of keyword arguments), or a loader.
            Labels that come with a batch are left out, and it is moved to the model's device.
        batches: stop after this many batches.
    """
    if batches is not None and not (isinstance(batches, int) and batches > 0):
        raise InputError(f"batches is {batches!r}. Give a positive whole number, or leave it out.")
    if isinstance(model, nn.Module) and not list(model.children()) and kind_of(model):
        model = nn.Sequential(model)
    tallies = _Tallies()
    tracer = Tracer(model, tallies.add)
    device = next((p.device for p in model.parameters()), None)
    if device == torch.device("meta"):
        raise InputError("The model is on the meta device, and has no values. Load its weights.")
    for arguments in itertools.islice(as_batches(model, data), batches):
        tracer.run(arguments, device=device)
    if not tallies.named:
        raise InputError(
            "No activation was seen to run. Pass at least one row of data, and a model that has "
            "activations and is not TorchScript."
        )
    rows = [{"name": n, "kind": t.call.kind, **t.row()} for n, t in tallies.named.items()]
    return Diagnosis(rows, {name: tally.picture() for name, tally in tallies.named.items()})


class _Tallies:
    """One tally for each use of an activation: a ResNet block applies its one ReLU twice."""

    def __init__(self) -> None:
        self.named: dict[str, Tally] = {}
        self._by_use: dict[Hashable, Tally] = {}
        self._uses: Counter[str] = Counter()

    def add(self, visit: Visit) -> None:
        z, name = visit.call.z, visit.names[0]
        if z is None or z.is_nested or not z.is_floating_point() or not z.numel():
            return
        use = (name, visit.place, visit.source, z.ndim, z.shape[visit.axis] if z.ndim else 1)
        if use not in self._by_use:
            self._uses[name] += 1
            label = name if self._uses[name] == 1 else f"{name} #{self._uses[name]}"
            self._by_use[use] = self.named[label] = Tally(visit.call, visit.axis)
        self._by_use[use].add(z)
