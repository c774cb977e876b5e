"""What a reader must know before acting on a verdict."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hyperstrip.activations import CONTROLS
from hyperstrip.study.statistics import TIE
from hyperstrip.study.wording import cells, count, listed

if TYPE_CHECKING:
    from hyperstrip.study.findings import Findings

MEANING = {"identity": "no activation at all", "abs": "|z|"}
AMPLE_SEEDS = 30
LONGEST_LIST = 60  # characters


def caveats(findings: Findings) -> list[str]:
    checks = (_control, _diverged, _unlearned, _rates, _doubt, _unpaired, _constant, _coverage)
    return [line for check in checks for line in check(findings)]


def _control(findings: Findings) -> list[str]:
    verdicts = findings.verdicts
    if (verdicts["verdict"] == "better").any() and not set(CONTROLS) & set(findings.activations):
        return ["There is no control. Add identity to see whether no activation does as well."]
    return [
        f"Not shown to do better than the {control} control ({MEANING[control]}): {cells(rows)}."
        for control in CONTROLS
        if len(rows := verdicts[verdicts["no_better_than"] == control])
    ]


def _diverged(findings: Findings) -> list[str]:
    failed = findings.trials[findings.trials["status"] != "ok"]
    if failed.empty:
        return []
    each = failed["activation"].value_counts(sort=False)
    text = (
        f"{len(failed):,} of {count(len(findings.trials), 'trial')} diverged "
        f"({', '.join(f'{name} {number}' for name, number in each.items())})"
    )
    if not (kept := findings.chosen["diverged"].sum()):
        return [f"{text}, none at a chosen rate."]
    penalty = "the worst score" if findings.design.chance is None else "chance at best"
    return [f"{text}. Those at a chosen rate ({kept:,}) count as {penalty}."]


def _unlearned(findings: Findings) -> list[str]:
    design, scores = findings.design, findings.scores
    if design.chance is None or findings.chosen["diverged"].all():
        return []
    constant = f"a constant prediction ({design.scale.score(design.chance)})"
    failed = scores[design.scale.sign * (scores["mean"] - design.chance) <= TIE]
    if len(failed) == len(scores):
        return [f"No network beats {constant}, so these scores say little about activations."]
    return [f"No better than {constant}: {cells(failed)}."] if len(failed) else []


def _rates(findings: Findings) -> list[str]:
    if findings.trials["lr"].nunique() == 1:
        return ["Learning rates were not tuned, and the ranking can change with the rate."]
    scores = findings.scores[findings.scores["diverged"] < findings.scores["seeds"]]
    lines = []
    for end, further in (("lowest", "lower"), ("highest", "higher")):
        if len(rows := scores[scores["edge"] == end]):
            who = cells(rows)
            if len(who) > LONGEST_LIST:
                who = f"{len(rows)} of {len(scores)} networks"
            rates = listed([f"{rate:g}" for rate in sorted(rows["lr"].unique())], "or")
            lines.append(f"Try one {further} than {rates} for {who}.")
    return [" ".join(["A best rate is at the edge of those tried.", *lines])] if lines else []


def _doubt(findings: Findings) -> list[str]:
    if (most := findings.scores["doubt"].max()) <= TIE:
        return []
    return [
        "Validation could not tell some rates apart, so intervals are widened by up to "
        f"{findings.design.scale.gap(most)}."
    ]


def _unpaired(findings: Findings) -> list[str]:
    seeds, pairs = findings.chosen["seed"].nunique(), findings.verdicts["seeds"]
    if not (pairs < seeds).any() or findings.chosen["diverged"].all():
        return []
    return [
        f"Only seeds with a score on both sides are compared: as few as {pairs.min()} of {seeds}."
    ]


def _constant(findings: Findings) -> list[str]:
    scores = findings.scores[findings.scores["diverged"] == 0]
    if scores.empty or not (scores["std"] < TIE).all():
        return []
    return ["No score varies with the seed: the task is too easy, or the seed is not being used."]


def _coverage(findings: Findings) -> list[str]:
    if findings.design.resplit:
        # With few seeds, their number still limits the study as much as the data does.
        if findings.chosen["seed"].nunique() < AMPLE_SEEDS:
            return ["Seeds resplit the same rows, and the tests allow for that."]
        return ["Seeds resplit the same rows, so a finer verdict needs more data, not more seeds."]
    return ["The test set is fixed, so the verdict covers seed noise alone, not other test data."]
