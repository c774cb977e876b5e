"""Findings as one HTML page that needs no network and no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jinja2
import pandas as pd

from hyperstrip.analysis.findings import Findings, SuiteFindings
from hyperstrip.analysis.selection import CELL, TRIAL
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


def render(
    findings: Findings | SuiteFindings, header: Header, sections: Sequence[Section] = ()
) -> str:
    """The page. `sections` follow the verdict."""
    return _TEMPLATES.get_template("page.html").render(
        **_content(findings, sections),
        header=header,
        exports={
            "Markdown": tabular.markdown(findings),
            "LaTeX (booktabs)": tabular.latex(findings),
        },
    )


def fragment(findings: Findings | SuiteFindings) -> str:
    """The verdict and its evidence as HTML to put inside another page, such as a notebook."""
    return _TEMPLATES.get_template("findings.html").render(**_content(findings, ()), header=None)


def learned_section(findings: Findings, learned: pd.DataFrame) -> Section:
    chosen = learned.merge(findings.chosen[TRIAL]).groupby([*CELL, "parameter"], sort=False)
    table = chosen[["mean", "lowest", "highest"]].mean().map("{:.3g}".format).reset_index()
    caption = "Each parameter's mean, lowest and highest value after training, averaged over seeds:"
    return Section("What your activations learned", [caption, table])


def _content(findings: Findings | SuiteFindings, sections: Sequence[Section]) -> dict[str, Any]:
    overall = findings
    if isinstance(overall, SuiteFindings):
        sections, overall = [*sections, *_each_set(overall)], overall.overall
    shown = [
        Section(section.title, blocks)
        for section in (*sections, *_evidence(overall))
        if (blocks := [block for block in section.blocks if not _is_blank(block)])
    ]
    return {
        "findings": overall,
        "advice": overall.recommendation.replace(overall.headline, "").strip(),
        "differences": plots.differences(overall),
        "comparisons": tabular.verdict_table(overall),
        "sections": shown,
    }


def _each_set(suite: SuiteFindings) -> list[Section]:
    caption, table = tabular.suite_table(suite)
    rows = [
        (name, " ".join([found.recommendation, *found.context, *found.caveats]))
        for name, found in suite.by_dataset.items()
    ]
    words = pd.DataFrame(rows, columns=["data set", "verdict"])
    return [Section("Every data set", [f"{caption}:", table]), Section("Set by set", [words])]


def _evidence(findings: Findings) -> list[Section]:
    makers = plots.named(findings)

    def charts(*names: str) -> list[Block]:
        return [makers[name]() for name in names if name in makers]

    scores: list[Block] = [
        *charts("widths"),
        f"{tabular.score_caption(findings)}:",
        tabular.score_table(findings),
    ]
    if findings.trials["lr"].nunique() > 1:
        scores += [_rates_note(findings), tabular.rate_table(findings)]
    return [
        Section("Score against width", scores),
        Section("Fewer neurons? Fewer epochs?", _reach(findings)),
        Section("Training curves", charts("curves", "loss")),
        Section("Every seed", [] if findings.design.across_sets else charts("seeds")),
        Section("Inside the layer", charts("dead", "past_apex")),
        Section("Learned α, β and γ", charts("shape")),
    ]


def _rates_note(findings: Findings) -> str:
    text = "The best learning rate on validation data, pooled over seeds"
    by_seed = findings.design.picks_rate_by_seed
    return f"{text} (each seed's score is at its own best):" if by_seed else f"{text}:"


def _reach(findings: Findings) -> list[Block]:
    if findings.curves is None or not findings.answers:
        return []
    scale = findings.design.scale
    return [
        f"The best mean {scale.label} of {findings.baseline} is "
        f"{scale.score(findings.target)}. This is where each activation's mean first comes within "
        f"{scale.gap(findings.margin)} of it. These figures describe the test curves; unlike the "
        "verdict, they carry no test of significance.",
        tabular.reach_table(findings),
    ]


def _is_blank(block: Block) -> bool:
    if isinstance(block, LineChart):
        return not block.legend
    return isinstance(block, RowChart) and not any(block.panels.values())
