"""What a reader must know before acting on a verdict."""

import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import FEWEST_SEEDS, TIE
from hyperstrip.analysis.wording import cells
from hyperstrip.text import counted, listed

MEANING = {"identity": "no activation at all", "abs": "|z|"}
AMPLE_SEEDS = 30
LONGEST_LIST = 60  # characters
FAR_OUT = 3  # interquartile ranges, as in Tukey's fences
LOPSIDED = 90  # percent
ROUNDING = 1e-6  # scores are stored as float32


def caveats(evidence: Evidence) -> list[str]:
    of_scores = (_control, _diverged, _outliers, _unlearned, _imbalanced)
    of_design = (_rates, _rate_allowance, _unpaired, _constant, _coverage)
    return [line for check in (*of_scores, *of_design) for line in check(evidence)]


def _control(evidence: Evidence) -> list[str]:
    verdicts = evidence.verdicts
    if (verdicts["verdict"] == "better").any() and not set(CONTROLS) & set(evidence.activations):
        return ["There is no control. Add identity to see whether no activation does as well."]
    return [
        f"Not shown to do better than the {control} control ({MEANING[control]}): {cells(rows)}."
        for control in CONTROLS
        if len(rows := verdicts[verdicts["no_better_than"] == control])
    ]


def _diverged(evidence: Evidence) -> list[str]:
    failed = evidence.trials[evidence.trials["status"] != "ok"]
    if failed.empty:
        return []
    each = failed["activation"].value_counts(sort=False)
    text = (
        f"{len(failed):,} of {counted(len(evidence.trials), 'trial')} diverged "
        f"({', '.join(f'{name} {number}' for name, number in each.items())})"
    )
    if not (kept := evidence.chosen["diverged"].sum()):
        return [f"{text}, none at a chosen rate."]
    penalty = "the worst score" if evidence.design.chance is None else "chance at best"
    return [f"{text}. Those at a chosen rate ({kept:,}) count as {penalty}."]


def _outliers(evidence: Evidence) -> list[str]:
    """A cone is unbounded, so one far-off test row can sink the R² or the loss of a seed."""
    scale, finished = evidence.design.scale, evidence.chosen[~evidence.chosen["diverged"]]
    signed_score = (scale.sign * finished["score"]).groupby([finished[key] for key in CELL])
    table = signed_score.agg(["min", "median", "mean", "count"]).assign(
        fence=signed_score.quantile(0.25)
        - FAR_OUT * (signed_score.quantile(0.75) - signed_score.quantile(0.25))
    )
    sunk = (table["min"] < table["fence"]) & (table["median"] - table["mean"] > evidence.margin)
    rows = table[sunk & (table["count"] >= FEWEST_SEEDS)].reset_index()
    if rows.empty:
        return []
    worst = rows.nsmallest(1, "min")
    median, least = (scale.score(scale.sign * worst[name].item()) for name in ("median", "min"))
    whose = "Its" if len(rows) == 1 else f"For {cells(worst)} the"
    return [
        f"A few very poor seeds spoil the mean of {_networks(rows, evidence)}. {whose} median is "
        f"{median} and the worst {least}. Look for outlying rows or unstable training."
    ]


def _unlearned(evidence: Evidence) -> list[str]:
    design, scores = evidence.design, evidence.scores
    if design.chance is None or evidence.chosen["diverged"].all():
        return []
    constant = f"a constant prediction ({design.scale.score(design.chance)})"
    medians = scores.join(evidence.chosen.groupby(CELL)["score"].median(), on=CELL)
    leads = design.scale.sign * (medians[["mean", "score"]] - design.chance)
    failed = scores[leads.max(axis="columns") <= ROUNDING * abs(design.chance)]
    if len(failed) == len(scores):
        return [f"No network beats {constant}, so these scores say little about activations."]
    return [f"No better than {constant}: {cells(failed)}."] if len(failed) else []


def _imbalanced(evidence: Evidence) -> list[str]:
    design = evidence.design
    if design.metric != "accuracy" or design.chance is None:
        return []
    percent = design.chance * (design.scale.to_percent or 1)
    advice = "so accuracy says little about the others. Try the metric balanced_accuracy or auc."
    return (
        [f"One class has {percent:.1f}% of the test rows, {advice}"] if percent >= LOPSIDED else []
    )


def _rates(evidence: Evidence) -> list[str]:
    if evidence.trials["lr"].nunique() == 1:
        return ["Learning rates were not tuned, and the ranking can change with the rate."]
    scores = evidence.scores[evidence.scores["diverged"] < evidence.scores["seeds"]]
    lines = []
    for end, further in (("lowest", "lower"), ("highest", "higher")):
        if len(rows := scores[scores["edge"] == end]):
            rates = listed([f"{rate:g}" for rate in sorted(rows["lr"].unique())], "or")
            lines.append(f"Try one {further} than {rates} for {_networks(rows, evidence)}.")
    return [" ".join(["A best rate is at the edge of those tried.", *lines])] if lines else []


def _rate_allowance(evidence: Evidence) -> list[str]:
    if (most := evidence.scores["doubt"].max()) <= TIE:
        return []
    return [
        "Validation could not tell some rates apart, so intervals are widened by up to "
        f"{evidence.design.scale.gap(most)}."
    ]


def _unpaired(evidence: Evidence) -> list[str]:
    seeds, pairs = evidence.chosen["seed"].nunique(), evidence.verdicts["seeds"]
    if not (pairs < seeds).any() or evidence.chosen["diverged"].all():
        return []
    return [
        f"Only seeds with a score on both sides are compared: as few as {pairs.min()} of {seeds}."
    ]


def _constant(evidence: Evidence) -> list[str]:
    scores = evidence.scores[evidence.scores["diverged"] == 0]
    if scores.empty or not (scores["std"] < TIE).all():
        return []
    return ["No score varies with the seed: the task is too easy, or the seed is not being used."]


def _coverage(evidence: Evidence) -> list[str]:
    if evidence.design.resplit:
        # With few seeds, their number still limits the study as much as the data does.
        if evidence.chosen["seed"].nunique() < AMPLE_SEEDS:
            return ["Seeds resplit the same rows, and the tests allow for that."]
        return ["Seeds resplit the same rows, so a finer verdict needs more data, not more seeds."]
    return ["The test set is fixed, so the verdict covers seed noise alone, not other test data."]


def _networks(rows: pd.DataFrame, evidence: Evidence) -> str:
    names = cells(rows)
    is_short = len(names) <= LONGEST_LIST
    return names if is_short else f"{len(rows)} of {len(evidence.scores)} networks"
