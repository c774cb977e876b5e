"""What the chosen trials show: scores, verdicts, and the narrowest and quickest networks."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hyperstrip.analysis.comparisons import Cell, Comparer
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.selection import CELL, penalized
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
    influences: np.ndarray | None = None
    """For each chosen trial, what each bucket of test rows adds to its score."""

    @property
    def baseline(self) -> str:
        """The first baseline, which is kept unless another activation does clearly better."""
        return self.design.baselines[0]

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.chosen, self.influences, self.design, self.margin)

    @cached_property
    def validation(self) -> pd.Series:
        """Each cell's mean validation score, signed so that higher is better."""
        scores = self.design.scale.sign * penalized(self.chosen, self.design.val, self.design)
        return scores.groupby([self.chosen[key] for key in CELL], observed=True).mean()

    @cached_property
    def is_validated(self) -> bool:
        return bool(self.chosen[self.design.val].notna().any())

    @cached_property
    def choice(self) -> Cell:
        """The activation and width to use."""
        return self.choose(self.validation.index)

    def choose(self, among: Iterable[Cell]) -> Cell:
        """The best of these, on validation scores where there are any.

        Among those within half the margin of the best, a baseline comes first, then the narrowest.
        """
        scores = self.validation.loc[cells := list(among)]
        if not self.is_validated:  # then it takes a verdict to replace a baseline
            scores = self.design.scale.sign * self.scores.set_index(CELL)["mean"].loc[cells]
            winners = self.verdicts[self.verdicts["verdict"] == "better"].set_index(CELL).index
            names = scores.index.get_level_values("activation")
            trusted = scores.index.isin(winners) | names.isin(self.design.baselines)
            scores = scores[trusted] if trusted.any() else scores
        scores = scores.fillna(-np.inf)
        good = scores[scores >= scores.max() - self.margin / 2]
        name, width = min(
            good.index, key=lambda c: (c[0] not in self.design.baselines, c[1], -good[c])
        )
        return name, int(width)

    @cached_property
    def activations(self) -> list[str]:
        """The baseline, then the others in the study's order."""
        return list(dict.fromkeys([*self.design.baselines, *self.trials["activation"].unique()]))

    @cached_property
    def widths(self) -> list[int]:
        return sorted(self.trials["width"].unique().tolist())

    @cached_property
    def compared_widths(self) -> list[int]:
        """Without those at which only baselines trained."""
        others = self.trials[~self.trials["activation"].isin(self.design.baselines)]
        return sorted(others["width"].unique().tolist()) or self.widths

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
        return self.comparer.verdicts(self.scores)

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
        return self.scores[self.scores["activation"] == self.baseline]

    def _first_within(self, table: pd.DataFrame, order: list[str]) -> pd.DataFrame:
        shortfall = self.design.scale.sign * (self.target - table["mean"])
        within = table[(shortfall <= self.margin + TIE) & (table["diverged"] < table["seeds"])]
        first = within.sort_values(order).drop_duplicates("activation").set_index("activation")
        whole = first[order].convert_dtypes()  # so that a missing row leaves 8 as 8, not 8.0
        return whole.join(first["mean"]).reindex(self.activations).reset_index()
