"""What a reader must know before acting on a verdict."""

import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import FEWEST_SEEDS
from hyperstrip.analysis.wording import cells
from hyperstrip.text import counted, listed

MEANING = {"identity": "no activation at all", "abs": "|z|"}
LONGEST_LIST = 60  # characters
FAR_OUT = 3  # interquartile ranges, as in Tukey's fences
LOPSIDED = 90  # percent


def caveats(evidence: Evidence) -> list[str]:
    """Only those that could change the decision."""
    if evidence.design.across_sets:
        return _control(evidence)
    of_scores = (_control, _diverged, _outliers, _imbalanced)
    of_design = (_rates, _rate_allowance, _unpaired, _coverage)
    return [line for check in (*of_scores, *of_design) for line in check(evidence)]


def _has_winner(evidence: Evidence) -> bool:
    verdicts = evidence.verdicts
    return ((verdicts["verdict"] == "better") & ~verdicts["activation"].isin(CONTROLS)).any()


def _would_matter(evidence: Evidence, gains: pd.Series) -> pd.DataFrame:
    """The cells that, with these gains, would pass the best score or take a winner's lead."""
    means = evidence.design.scale.sign * evidence.scores.set_index(CELL)["mean"]
    gains = gains[gains > evidence.margin]
    matters = means[gains.index] + gains > means.max()
    for row in evidence.verdicts[evidence.verdicts["verdict"] == "better"].itertuples():
        if (cell := (row.baseline, row.width)) in gains and row.activation not in CONTROLS:
            matters[cell] |= gains[cell] > abs(row.difference)
    return matters[matters].reset_index()[CELL]


def _control(evidence: Evidence) -> list[str]:
    if _has_winner(evidence) and not set(CONTROLS) & set(evidence.activations):
        return ["There is no control. Add identity to see whether no activation does as well."]
    verdicts = evidence.verdicts
    return [
        f"Not shown to do better than the {control} control ({MEANING[control]}): {cells(rows)}."
        for control in CONTROLS
        if len(rows := verdicts[verdicts["no_better_than"] == control])
    ]


def _diverged(evidence: Evidence) -> list[str]:
    failed = evidence.chosen[evidence.chosen["diverged"]]
    if failed.empty or len(failed) == len(evidence.chosen):
        return []
    each = failed["activation"].value_counts(sort=False)
    penalty = "the worst score" if evidence.design.chance is None else "chance at best"
    return [
        f"{len(failed):,} of {counted(len(evidence.chosen), 'trial')} diverged "
        f"({', '.join(f'{name} {number}' for name, number in each.items())}), "
        f"and count as {penalty}."
    ]


def _outliers(evidence: Evidence) -> list[str]:
    """A cone is unbounded, so one far-off test row can sink the R² or the loss of a seed."""
    scale, finished = evidence.design.scale, evidence.chosen[~evidence.chosen["diverged"]]
    signed_score = (scale.sign * finished["score"]).groupby([finished[key] for key in CELL])
    table = signed_score.agg(["min", "median", "mean", "count"]).assign(
        fence=signed_score.quantile(0.25)
        - FAR_OUT * (signed_score.quantile(0.75) - signed_score.quantile(0.25))
    )
    sunk = table[(table["min"] < table["fence"]) & (table["count"] >= FEWEST_SEEDS)]
    rows = _would_matter(evidence, sunk["median"] - sunk["mean"]).join(table, on=CELL)
    if rows.empty:
        return []
    worst = rows.nsmallest(1, "min")
    median, least = (scale.score(scale.sign * worst[name].item()) for name in ("median", "min"))
    whose = "Its" if len(rows) == 1 else f"For {cells(worst)} the"
    return [
        f"A few very poor seeds spoil the mean of {_networks(rows, evidence)}. {whose} median is "
        f"{median} and the worst {least}. Look for outlying rows or unstable training."
    ]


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
    """A best rate at the edge of those tried may gain as much again by going further."""
    design, trials = evidence.design, evidence.trials
    if trials["lr"].nunique() == 1:
        untuned = "Learning rates were not tuned, and the ranking can change with the rate."
        return [untuned] if evidence.verdicts["verdict"].isin(["better", "worse"]).any() else []
    signed = design.scale.sign * trials[design.val]
    by_rate = signed.groupby([trials[key] for key in (*CELL, "lr")], observed=True).median()
    lines = []
    for end, further, last, before in (("lowest", "lower", 0, 1), ("highest", "higher", -1, -2)):
        edge = evidence.scores[evidence.scores["edge"] == end].set_index(CELL)
        steps = [by_rate[cell].iloc[last] - by_rate[cell].iloc[before] for cell in edge.index]
        # Gains shrink toward the best rate, so the next step is taken as half of the last.
        if len(rows := _would_matter(evidence, pd.Series(steps, edge.index, float) / 2)):
            rates = listed(
                (f"{rate:g}" for rate in sorted(set(rows.join(edge, on=CELL)["lr"]))), "or"
            )
            lines.append(f"Try one {further} than {rates} for {_networks(rows, evidence)}.")
    return [" ".join(["A best rate is at the edge of those tried.", *lines])] if lines else []


def _rate_allowance(evidence: Evidence) -> list[str]:
    if (most := evidence.scores["doubt"].max()) <= evidence.margin / 2:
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


def _coverage(evidence: Evidence) -> list[str]:
    if evidence.design.resplit or evidence.design.buckets or not _has_winner(evidence):
        return []
    return ["The test set is fixed, so the verdict covers seed noise alone, not other test data."]


def _networks(rows: pd.DataFrame, evidence: Evidence) -> str:
    names = cells(rows)
    is_short = len(names) <= LONGEST_LIST
    return names if is_short else f"{len(rows)} of {len(evidence.scores)} networks"
