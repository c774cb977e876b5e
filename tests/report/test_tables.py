import io

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from hyperstrip.analysis.design import SCALES
from hyperstrip.report import tabular, terminal


def test_scores_are_the_mean_and_spread_at_the_chosen_rate(study):
    own = study.findings.trials.query("activation == 'cone' and width == 8 and lr == 0.01")
    percent = 100 * own["test_accuracy"]
    cell = f"{percent.mean():.1f} ± {percent.std():.1f}"
    assert tabular.score_table(study.findings).set_index("activation").at["cone", "width 8"] == cell
    assert f"| {cell} |" in tabular.markdown(study.findings)
    assert f"& {cell} &".replace("±", r"$\pm$") in tabular.latex(study.findings)


@example("a|b *c* _d_ e_f <i>&amp; [x](y) `z` \\| ~~w~~")
@given(st.text("ab _*|\\`<>[]()&;!~#$\n"))
def test_a_name_stays_text_in_markdown(name):
    text = tabular.as_markdown(pd.DataFrame({"name": [name], "n": [1]}), "Caption")
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    *_, cell, number = (token.children for token in tokens if token.type == "inline")
    assert {part.type for part in cell} <= {"text"}
    assert "".join(part.content for part in cell) == " ".join(name.split())
    assert number[0].content == "1"


def test_a_name_stays_text_in_latex():
    text = tabular.as_latex(pd.DataFrame({"a_b": [r"[1] \bf{x} & 5% #$"]}), "~^")
    assert r"a\_b \\" in text
    assert r"{[}1{]} \textbackslash{}bf\{x\} \& 5\% \#\$ \\" in text
    assert r"\caption{\textasciitilde{}\textasciicircum{}}" in text


@pytest.mark.parametrize("metric", SCALES)
def test_latex_needs_no_unicode(make_study, metric):
    assert tabular.latex(make_study(metric=metric, epochs=1).findings).isascii()


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.1234, "+12.3"), (-0.01, "−1.0"), (0.0002, "+0.02"), (-1e-15, "+0.0"), (float("nan"), "–")],
)
def test_a_difference_is_never_rounded_to_nothing(value, text):
    assert SCALES["accuracy"].number(value, signed=True) == text


def test_the_terminal_gives_the_whole_verdict_and_reads_no_markup(make_study):
    study = make_study(names=("relu", "[/bold]:smile:"))
    console = Console(file=io.StringIO(), width=400)
    terminal.show(study.findings, console)
    printed = console.file.getvalue()
    assert "[/bold]:smile: beats relu" in printed
    assert all(line in printed for line in str(study.findings).splitlines())
    assert tabular.score_table(study.findings).iat[1, 1] in printed
