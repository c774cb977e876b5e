"""From trials to findings: scores, verdicts, and the narrowest and quickest networks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hyperstrip.errors import InputError
from hyperstrip.study import caveats, wording
from hyperstrip.study.comparisons import verdicts
from hyperstrip.study.design import Design
from hyperstrip.study.selection import CELL, TRIAL, choose
from hyperstrip.study.statistics import TIE

__all__ = ["Design", "Findings", "analyse"]


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What a study shows. Printing it gives the verdict in words."""

    design: Design
    trials: pd.DataFrame
    chosen: pd.DataFrame
    """The trials at the chosen rates, with the `score` that each counts as."""
    curves: pd.DataFrame | None
    """The curves of the chosen trials, with their `score` at each epoch."""

    @cached_property
    def activations(self) -> list[str]:
        """The baseline, then the others in the study's order."""
        return list(dict.fromkeys([self.design.baseline, *self.trials["activation"].unique()]))

    @cached_property
    def widths(self) -> list[int]:
        return sorted(self.trials["width"].unique().tolist())

    @cached_property
    def margin(self) -> float:
        for stated in (self.design.margin, self.design.scale.margin):
            if stated is not None:
                return stated
        return 0.01 * abs(self._baseline["mean"].mean())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Mean and standard deviation of the test score, for each activation and width."""
        table = self.chosen.groupby(CELL, observed=True).agg(
            mean=("score", "mean"),
            std=("score", "std"),
            seeds=("score", "count"),
            diverged=("diverged", "sum"),
            lr=("best_lr", "first"),
            doubt=("doubt", "first"),
            parameters=("parameters", "max"),
        )
        rates = self.trials.groupby(CELL, observed=True)["lr"].agg(["min", "max"])
        table["edge"] = np.select(
            [rates["min"] == rates["max"], *(table["lr"] == rates[end] for end in rates)],
            ["", "lowest", "highest"],
            "",
        )
        return table.loc[self.activations].reset_index()

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Each activation at each width against the baseline: activation minus baseline."""
        return verdicts(self.scores, self.chosen, self.design, self.margin)

    @cached_property
    def target(self) -> float:
        """The baseline's best mean score over the widths."""
        sign = self.design.scale.sign
        return float(sign * (sign * self._baseline["mean"]).max())

    @cached_property
    def narrowest_width(self) -> pd.DataFrame:
        """The narrowest width within the margin of `target`; missing where there is none."""
        return self._first_within(self.scores, ["width", "parameters"])

    @cached_property
    def fewest_epochs(self) -> pd.DataFrame:
        """The first epoch within the margin of `target`, and at what width."""
        if self.curves is None:
            return pd.DataFrame(columns=["activation", "epochs", "width", "mean"])
        means = self.curves.groupby([*CELL, "epoch"], observed=True)["score"].mean()
        table = means.rename("mean").reset_index().rename(columns={"epoch": "epochs"})
        table = table.merge(self.scores[[*CELL, "diverged", "seeds"]])
        return self._first_within(table, ["epochs", "width"])

    @cached_property
    def headline(self) -> str:
        return wording.headline(self)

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
        return "\n".join([self.headline, *self.sentences, *self.answers, *self.caveats])

    @cached_property
    def _baseline(self) -> pd.DataFrame:
        return self.scores[self.scores["activation"] == self.design.baseline]

    def _first_within(self, table: pd.DataFrame, order: list[str]) -> pd.DataFrame:
        shortfall = self.design.scale.sign * (self.target - table["mean"])
        within = table[(shortfall <= self.margin + TIE) & (table["diverged"] < table["seeds"])]
        first = within.sort_values(order).drop_duplicates("activation").set_index("activation")
        whole = first[order].convert_dtypes()  # so that a missing row leaves 8 as 8, not 8.0
        return whole.join(first["mean"]).reindex(self.activations).reset_index()


def analyse(trials: pd.DataFrame, curves: pd.DataFrame | None, design: Design) -> Findings:
    names = trials["activation"].unique()
    if design.baseline not in names:
        raise InputError(
            f"The baseline {design.baseline!r} has no scores. "
            f"Name one of {', '.join(map(repr, names))} as the baseline."
        )
    trials = trials.astype({"activation": str}).reset_index(drop=True)
    chosen = choose(trials, curves, design)
    if curves is not None:
        curves = curves.merge(chosen[[*TRIAL, "diverged", "score"]], on=TRIAL)
        # From the epoch in which a trial diverges, it has the score that it counts as.
        curves["score"] = curves[design.test].fillna(curves["score"].where(curves["diverged"]))
    return Findings(design, trials, chosen, curves)
