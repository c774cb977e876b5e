"""The verdict in plain sentences."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import FEWEST_SEEDS
from hyperstrip.text import counted, listed

NO_WIDTH = 0
"""The width of scores that came without one."""
_NO_HELP = "does not help here: it gains at most "


def at(widths: Iterable[int]) -> str:
    known = [width for width in dict.fromkeys(widths) if width != NO_WIDTH]
    return f" at width{'s' if len(known) > 1 else ''} {listed(known)}" if known else ""


def cells(table: pd.DataFrame) -> str:
    """Names a table's rows: "cone and tanh at widths 4 and 8; relu at width 4"."""
    places: dict[str, list[object]] = {}
    for name, widths in table.groupby("activation", sort=False)["width"]:
        places.setdefault(at(widths), []).append(name)
    return "; ".join(listed(names) + place for place, names in places.items())


def recommendation(evidence: Evidence) -> str:
    design, (name, width) = evidence.design, evidence.choice
    means, scale = evidence.scores.set_index(CELL)["mean"], design.scale
    if evidence.chosen["diverged"].all() or pd.isna(means[name, width]):
        return headline(evidence)
    rivals = (
        [] if design.chance is None else [f"{scale.score(design.chance)} for a constant prediction"]
    )
    for other, words in (
        (evidence.baseline, f"for {evidence.baseline} at its best"),
        ("identity", "with no activation"),
    ):
        if other != name and other in means and means[other].notna().any():
            rivals.append(f"{scale.score(scale.sign * (scale.sign * means[other]).max())} {words}")
    against = f", against {listed(reversed(rivals))}" if rivals else ""
    score = f"test {scale.label} {scale.score(means[name, width])}{against}"
    if design.across_sets:
        score = f"over {counted(evidence.chosen['seed'].nunique(), 'data set')}, mean {score}"
    network = f"{'no activation' if name == 'identity' else name}{at([width])}"
    if _nothing_beats_a_constant(evidence):
        return f"{headline(evidence)} The best, {network}, has {score}."
    return f"Use {network}: {score}. {headline(evidence)}"


def headline(evidence: Evidence) -> str:
    design, baseline = evidence.design, evidence.baseline
    verdicts = evidence.verdicts[evidence.verdicts["baseline"] == baseline]
    if evidence.chosen["diverged"].all():
        return "No verdict: every trial diverged. Try lower learning rates."
    if _nothing_beats_a_constant(evidence):
        return "No verdict: no network beats a constant prediction."
    if verdicts.empty:
        return f"No verdict: there is nothing to compare with {baseline}."
    if (pairs := verdicts["seeds"].max()) < FEWEST_SEEDS:
        found = counted(pairs, design.unit if design.across_sets else "paired seed")
        return f"No verdict from {found}: it takes at least {FEWEST_SEEDS}."
    candidates = verdicts[~verdicts["activation"].isin(CONTROLS)]
    if candidates.empty:
        candidates = verdicts
    if len(winners := candidates[candidates["verdict"] == "better"]):
        return _winners(winners, verdicts, evidence)
    if len(winners := verdicts[verdicts["verdict"] == "better"]):
        return f"Only a control is shown to beat {baseline}: {cells(winners)}."
    if not candidates["no_gain"].all():
        return f"Nothing is shown to beat {baseline}."
    if _baseline_is_at_chance(evidence):
        return f"No verdict: {baseline} does about as well as a constant prediction, or worse."
    return f"No other activation gains {design.scale.gap(evidence.margin)} on {baseline}."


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


def _winners(winners: pd.DataFrame, verdicts: pd.DataFrame, evidence: Evidence) -> str:
    names, baseline = winners["activation"].unique(), evidence.baseline
    alike = len(winners) == len(names) * winners["width"].nunique()
    place = at(winners["width"]) if alike else " at some widths"
    several = len(names) > 1
    text = f"{listed(names)} {'beat' if several else 'beats'} {baseline}{place}"
    if winners["no_gain"].all():
        text += f", by less than the margin of {evidence.design.scale.gap(evidence.margin)}"
    if (winners["no_better_than"] != "").all():
        controls = listed(winners["no_better_than"].unique(), "or")
        text += f", but {'are' if several else 'is'} not shown to beat the {controls} control"
    losses = verdicts[(verdicts["verdict"] == "worse") & verdicts["activation"].isin(names)]
    return f"{text}. Worse than {baseline}: {cells(losses)}." if len(losses) else f"{text}."


def sentences(evidence: Evidence) -> list[str]:
    """One for each activation, with a clause for each baseline."""
    lines = []
    for name, rows in evidence.verdicts.groupby("activation", sort=False):
        clauses = [_outcome(own, evidence) for _, own in rows.groupby("baseline", sort=False)]
        if all(clause.startswith(_NO_HELP) for clause in clauses):
            clauses = [_NO_HELP + listed(clause.removeprefix(_NO_HELP) for clause in clauses)]
        subject = f"{name} (control)" if name in CONTROLS else name
        lines.append(f"{subject} {'; it '.join(clauses)}.")
    return lines


def _outcome(rows: pd.DataFrame, evidence: Evidence) -> str:
    """What one activation does against one baseline, over all widths."""
    scale, baseline = evidence.design.scale, rows["baseline"].iloc[0]
    ends = scale.sign * rows[["low", "high"]]
    rows = rows.assign(
        gain=scale.sign * rows["difference"], least=ends.min(axis=1), most=ends.max(axis=1)
    )
    better, worse = (rows[rows["verdict"] == word] for word in ("better", "worse"))

    def between(low: Any, high: Any) -> str:
        same = scale.number(low) == scale.number(high)
        return scale.gap(high) if same else f"{scale.number(low)} to {scale.gap(high)}"

    if rows["gain"].isna().all():
        return f"has no scores to pair with {baseline}'s"
    if len(better):
        best = better.loc[better["gain"].idxmax()]
        text = f"beats {baseline}{at([best['width']])} by {between(best['least'], best['most'])}"
        return f"{text}, but is worse{at(worse['width'])}" if len(worse) else text
    if len(worse) == len(rows):
        losses = -rows["gain"]
        return f"is worse than {baseline}, by about {between(losses.min(), losses.max())}"
    if (rows["seeds"] < FEWEST_SEEDS).any() or rows["most"].isna().any():
        seen = between(rows["gain"].min(), rows["gain"].max())
        return f"gains {seen} on {baseline}, from too few {evidence.design.unit}s or groups to tell"
    most = scale.gap(max(rows["most"].max(), 0))
    if rows["no_gain"].all():
        return f"{_NO_HELP}{most} on {baseline}"
    wide = rows[rows["width"] >= (width := evidence.choice[1])]
    if len(wide) and wide["no_gain"].all():
        most = scale.gap(max(wide["most"].max(), 0))
        return f"gains at most {most} on {baseline} from width {width} up, and is undecided below"
    return f"is undecided: it may gain up to {most} on {baseline}, or lose"


def answers(evidence: Evidence) -> list[str]:
    design = evidence.design
    if evidence.narrowest_width["width"].isna().all():
        return []
    goal = (
        f"to bring the mean within {design.scale.gap(evidence.margin)} of {evidence.baseline}'s "
        f"best ({design.scale.score(evidence.target)}; not a significance test)"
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
