"""The verdict in plain sentences."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.data.wording import counted
from hyperstrip.study.statistics import FEWEST_SEEDS

if TYPE_CHECKING:
    from hyperstrip.study.findings import Findings

NO_WIDTH = 0
"""The width of scores that came without one."""


def listed(items: Iterable[object], last: str = "and") -> str:
    *most, final = map(str, items)
    return f"{', '.join(most)} {last} {final}" if most else final


def at(widths: Iterable[int]) -> str:
    known = [width for width in dict.fromkeys(widths) if width != NO_WIDTH]
    return f" at width{'s' * (len(known) > 1)} {listed(known)}" if known else ""


def cells(table: pd.DataFrame) -> str:
    """Names a table's rows: "cone and tanh at widths 4 and 8; relu at width 4"."""
    places: dict[str, list[object]] = {}
    for name, widths in table.groupby("activation", sort=False)["width"]:
        places.setdefault(at(widths), []).append(name)
    return "; ".join(listed(names) + place for place, names in places.items())


def headline(findings: Findings) -> str:
    verdicts, baseline = findings.verdicts, findings.design.baseline
    if findings.chosen["diverged"].all():
        return "No verdict: every trial diverged. Try lower learning rates."
    if verdicts.empty:
        return f"No verdict: there is nothing to compare with {baseline}."
    if (seeds := verdicts["seeds"].max()) < FEWEST_SEEDS:
        return f"No verdict from {counted(seeds, 'paired seed')}: it takes at least {FEWEST_SEEDS}."
    candidates = verdicts[~verdicts["activation"].isin(CONTROLS)]
    if candidates.empty:
        candidates = verdicts
    outcomes = set(candidates["verdict"])
    if "better" in outcomes:
        return _winners(candidates[candidates["verdict"] == "better"], findings)
    if (verdicts["verdict"] == "better").any():
        winners = verdicts[verdicts["verdict"] == "better"]
        return f"Only a control is shown to beat {baseline}: {cells(winners)}."
    if "inconclusive" in outcomes:
        return f"No activation is shown to beat {baseline}."
    if _baseline_is_at_chance(findings):
        return f"No verdict: {baseline} does about as well as a constant prediction, or worse."
    rest = listed([word for word in ("equivalent", "worse") if word in outcomes], "or")
    return f"Keep {baseline}: at every width tried, the others are {rest}."


def _baseline_is_at_chance(findings: Findings) -> bool:
    """Then a network that learned nothing would be equivalent to it too."""
    chance, sign = findings.design.chance, findings.design.scale.sign
    return chance is not None and sign * (findings.target - chance) <= findings.margin


def _winners(winners: pd.DataFrame, findings: Findings) -> str:
    names, verdicts = winners["activation"].unique(), findings.verdicts
    alike = len(winners) == len(names) * winners["width"].nunique()
    place = at(winners["width"]) if alike else " at some widths"
    several = len(names) > 1
    text = f"{listed(names)} {'beat' if several else 'beats'} {findings.design.baseline}{place}"
    if (winners["no_better_than"] != "").all():
        controls = listed(winners["no_better_than"].unique(), "or")
        text += f", but {'are' if several else 'is'} not shown to beat the {controls} control"
    losses = verdicts[(verdicts["verdict"] == "worse") & verdicts["activation"].isin(names)]
    return (
        f"{text}. Worse than {findings.design.baseline}: {cells(losses)}."
        if len(losses)
        else f"{text}."
    )


def sentences(findings: Findings) -> list[str]:
    """One for each activation, except that those with the same lack of a finding share one."""
    verdicts = findings.verdicts
    alike: dict[object, list[str]] = {}
    for name, rows in verdicts.groupby("activation", sort=False):
        pattern = tuple(zip(rows["width"], rows["verdict"], strict=True))
        stands_out = rows["verdict"].isin(["better", "worse"]).any()
        alike.setdefault(name if stands_out else pattern, []).append(str(name))
    return [_sentence(names, findings) for names in alike.values()]


def _sentence(names: list[str], findings: Findings) -> str:
    rows = findings.verdicts[findings.verdicts["activation"].isin(names)]
    parts = [
        _outcome(str(verdict), alike, findings)
        for verdict, alike in rows.groupby("verdict", sort=False)
    ]
    subject = listed(name + " (control)" * (name in CONTROLS) for name in names)
    return f"{subject} {'are' if len(names) > 1 else 'is'} {'; '.join(parts)}."


def _outcome(verdict: str, rows: pd.DataFrame, findings: Findings) -> str:
    scale, baseline, place = findings.design.scale, findings.design.baseline, at(rows["width"])
    if verdict == "equivalent":
        return f"equivalent to {baseline}{place} (within {scale.gap(findings.margin)})"
    if verdict == "inconclusive":
        return f"inconclusive{place} ({_undecided(rows, findings)})"
    gaps = rows.assign(gap=rows["difference"].abs())
    small = ", less than the margin" * bool((gaps["gap"] < findings.margin).all())
    return f"{verdict} than {baseline}{place} (by {_figures(gaps, 'gap', findings)}{small})"


def _undecided(rows: pd.DataFrame, findings: Findings) -> str:
    if rows["difference"].isna().all():
        return "no paired scores"
    if (rows["seeds"] < FEWEST_SEEDS).any():
        return f"too few seeds to test a difference of {_figures(rows, 'difference', findings)}"
    if not (rows["detectable"] > 0).any():
        return "too little variation to test"
    return f"smallest detectable difference {_figures(rows, 'detectable', findings)}"


def _figures(rows: pd.DataFrame, column: str, findings: Findings) -> str:
    """One activation's figures in the order of its widths, or the range of several."""
    scale, signed, gaps = findings.design.scale, column == "difference", rows[column]
    several = rows["activation"].nunique() > 1
    ends = {scale.number(gap): gap for gap in (gaps.min(), gaps.max())}  # one, if they read alike
    *most, last = ends.values() if several else gaps
    texts = [*(scale.number(gap, signed) for gap in most), scale.gap(last, signed)]
    return listed(texts, "to" if several else "and")


def answers(findings: Findings) -> list[str]:
    design = findings.design
    if findings.narrowest_width["width"].isna().all():
        return []
    goal = (
        f"to bring the mean within {design.scale.gap(findings.margin)} of {design.baseline}'s best "
        f"({design.scale.score(findings.target)}; not a significance test)"
    )
    lines = []
    if len(findings.widths) > 1:
        lines.append(f"Narrowest width {goal}: {_each(findings.narrowest_width, 'width')}.")
        goal = "to get there"
    if findings.curves is not None:
        lines.append(f"Fewest epochs {goal}: {_each(findings.fewest_epochs, 'epochs')}.")
    return lines


def _each(table: pd.DataFrame, column: str) -> str:
    parts = [f"{value} for {listed(names)}" for value, names in table.groupby(column)["activation"]]
    if len(missed := table.loc[table[column].isna(), "activation"]):
        parts.append(f"not reached by {listed(missed, 'or')}")
    return "; ".join(parts)
