"""A study's tables as text cells, and those as Markdown and LaTeX."""

import re

import pandas as pd

from hyperstrip.analysis.findings import Findings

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
    number = findings.design.scale.number
    scores = findings.scores
    cells = [
        "diverged"
        if row.diverged and row.diverged >= row.seeds
        else number(row.mean) + (f" ± {number(row.std)}" if row.seeds > 1 else "")
        for row in scores.itertuples()
    ]
    return by_width(findings, scores.assign(cell=cells))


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
            row.verdict,
            number(row.difference, True),
            f"{number(row.low, True)} to {number(row.high, True)}" if row.seeds > 1 else "–",
            "< 0.001" if row.p_adjusted < 0.001 else f"{row.p_adjusted:.3f}",
            number(row.detectable) if row.verdict == "inconclusive" and row.detectable else "–",
        )
        for row in findings.verdicts.itertuples()
    ]
    columns = ["activation", "width", "verdict", "difference", "interval", "p (Holm)", "detectable"]
    return pd.DataFrame(rows, columns=columns)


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
    return f"Mean {findings.design.scale.heading} ± standard deviation over seeds"


def captioned(findings: Findings) -> dict[str, pd.DataFrame]:
    scale, baseline = findings.design.scale, findings.design.baseline
    margin = scale.gap(findings.margin)
    return {
        score_caption(findings): score_table(findings),
        f"Difference from {baseline} in {scale.gap_heading}, with a margin of {margin}": (
            verdict_table(findings)
        ),
        f"Coming within {margin} of {baseline}'s best mean score": reach_table(findings),
    }


def markdown(findings: Findings) -> str:
    tables = captioned(findings).items()
    return "\n".join(as_markdown(table, caption) for caption, table in tables)


def latex(findings: Findings) -> str:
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
        r"\centering",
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
