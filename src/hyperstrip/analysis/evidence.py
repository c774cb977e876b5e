"""What the chosen trials show: scores, verdicts, and the narrowest and quickest networks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hyperstrip.analysis.comparisons import verdicts
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import TIE


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """What a study shows, in numbers."""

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
    def _baseline(self) -> pd.DataFrame:
        return self.scores[self.scores["activation"] == self.design.baseline]

    def _first_within(self, table: pd.DataFrame, order: list[str]) -> pd.DataFrame:
        shortfall = self.design.scale.sign * (self.target - table["mean"])
        within = table[(shortfall <= self.margin + TIE) & (table["diverged"] < table["seeds"])]
        first = within.sort_values(order).drop_duplicates("activation").set_index("activation")
        whole = first[order].convert_dtypes()  # so that a missing row leaves 8 as 8, not 8.0
        return whole.join(first["mean"]).reindex(self.activations).reset_index()
