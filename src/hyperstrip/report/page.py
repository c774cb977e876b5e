"""Findings as one HTML page that needs no network and no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jinja2
import pandas as pd

from hyperstrip.analysis.findings import Findings
from hyperstrip.report import plots, tabular
from hyperstrip.report.charts import LineChart, RowChart

Block: TypeAlias = str | pd.DataFrame | LineChart | RowChart
"""A paragraph, a table of cells that are ready to print, or a chart."""


@dataclass(frozen=True)
class Header:
    """What the page says of where its findings came from."""

    name: str
    description: Sequence[str]
    settings: Mapping[str, Any]
    command: str


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    blocks: Sequence[Block]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hyperstrip.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["finite"] = lambda value: abs(value) < float("inf")


def render(findings: Findings, header: Header, sections: Sequence[Section] = ()) -> str:
    """The page. `sections` follow the verdict."""
    shown = [
        Section(section.title, blocks)
        for section in (*sections, *_evidence(findings))
        if (blocks := [block for block in section.blocks if not _is_blank(block)])
    ]
    return _TEMPLATES.get_template("page.html").render(
        header=header,
        findings=findings,
        differences=plots.differences(findings),
        comparisons=tabular.verdict_table(findings),
        sections=shown,
        exports={
            "Markdown": tabular.markdown(findings),
            "LaTeX (booktabs)": tabular.latex(findings),
        },
    )


def _evidence(findings: Findings) -> list[Section]:
    scores: list[Block] = [
        plots.by_width(findings),
        f"{tabular.score_caption(findings)}, after the last epoch:",
        tabular.score_table(findings),
    ]
    if findings.trials["lr"].nunique() > 1:
        scores += [_rates_note(findings), tabular.rate_table(findings)]
    training = [
        plots.score_curves(findings),
        plots.curves(findings, "train_loss", "Training loss", note=""),
    ]
    return [
        Section("Score against width", scores),
        Section("Fewer neurons? Fewer epochs?", _reach(findings)),
        Section("Training curves", training),
        Section("Every seed", [plots.seeds(findings)]),
        Section("Inside the layer", _units(findings)),
        Section("Learned α, β and γ", [plots.learned_shape(findings)]),
    ]


def _rates_note(findings: Findings) -> str:
    text = "The best learning rate on validation data, pooled over seeds"
    return text + (" (each seed's score is at its own best):" if findings.design.resplit else ":")


def _reach(findings: Findings) -> list[Block]:
    if not findings.answers:
        return []
    scale = findings.design.scale
    return [
        f"The best mean {scale.label} of {findings.design.baseline} is "
        f"{scale.score(findings.target)}. This is where each activation's mean first comes within "
        f"{scale.gap(findings.margin)} of it. These figures describe the test curves; unlike the "
        "verdict, they carry no test of significance.",
        tabular.reach_table(findings),
    ]


def _units(findings: Findings) -> list[Block]:
    dead = "A dead unit has a small slope on every row checked, so it hardly learns."
    apex = "Past its apex a cone falls again. Where no input gets there, it is just a rising curve."
    return [
        plots.curves(findings, "dead", "Dead units (%)", 100, note=dead),
        plots.curves(findings, "past_apex", "Inputs past the apex (%)", 100, note=apex),
    ]


def _is_blank(block: Block) -> bool:
    if isinstance(block, LineChart):
        return not block.legend
    return isinstance(block, RowChart) and not any(block.panels.values())
