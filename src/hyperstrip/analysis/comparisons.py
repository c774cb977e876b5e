"""Pairs the chosen trials by seed, and judges them against the baselines and the controls."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import (
    FEWEST_SEEDS,
    Judgement,
    Paired,
    across_sets,
    judge,
    paired,
    with_rows,
)

FLOOR = 0.1
"""The least variance that test rows add to a difference, in rows that are scored otherwise."""

Cell = tuple[str, int]
"""An activation and a width."""


class _BySeed(NamedTuple):
    scores: np.ndarray
    finished: np.ndarray
    doubt: float
    influences: np.ndarray | None


class Comparer:
    """Tests any cell of a study against any other."""

    def __init__(
        self, chosen: pd.DataFrame, influences: np.ndarray | None, design: Design, margin: float
    ) -> None:
        """`influences` has a row for each of `chosen`, if outcomes by test row are known."""
        self._design, self._margin, self._influences = design, margin, influences
        self._rows = chosen.groupby(CELL, observed=True).indices
        self._seed, seeds = pd.factorize(chosen["seed"])
        self._seeds = len(seeds)
        self._values = chosen[["score", "diverged", "doubt"]].to_numpy(float)

    def test(self, ours: Cell, theirs: Cell | None = None, family: int = 1) -> Paired:
        """Our score minus theirs, or else our score itself."""
        one, other, design = self._by_seed(ours), self._by_seed(theirs), self._design
        differences = one.scores if theirs is None else one.scores - other.scores
        if design.across_sets:
            return paired(differences) if theirs is None else across_sets(differences, family)
        if one.influences is not None and other.influences is not None:
            # A few test rows can agree by chance, as if the next row could not disagree.
            floor = FLOOR / design.test_rows**2
            return with_rows(differences, one.influences - other.influences, design, floor)
        below, above = (other.doubt, one.doubt)[:: design.scale.sign]
        return replace(paired(differences, design.overlap), below=below, above=above)

    def judge(self, pairs: Sequence[tuple[Cell, Cell]]) -> pd.DataFrame:
        """A `Judgement` in each row, adjusted together."""
        tests = [self.test(*pair, family=len(pairs)) for pair in pairs]
        judged = map(vars, judge(tests, self._margin, self._design.scale.sign))
        table = pd.DataFrame(judged, columns=[field.name for field in fields(Judgement)])
        # Two failures are alike, but that is no evidence that the activations are.
        both = [self._by_seed(a).finished & self._by_seed(b).finished for a, b in pairs]
        failed = np.array([seeds.sum() < FEWEST_SEEDS for seeds in both], bool)
        table.loc[failed & (table["verdict"] == "equivalent"), "verdict"] = "inconclusive"
        table.loc[failed & (table["verdict"] == "inconclusive"), "no_gain"] = False
        return table

    def verdicts(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A row for each cell and baseline. `no_better_than` names a control left unbeaten."""
        baselines, rows = self._design.baselines, cells[CELL].to_numpy().tolist()
        named = [
            (name, baseline, width)
            for place, baseline in enumerate(baselines, 1)
            for name, width in rows
            if name not in baselines[:place]
        ]
        table = pd.DataFrame(named, columns=["activation", "baseline", "width"])
        table = table.join(self.judge([((a, width), (b, width)) for a, b, width in named]))
        table["no_better_than"] = ""
        winners = table[(table["verdict"] == "better") & ~table["activation"].isin(CONTROLS)]
        for control in reversed(CONTROLS):
            if len(winners) and control not in baselines and (cells["activation"] == control).any():
                pairs = [
                    ((row.activation, row.width), (control, row.width))
                    for row in winners.itertuples()
                ]
                unbeaten = self.judge(pairs)["verdict"] != "better"
                table.loc[winners.index[unbeaten], "no_better_than"] = control
        return table

    def _by_seed(self, cell: Cell | None) -> _BySeed:
        rows = self._rows.get(cell, np.array([], int))
        values, pulls = np.full((self._seeds, 3), np.nan), None
        values[self._seed[rows]] = self._values[rows]
        if self._influences is not None:
            pulls = np.zeros((self._seeds, self._influences.shape[1]))
            pulls[self._seed[rows]] = self._influences[rows] * (1 - self._values[rows, 1:2])
        return _BySeed(values[:, 0], values[:, 1] == 0, np.nan_to_num(values[:, 2]).max(), pulls)
