"""The charts of a study."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hyperstrip.analysis.findings import Findings
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import ALPHA
from hyperstrip.report import axis
from hyperstrip.report.charts import LineChart, Row, RowChart, styles
from hyperstrip.report.tabular import label
from hyperstrip.text import listed

MOST_EPOCHS_DRAWN = 80
BANDS = "Lines are means over seeds, and bands reach one standard deviation."
SHAPE_NAMES = {"alpha": "α (exponent)", "beta": "β (height)", "gamma": "γ (apex)"}


def differences(findings: Findings) -> RowChart:
    scale, style = findings.design.scale, styles(findings.activations)
    factor = scale.to_percent or 1
    baselines, panels = findings.design.baselines, defaultdict(list)
    for row in findings.verdicts.sort_values("width", kind="stable").itertuples():
        interval, text = (factor * row.low, factor * row.high), scale.number(row.difference, True)
        against = f", against {row.baseline}" if len(baselines) > 1 else ""
        panels[f"width {row.width}{against}"].append(
            Row(style[row.activation], factor * row.difference, text, interval, verdict=label(row))
        )
    spans = findings.verdicts[["difference", "low", "high"]].to_numpy(float).ravel()
    return RowChart(
        f"Difference from {listed(baselines, 'or')} in {scale.gap_heading}",
        f"{'Right' if scale.sign > 0 else 'Left'} is better. The shaded strip is the margin, "
        f"±{scale.gap(findings.margin)}. Intervals are 95%, widened for the number of comparisons.",
        panels,
        axis.fit(
            factor * np.r_[spans, -findings.margin, findings.margin], within=(-factor, factor)
        ),
        factor * findings.margin,
    )


def by_width(findings: Findings) -> LineChart:
    scale, widths = findings.design.scale, findings.widths
    rows = []
    for name, width in findings.scores[CELL].to_numpy():
        test = findings.comparer.test((name, width))
        figures = (scale.to_percent or 1) * np.array([test.mean, *test.interval(ALPHA)])
        rows.append(("", name, widths.index(width), *figures))
    points = pd.DataFrame(rows, columns=["panel", "series", "x", "y", "low", "high"])
    if scale.to_percent:
        points[["low", "high"]] = points[["low", "high"]].clip(0, 100)
    return LineChart(
        f"Mean {scale.heading}",
        "Bars are 95% intervals of each mean alone. The verdict is paired, so it can tell "
        "apart two activations whose bars overlap.",
        points,
        axis.Axis(-0.5, len(widths) - 0.5, tuple(range(len(widths)))),
        axis.fit(points[["y", "low", "high"]], within=_plausible(findings)),
        "width",
        findings.activations,
        bars=True,
        tick_names=list(map(str, widths)),
    )


def seeds(findings: Findings) -> RowChart:
    scale, style = findings.design.scale, styles(findings.activations)
    factor = scale.to_percent or 1
    cells = dict(list(findings.chosen.dropna(subset="score").groupby(CELL)))
    panels: dict[str, list[Row]] = {f"width {width}": [] for width in findings.widths}
    for row in findings.scores.dropna(subset="mean").itertuples():
        own = cells[row.activation, row.width]
        dots = list(zip(factor * own["score"], own["diverged"], strict=True))
        panels[f"width {row.width}"].append(
            Row(style[row.activation], factor * row.mean, scale.number(row.mean), dots=dots)
        )
    note = f"A dot is a {findings.design.unit}, and the upright line is the mean."
    if findings.chosen["diverged"].any():
        note += " A cross is a diverged trial, at the score that it counts as."
    x = axis.fit(factor * findings.chosen["score"], within=_plausible(findings))
    return RowChart(f"Each {findings.design.unit}'s {scale.heading}", note, panels, x)


def score_curves(findings: Findings, widths: Sequence[int] = ()) -> LineChart:
    scale = findings.design.scale
    return curves(findings, "score", f"Mean {scale.heading}", scale.to_percent or 1, widths)


def curves(
    findings: Findings,
    measure: str,
    title: str,
    factor: float = 1,
    widths: Sequence[int] = (),
    note: str = BANDS,
) -> LineChart:
    """One column of the curves against the epoch, with a panel for each width."""
    points = _bands(findings, measure, factor, widths)
    log = measure.endswith(("_loss", "_norm"))
    within = _plausible(findings) if measure == "score" else axis.EVERYTHING
    return _by_epoch(title, note, points, findings.activations, log, within)


def learned_shape(findings: Findings) -> LineChart:
    parts = {name: _bands(findings, measure) for measure, name in SHAPE_NAMES.items()}
    points = pd.concat(
        part.assign(panel=part["series"] + ", " + part["panel"], series=name)
        for name, part in parts.items()
    )
    note = f"β − |z − γ|^α is Cone where all three are 1, and Parabolic-Cone where α is 2. {BANDS}"
    return _by_epoch("Mean over the layer", note, points, ["", *parts])


def named(findings: Findings) -> dict[str, Callable[[], LineChart | RowChart]]:
    """What makes each of these findings' charts."""
    charts: dict[str, Any] = {"differences": differences, "widths": by_width, "seeds": seeds}
    if findings.curves is not None:
        dead = "A dead unit has a small slope on every row checked, so it hardly learns."
        apex = "Past its apex a cone falls again. Where no input gets there, it just rises."
        charts |= {
            "curves": score_curves,
            "loss": partial(curves, measure="train_loss", title="Training loss", note=""),
            "dead": partial(curves, measure="dead", title="Dead units (%)", factor=100, note=dead),
            "past_apex": partial(
                curves, measure="past_apex", title="Inputs past the apex (%)", factor=100, note=apex
            ),
            "shape": learned_shape,
        }
    return {name: partial(chart, findings) for name, chart in charts.items()}


