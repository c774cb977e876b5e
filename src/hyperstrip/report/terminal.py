"""The verdict in a few lines. Everything is printed as `Text`, so names are never markup."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hyperstrip.analysis.findings import Findings, SuiteFindings
from hyperstrip.report.tabular import captioned

STYLES = {" beats ": "bold blue", " worse ": "bold dark_orange", " does not help ": "bold"}


def show(findings: Findings | SuiteFindings, console: Console) -> None:
    """The answer first, then what it rests on."""
    console.print(Text(findings.recommendation, "bold"))
    lines = Table.grid(padding=(0, 1))
    lines.add_column()
    lines.add_column(overflow="fold")
    for line in findings.context:
        console.print(Text(line))
    for sentence in findings.sentences:
        text = Text(sentence)
        for words, style in STYLES.items():
            text.highlight_words([words], style)
        lines.add_row("-", text)
    for caveat in findings.caveats:
        lines.add_row("!", Text(caveat))
    console.print(lines)
    caption, table = next(iter(captioned(findings).items()))
    console.print(Text(f"\n{caption}"))
    console.print(as_rich(table))


def as_rich(frame: pd.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(frame):
        table.add_column(Text(str(name)), justify="right" if place else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(str(cell)) for cell in row))
    return table
