"""The verdict in plain sentences."""

from collections.abc import Iterable

import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.statistics import FEWEST_SEEDS
from hyperstrip.text import counted, listed

NO_WIDTH = 0
"""The width of scores that came without one."""


def at(widths: Iterable[int]) -> str:
    known = [width for width in dict.fromkeys(widths) if width != NO_WIDTH]
    return f" at width{'s' if len(known) > 1 else ''} {listed(known)}" if known else ""


def cells(table: pd.DataFrame) -> str:
    """Names a table's rows: "cone and tanh at widths 4 and 8; relu at width 4"."""
    places: dict[str, list[object]] = {}
    for name, widths in table.groupby("activation", sort=False)["width"]:
        places.setdefault(at(widths), []).append(name)
    return "; ".join(listed(names) + place for place, names in places.items())


def headline(evidence: Evidence) -> str:
    verdicts, baseline = evidence.verdicts, evidence.design.baseline
    if evidence.chosen["diverged"].all():
        return "No verdict: every trial diverged. Try lower learning rates."
    if _nothing_beats_a_constant(evidence):
        return "No verdict: no network beats a constant prediction."
    if verdicts.empty:
        return f"No verdict: there is nothing to compare with {baseline}."
    if (seeds := verdicts["seeds"].max()) < FEWEST_SEEDS:
        return f"No verdict from {counted(seeds, 'paired seed')}: it takes at least {FEWEST_SEEDS}."
    candidates = verdicts[~verdicts["activation"].isin(CONTROLS)]
    if candidates.empty:
        candidates = verdicts
    outcomes = set(candidates["verdict"])
    if "better" in outcomes:
        return _winners(candidates[candidates["verdict"] == "better"], evidence)
    if (verdicts["verdict"] == "better").any():
        winners = verdicts[verdicts["verdict"] == "better"]
        return f"Only a control is shown to beat {baseline}: {cells(winners)}."
    if "inconclusive" in outcomes:
        return f"No activation is shown to beat {baseline}."
    if _baseline_is_at_chance(evidence):
        return f"No verdict: {baseline} does about as well as a constant prediction, or worse."
    rest = listed([word for word in ("equivalent", "worse") if word in outcomes], "or")
    return f"Keep {baseline}: at every width tried, the others are {rest}."


def _nothing_beats_a_constant(evidence: Evidence) -> bool:
    design = evidence.design
    chance = 0.0 if design.chance is None and design.metric == "r2" else design.chance
    if chance is None or evidence.scores["mean"].isna().all():
        return False
    return (design.scale.sign * (evidence.scores["mean"] - chance)).max() <= 1e-6


def _baseline_is_at_chance(evidence: Evidence) -> bool:
    """Then a network that learned nothing would be equivalent to it too."""
    chance, sign = evidence.design.chance, evidence.design.scale.sign
    return chance is not None and sign * (evidence.target - chance) <= evidence.margin


def _winners(winners: pd.DataFrame, evidence: Evidence) -> str:
    names, verdicts = winners["activation"].unique(), evidence.verdicts
    alike = len(winners) == len(names) * winners["width"].nunique()
    place = at(winners["width"]) if alike else " at some widths"
    several = len(names) > 1
    text = f"{listed(names)} {'beat' if several else 'beats'} {evidence.design.baseline}{place}"
    if (winners["no_better_than"] != "").all():
        controls = listed(winners["no_better_than"].unique(), "or")
        text += f", but {'are' if several else 'is'} not shown to beat the {controls} control"
    losses = verdicts[(verdicts["verdict"] == "worse") & verdicts["activation"].isin(names)]
    return (
        f"{text}. Worse than {evidence.design.baseline}: {cells(losses)}."
        if len(losses)
        else f"{text}."
    )


def sentences(evidence: Evidence) -> list[str]:
    """One for each activation, except that those with the same lack of a finding share one."""
    verdicts = evidence.verdicts
    alike: dict[object, list[str]] = {}
    for name, rows in verdicts.groupby("activation", sort=False):
        pattern = tuple(zip(rows["width"], rows["verdict"], strict=True))
        stands_out = rows["verdict"].isin(["better", "worse"]).any()
        alike.setdefault(name if stands_out else pattern, []).append(str(name))
    return [_sentence(names, evidence) for names in alike.values()]


def _sentence(names: list[str], evidence: Evidence) -> str:
    rows = evidence.verdicts[evidence.verdicts["activation"].isin(names)]
    parts = [
        _outcome(str(verdict), alike, evidence)
        for verdict, alike in rows.groupby("verdict", sort=False)
    ]
    subject = listed(f"{name} (control)" if name in CONTROLS else name for name in names)
    return f"{subject} {'are' if len(names) > 1 else 'is'} {'; '.join(parts)}."


def _outcome(verdict: str, rows: pd.DataFrame, evidence: Evidence) -> str:
    scale, baseline, place = evidence.design.scale, evidence.design.baseline, at(rows["width"])
    if verdict == "equivalent":
        return f"equivalent to {baseline}{place} (within {scale.gap(evidence.margin)})"
    if verdict == "inconclusive":
        return f"inconclusive{place} ({_undecided(rows, evidence)})"
    gaps = rows.assign(gap=rows["difference"].abs())
    small = ", less than the margin" if (gaps["gap"] < evidence.margin).all() else ""
    return f"{verdict} than {baseline}{place} (by {_figures(gaps, 'gap', evidence)}{small})"


def _undecided(rows: pd.DataFrame, evidence: Evidence) -> str:
    if rows["difference"].isna().all():
        return "no paired scores"
    if (rows["seeds"] < FEWEST_SEEDS).any():
        return f"too few seeds to test a difference of {_figures(rows, 'difference', evidence)}"
    if not (rows["detectable"] > 0).any():
        return "too little variation to test"
    return f"smallest detectable difference {_figures(rows, 'detectable', evidence)}"


def _figures(rows: pd.DataFrame, column: str, evidence: Evidence) -> str:
    """One activation's figures in the order of its widths, or the range of several."""
    scale, signed, gaps = evidence.design.scale, column == "difference", rows[column]
    several = rows["activation"].nunique() > 1
    ends = {scale.number(gap): gap for gap in (gaps.min(), gaps.max())}  # one, if they read alike
    *most, last = ends.values() if several else gaps
    texts = [*(scale.number(gap, signed) for gap in most), scale.gap(last, signed)]
    return listed(texts, "to" if several else "and")


def answers(evidence: Evidence) -> list[str]:
    design = evidence.design
    if evidence.narrowest_width["width"].isna().all():
        return []
    goal = (
        f"to bring the mean within {design.scale.gap(evidence.margin)} of {design.baseline}'s best "
        f"({design.scale.score(evidence.target)}; not a significance test)"
    )
    lines = []
    if len(evidence.widths) > 1:
        lines.append(f"Narrowest width {goal}: {_each(evidence.narrowest_width, 'width')}.")
        goal = "to get there"
    if evidence.curves is not None:
        lines.append(f"Fewest epochs {goal}: {_each(evidence.fewest_epochs, 'epochs')}.")
    return lines


def _each(table: pd.DataFrame, column: str) -> str:
    parts = [f"{value} for {listed(names)}" for value, names in table.groupby(column)["activation"]]
    if len(missed := table.loc[table[column].isna(), "activation"]):
        parts.append(f"not reached by {listed(missed, 'or')}")
    return "; ".join(parts)