def _plausible(findings: Findings) -> tuple[float, float]:
    """R² and log loss are unbounded, and nothing is learned from how far they blow up."""
    scale, chance = findings.design.scale, findings.design.chance
    if chance is None or scale.to_percent:
        return axis.EVERYTHING
    return (chance - 1, 1.1) if scale.sign > 0 else (-0.1, chance + 1)


def _bands(
    findings: Findings, measure: str, factor: float = 1, widths: Sequence[int] = ()
) -> pd.DataFrame:
    assert findings.curves is not None
    table, last = findings.curves, findings.curves["epoch"].max()
    # Denser early on, where curves bend.
    drawn = np.geomspace(1 + last / 10, 1.1 * last, MOST_EPOCHS_DRAWN) - last / 10
    keep = table["epoch"].isin(drawn.round()) | (last <= MOST_EPOCHS_DRAWN)
    keep &= table["width"].isin(widths or findings.widths) & np.isfinite(table[measure])
    table = table.loc[keep, [*CELL, "epoch", measure]].astype({measure: float})
    groups = table.groupby(["width", "activation", "epoch"], observed=True)[measure]
    over = (factor * groups.agg(["mean", "std", "min", "max"])).reset_index()
    return pd.DataFrame(
        {
            "panel": "width " + over["width"].astype(str),
            "series": over["activation"].astype(str),
            "x": over["epoch"],
            "y": over["mean"],
            "low": np.fmax(over["mean"] - over["std"], over["min"]),
            "high": np.fmin(over["mean"] + over["std"], over["max"]),
        }
    )


def _by_epoch(
    title: str,
    note: str,
    points: pd.DataFrame,
    order: Sequence[str],
    log: bool = False,
    within: tuple[float, float] = axis.EVERYTHING,
) -> LineChart:
    last = int(max(points["x"], default=1))
    # The first moments of a long run would squeeze the rest of it into a sliver.
    lines, bands = (points[points["x"] > last // part] for part in (40, 10))
    y = axis.fit(np.r_[lines["y"], bands["low"], bands["high"]], log, within)
    if y.log:
        title += " (log scale)"
    return LineChart(title, note, points, axis.counting(last), y, "epoch", order)
