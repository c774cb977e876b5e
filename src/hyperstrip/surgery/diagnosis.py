"""What `diagnose` returns: a table, warnings and plots."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperstrip.errors import InputError
from hyperstrip.surgery.findings import findings
from hyperstrip.surgery.tally import Picture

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
        from matplotlib import pyplot as plt

        patterns = [names] if isinstance(names, str) else names
        rows = [row for row in self.rows if any(fnmatchcase(row["name"], p) for p in patterns)]
        if not rows:
            raise InputError(f"No row is named {names!r}. Give a name from the table, or '*'.")
        columns = min(len(rows), max(4, math.isqrt(len(rows))))
        lines = math.ceil(len(rows) / columns)
        figure = plt.figure(figsize=(3.2 * columns + 0.4, 2.2 * lines + 0.4), layout="constrained")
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
        notes = self.warnings or ["Nothing looks wrong."]
        return "\n\n".join([table, *(textwrap.fill(note, 100) for note in notes)])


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
