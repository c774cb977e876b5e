"""From trials to findings: the evidence, and what it says in words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hyperstrip.analysis import caveats, wording
from hyperstrip.analysis.design import Design, Scale
from hyperstrip.analysis.evidence import Evidence
from hyperstrip.analysis.selection import CELL, TRIAL, choose
from hyperstrip.errors import InputError
from hyperstrip.text import listed

ALL = "all"
"""The `dataset` of the verdicts over all of a suite's sets."""


class Findings(Evidence):
    """What a study shows. Printing it gives the verdict in words."""

    @cached_property
    def recommendation(self) -> str:
        """Which activation and width to use, how well it scores, and the headline."""
        return wording.recommendation(self)

    @cached_property
    def headline(self) -> str:
        return wording.headline(self)

    @property
    def context(self) -> list[str]:
        """What belongs beside the headline: any alert on the data, and how it was split."""
        return [*self.design.alerts, *filter(None, [self.design.split])]

    @cached_property
    def sentences(self) -> list[str]:
        """The verdict on each activation."""
        return wording.sentences(self)

    @cached_property
    def answers(self) -> list[str]:
        """The narrowest width and the fewest epochs, in words."""
        return wording.answers(self)

    @cached_property
    def caveats(self) -> list[str]:
        return caveats.caveats(self)

    def __repr__(self) -> str:
        return "\n".join([self.recommendation, *self.context, *self.sentences, *self.caveats])


@dataclass(frozen=True, eq=False, repr=False)
class SuiteFindings:
    """Findings on each data set, and `overall` findings in which the sets are the units."""

    by_dataset: Mapping[str, Findings]
    overall: Findings

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return self._stacked("verdicts")

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._stacked("scores")

    def __getattr__(self, name: str) -> Any:
        """The words, such as `recommendation`, are those over all sets."""
        if name == "overall" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.overall, name)

    def __repr__(self) -> str:
        return repr(self.overall)

    def _stacked(self, table: str) -> pd.DataFrame:
        parts = {**self.by_dataset, ALL: self.overall}
        return by_dataset({name: getattr(found, table) for name, found in parts.items()})


def by_dataset(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables as one, with a first column `dataset`."""
    return pd.concat(tables, names=["dataset"]).reset_index("dataset").reset_index(drop=True)


def analyse(
    trials: pd.DataFrame,
    curves: pd.DataFrame | None,
    design: Design,
    influences: np.ndarray | None = None,
) -> Findings:
    """`influences` has a row for each trial. Without it, the cautious test on scores is used."""
    names = trials["activation"].unique()
    for baseline in design.baselines:
        if baseline not in names:
            raise InputError(
                f"The baseline {baseline!r} has no scores. "
                f"Name one of {', '.join(map(repr, names))} as the baseline."
            )
    design = replace(design, buckets=0) if influences is None else design
    trials = trials.astype({"activation": str}).reset_index(drop=True)
    chosen = choose(trials, curves, design)
    if curves is not None:
        curves = curves.merge(chosen[[*TRIAL, "diverged", "score"]], on=TRIAL)
        # From the epoch in which a trial diverges, it has the score that it counts as.
        curves["score"] = curves[design.test].fillna(curves["score"].where(curves["diverged"]))
    rows = chosen.pop("row")
    return Findings(
        design, trials, chosen, curves, None if influences is None else influences[rows]
    )


def check_set_names(names: Iterable[object]) -> None:
    if ALL in names:
        raise InputError(f"{ALL!r} names the verdict over all data sets. Call that set otherwise.")


def analyse_suite(findings: Mapping[str, Findings]) -> SuiteFindings:
    """Each set gives one mean score for each activation and width, as a seed gives one trial."""
    first, designs = next(iter(findings.values())), [found.design for found in findings.values()]
    scale, margin, means = first.design.scale, first.margin, []
    if len(labels := {design.scale.label: None for design in designs}) > 1:
        scale = Scale(listed(labels, "or"), None, scale.sign, to_percent=scale.to_percent or 100)
    if first.design.margin is None and first.design.scale.margin is None:
        margin = float(np.mean([found.margin for found in findings.values()]))
    for name, found in findings.items():
        table = found.scores.set_index(CELL).assign(val_score=scale.sign * found.validation)
        table = table.rename(columns={"mean": "test_score"}).assign(seed=name, status="ok", lr=0.0)
        means.append(
            table.reset_index()[[*TRIAL, "status", "parameters", "val_score", "test_score"]]
        )
    chances = [design.chance for design in designs if design.chance is not None]
    design = Design(
        "score",
        first.design.baseline,
        margin,
        chance=float(np.mean(chances)) if len(chances) == len(designs) else None,
        own_scale=scale,
        alerts=[f"{name}: {alert}" for name, f in findings.items() for alert in f.design.alerts],
        across_sets=True,
    )
    return SuiteFindings(findings, analyse(pd.concat(means), None, design))
