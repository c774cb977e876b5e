"""A study's tables as text cells, and those as Markdown and LaTeX."""

import re
from typing import Any

import pandas as pd

from hyperstrip.analysis.findings import ALL, Findings, SuiteFindings
from hyperstrip.analysis.wording import at
from hyperstrip.text import listed

_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        **{mark: "{" + mark + "}" for mark in "[]*"},  # after \\, these would be its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "²": "$^2$",
        "α": r"$\alpha$",
        "β": r"$\beta$",
        "γ": r"$\gamma$",
    }
)
# An underscore between letters is plain text already, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def score_table(findings: Findings) -> pd.DataFrame:
    """Mean ± standard deviation, with a row for each activation and a column for each width."""
    return by_width(findings, written_scores(findings))


def written_scores(findings: Findings) -> pd.DataFrame:
    """`findings.scores`, with each mean ± standard deviation as text in the column `cell`."""
    number = findings.design.scale.number
    cells = [
        "diverged"
        if row.diverged and row.diverged >= row.seeds
        else number(row.mean) + (f" ± {number(row.std)}" if row.seeds > 1 else "")
        for row in findings.scores.itertuples()
    ]
    return findings.scores.assign(cell=cells)


def rate_table(findings: Findings) -> pd.DataFrame:
    scores = findings.scores
    cells = [f"{row.lr:g} (edge)" if row.edge else f"{row.lr:g}" for row in scores.itertuples()]
    return by_width(findings, scores.assign(cell=cells))


def by_width(findings: Findings, table: pd.DataFrame) -> pd.DataFrame:
    """Spreads a table's `cell` column over a column for each width."""
    wide = table.pivot(index="activation", columns="width", values="cell")
    wide = wide.reindex(findings.activations).fillna("–").rename(columns="width {}".format)
    return wide.rename_axis(columns=None).reset_index()


def verdict_table(findings: Findings) -> pd.DataFrame:
    number = findings.design.scale.number
    rows = [
        (
            row.activation,
            row.width,
            row.baseline,
            label(row),
            number(row.difference, True),
            f"{number(row.low, True)} to {number(row.high, True)}" if row.seeds > 1 else "–",
            _p_value(row.p_adjusted),
            number(row.detectable) if row.verdict == "inconclusive" and row.detectable else "–",
        )
        for row in findings.verdicts.itertuples()
    ]
    columns = ["activation", "width", "against", "verdict", "difference", "interval", "p (Holm)"]
    table = pd.DataFrame(rows, columns=[*columns, "detectable"])
    return table if len(findings.design.baselines) > 1 else table.drop(columns="against")


def label(row: Any) -> str:
    """A row of `verdicts` in a word or two."""
    return "no gain" if row.verdict == "inconclusive" and row.no_gain else row.verdict


def suite_table(suite: SuiteFindings) -> tuple[str, pd.DataFrame]:
    """A caption, and each set's mean scores at the recommended width above the verdict on all."""
    overall = suite.overall
    width = min(overall.compared_widths, key=lambda width: abs(width - overall.choice[1]))
    scale, names = overall.design.scale, overall.activations
    scores = overall.chosen[overall.chosen["width"] == width]
    means = scores.pivot(index="seed", columns="activation", values="score")
    means = means.reindex(index=list(suite.by_dataset), columns=names)
    verdicts = suite.verdicts[suite.verdicts["width"] == width].set_index("activation")
    marks = verdicts.assign(mark=verdicts["verdict"].map({"better": "↑", "worse": "↓"}).fillna(""))

    def marks_of(dataset: str, baseline: str) -> pd.Series:
        rows = marks[(marks["dataset"] == dataset) & (marks["baseline"] == baseline)]
        return rows["mark"].reindex(names).fillna("")

    cells = {
        name: row.map(scale.number) + marks_of(name, overall.baseline)
        for name, row in means.iterrows()
    }
    rows = list(cells.items())
    rows.append(("mean", means.mean().map(scale.number)))
    rows.append(("mean rank", (-scale.sign * means).rank(axis=1).mean().map("{:.1f}".format)))
    for baseline in overall.design.baselines:
        own = verdicts[(verdicts["dataset"] == ALL) & (verdicts["baseline"] == baseline)]
        gaps = own["difference"].map(lambda gap: scale.number(gap, True)).reindex(names).fillna("–")
        rows.append((f"against {baseline}", gaps + marks_of(ALL, baseline)))
        rows.append(("p (Holm)", own["p_adjusted"].map(_p_value).reindex(names).fillna("–")))
    caption = (
        f"Mean {scale.heading}{at([width])}. Arrows mark what is better (↑) or worse (↓) than "
        f"{overall.baseline} on that set and, in the last rows, with the sets as units"
    )
    return caption, pd.DataFrame([(name, *row) for name, row in rows], columns=["data set", *names])


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def reach_table(findings: Findings) -> pd.DataFrame:
    """The narrowest width and the fewest epochs that come within the margin of the target."""
    rows = [
        (
            narrow.activation,
            "not reached" if pd.isna(narrow.width) else narrow.width,
            "–" if pd.isna(narrow.parameters) else f"{narrow.parameters:,}",
            "not reached" if pd.isna(quick.epochs) else quick.epochs,
            "–" if pd.isna(quick.width) else quick.width,
        )
        for narrow, quick in zip(
            findings.narrowest_width.itertuples(), findings.fewest_epochs.itertuples(), strict=True
        )
    ]
    columns = ["activation", "narrowest width", "parameters", "fewest epochs", "at width"]
    return pd.DataFrame(rows, columns=columns)


def score_caption(findings: Findings) -> str:
    return f"Mean {findings.design.scale.heading} ± standard deviation over {findings.design.unit}s"


def captioned(findings: Findings | SuiteFindings) -> dict[str, pd.DataFrame]:
    if isinstance(findings, SuiteFindings):
        return dict([suite_table(findings)])
    scale, baseline = findings.design.scale, findings.baseline
    margin, rivals = scale.gap(findings.margin), listed(findings.design.baselines, "or")
    return {
        score_caption(findings): score_table(findings),
        f"Difference from {rivals} in {scale.gap_heading}, with a margin of {margin}": (
            verdict_table(findings)
        ),
        f"Coming within {margin} of {baseline}'s best mean score": reach_table(findings),
    }


def markdown(findings: Findings | SuiteFindings) -> str:
    tables = captioned(findings).items()
    return "\n".join(as_markdown(table, caption) for caption, table in tables)


def latex(findings: Findings | SuiteFindings) -> str:
    """The tables for a document that loads booktabs."""
    tables = captioned(findings).items()
    return "\n".join(as_latex(table, caption) for caption, table in tables)


def as_markdown(table: pd.DataFrame, caption: str) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text)

    head, *body = (" | ".join(map(escape, row)) for row in _rows(table))
    rule = " | ".join([":--", *["--:"] * (table.shape[1] - 1)])
    lines = "".join(f"| {line} |\n" for line in (head, rule, *body))
    return f"{escape(_one_line(caption))}\n\n{lines}"


def as_latex(table: pd.DataFrame, caption: str) -> str:
    head, *body = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in _rows(table)
    )
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_one_line(caption).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _rows(table: pd.DataFrame) -> list[list[str]]:
    rows = (table.columns, *table.itertuples(index=False))
    return [[_one_line(cell) for cell in row] for row in rows]


def _one_line(cell: object) -> str:
    return " ".join(str(cell).split())
