"""The paper's four claims, each put to a test on the trials. Every cone is judged by itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hyperstrip.activations import CONES, SMALL_SLOPE
from hyperstrip.analysis.findings import Findings, SuiteFindings
from hyperstrip.analysis.statistics import Judgement, across_sets, judge, paired

SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE = "supported", "not supported", "inconclusive"
FEWEST_EPOCHS = 3
NEVER = 0.001
"""A share of inputs below this counts as never."""


@dataclass(frozen=True)
class Check:
    """One part of a claim, for one cone."""

    cone: str
    question: str
    evidence: str
    outcome: str


@dataclass(frozen=True)
class Claim:
    statement: str
    method: str
    checks: list[Check]

    @property
    def outcomes(self) -> dict[str, str]:
        """A cone bears a claim out only if it bears out every part."""
        cones = dict.fromkeys(check.cone for check in self.checks)
        return {cone: _all_of(c.outcome for c in self.checks if c.cone == cone) for cone in cones}

    @property
    def summary(self) -> str:
        outcomes = self.outcomes
        parts = [
            f"{outcome} for {', '.join(cone for cone in outcomes if outcomes[cone] == outcome)}"
            for outcome in dict.fromkeys(outcomes.values())
        ]
        return "; ".join(parts) or f"{INCONCLUSIVE}, since no cone was tested"


def _all_of(outcomes: Iterable[str]) -> str:
    return min(outcomes, key=[NOT_SUPPORTED, INCONCLUSIVE, SUPPORTED].index)


def _any_of(outcomes: Iterable[str]) -> str:
    return min(outcomes, key=[SUPPORTED, INCONCLUSIVE, NOT_SUPPORTED].index)


def _outcome(judged: Any) -> str:
    """Of a `Judgement`, or of a row that has its fields."""
    if judged.verdict == "better":
        return SUPPORTED
    return NOT_SUPPORTED if judged.no_gain else INCONCLUSIVE


def _cones(findings: Findings) -> list[str]:
    return [name for name in CONES if name in findings.activations]


def _against_relu(values: pd.DataFrame, margin: float, sign: int = 1) -> dict[str, Judgement]:
    """`values` has a column for each activation, and a row for each seed or table."""
    cones = [name for name in CONES if name in values]
    tests = [paired((values[name] - values["relu"]).to_numpy(float)) for name in cones]
    return dict(zip(cones, judge(tests, margin, sign), strict=True))


def narrowest_curves(findings: Findings) -> pd.DataFrame:
    assert findings.curves is not None
    curves = findings.curves[findings.curves["width"] == findings.compared_widths[0]]
    return curves.astype({"activation": str})


def epochs_to_match_relu(findings: Findings) -> pd.DataFrame:
    """By seed and activation, at the narrowest width. One that never gets there counts one more."""
    scores = (
        narrowest_curves(findings).set_index(["seed", "epoch", "activation"])["score"].unstack()
    )
    target = scores["relu"].groupby("seed").transform("last") - findings.margin
    short = ~scores.ge(target, axis=0)
    return short.groupby("seed").cummin().groupby("seed").sum() + 1


def fewer_neurons(findings: Findings) -> Claim:
    gap, widths = findings.design.scale.gap, findings.compared_widths
    wider = [pair for pair in pairwise(findings.widths) if pair[0] in widths]
    pairs = [(cone, *pair) for cone in _cones(findings) for pair in wider]
    cells = [((cone, narrow), ("relu", wide)) for cone, narrow, wide in pairs]
    judged = list(findings.comparer.judge(cells).itertuples())
    verdicts, checks = findings.verdicts.set_index(["activation", "width"]), []
    for cone in _cones(findings):
        row = verdicts.loc[cone, widths[0]]
        evidence = gap(row["difference"], True)
        if row["no_better_than"]:
            evidence += f", but not shown to beat the {row['no_better_than']} control"
        question = f"beats relu at width {widths[0]}"
        checks.append(Check(cone, question, evidence, _outcome(row)))
        own = {pair[1:]: j for pair, j in zip(pairs, judged, strict=True) if pair[0] == cone}
        steps = [f"{a} against {b}: {gap(j.difference, True)}" for (a, b), j in own.items()]
        outcome = _any_of(_outcome(j) for j in own.values()) if own else INCONCLUSIVE
        evidence = "; ".join(steps) or "needs two widths"
        checks.append(Check(cone, "beats a wider relu", evidence, outcome))
    method = (
        "A cone must beat relu at the narrowest width, and at some width beat relu at the next "
        "wider one. Differences are in test accuracy, paired by seed."
    )
    return Claim("Cones reach higher accuracy with fewer neurons", method, checks)


def faster_training(findings: Findings) -> Claim:
    epochs, checks = epochs_to_match_relu(findings), []
    too_short = narrowest_curves(findings)["epoch"].max() < FEWEST_EPOCHS
    means = epochs.mean()
    control = f"; identity {means['identity']:.1f}" if "identity" in means else ""
    for cone, judged in _against_relu(epochs, margin=0.5, sign=-1).items():
        evidence = f"{means[cone]:.1f} epochs; relu {means['relu']:.1f}{control}"
        outcome = INCONCLUSIVE if too_short else _outcome(judged)
        checks.append(Check(cone, "needs fewer epochs", evidence, outcome))
    method = (
        f"The epochs needed at width {findings.compared_widths[0]} to come within "
        f"{findings.design.scale.gap(findings.margin)} of relu's final test accuracy with the same "
        "seed. A trial that never gets there counts one epoch more than it ran."
    )
    return Claim("Cones train faster", method, checks)


def steep_slopes(findings: Findings) -> Claim:
    assert findings.curves is not None
    curves = findings.curves[findings.curves["width"].isin(findings.compared_widths)]
    seen = curves.astype({"activation": str}).groupby(["seed", "activation"])
    slopes, small = seen["mean_slope"].mean().unstack(), seen["small_slope"].mean().unstack().mean()
    means, checks = slopes.mean(), []
    for cone, judged in _against_relu(slopes, margin=0.05).items():
        evidence = f"small on {small[cone]:.2%} of inputs; relu {small['relu']:.1%}"
        outcome = SUPPORTED if small[cone] < NEVER else NOT_SUPPORTED
        outcome = INCONCLUSIVE if np.isnan(small[cone]) else outcome
        checks.append(Check(cone, "slope is never small", evidence, outcome))
        evidence = f"mean {means[cone]:.2f}; relu {means['relu']:.2f}"
        checks.append(Check(cone, "slope is larger than relu's", evidence, _outcome(judged)))
    method = (
        "Slopes are |g'(z)| on training images after every epoch, at the cones' widths. "
        f"Small is below {SMALL_SLOPE}, and never is on under {NEVER:.1%} of inputs."
    )
    return Claim("A cone's slope is never small, and mostly larger than ReLU's", method, checks)


def fewer_strips(tables: SuiteFindings | None) -> Claim:
    """Fewer units for the same score is a higher score for the same units, on either side."""
    checks = []
    if tables is not None:
        scale = tables.overall.design.scale
        means = tables.overall.chosen.pivot_table("score", "seed", "activation")
        cones = [name for name in CONES if name in means]
        gaps = [(means[cone] - means["relu"]).to_numpy() for cone in cones]
        judged = judge([across_sets(gap, len(cones)) for gap in gaps], tables.overall.margin)
        for cone, gap, found in zip(cones, gaps, judged, strict=True):
            evidence = (
                f"ahead on {(gap > 0).sum()} of {len(gap)} tables; "
                f"{scale.gap(found.difference, True)} "
                f"({scale.number(found.low, True)} to {scale.number(found.high, True)})"
            )
            checks.append(Check(cone, "scores more with as many units", evidence, _outcome(found)))
    method = (
        "On each real table, the mean test score over hidden layers of 1 to 16 units, less relu's. "
        "The tables are the units of the test."
    )
    return Claim("Real data needs fewer strips than half-spaces", method, checks)


def all_claims(findings: Findings, tables: SuiteFindings | None) -> list[Claim]:
    on_images = (fewer_neurons, faster_training, steep_slopes)
    return [*(test(findings) for test in on_images), fewer_strips(tables)]
