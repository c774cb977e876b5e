"""Pairs the chosen trials by seed, and judges them against the baseline and the controls."""

from dataclasses import fields, replace

import numpy as np
import pandas as pd

from hyperstrip.activations import CONTROLS
from hyperstrip.analysis.design import Design
from hyperstrip.analysis.selection import CELL
from hyperstrip.analysis.statistics import FEWEST_SEEDS, Judgement, judge, paired


def verdicts(
    cells: pd.DataFrame, chosen: pd.DataFrame, design: Design, margin: float
) -> pd.DataFrame:
    """A row for each cell but the baseline's. `no_better_than` names a control left unbeaten."""
    others = cells[cells["activation"] != design.baseline]
    by_seed = chosen.assign(finished=1.0 - chosen["diverged"]).pivot(
        index=CELL, columns="seed", values=["score", "finished", "doubt"]
    )
    table = _family(others, design.baseline, by_seed, design, margin).assign(no_better_than="")
    winners = table[(table["verdict"] == "better") & ~table["activation"].isin(CONTROLS)]
    for control in reversed(CONTROLS):
        if len(winners) and (others["activation"] == control).any():
            unbeaten = _family(winners, control, by_seed, design, margin)["verdict"] != "better"
            table.loc[winners.index[unbeaten], "no_better_than"] = control
    return table


def _family(
    cells: pd.DataFrame, rival: str, by_seed: pd.DataFrame, design: Design, margin: float
) -> pd.DataFrame:
    """Each cell against the rival at the same width, adjusted together."""
    table = cells[CELL].reset_index(drop=True)
    table.insert(1, "baseline", rival)
    (ours, our_finishes, our_doubt), (theirs, their_finishes, their_doubt) = (
        _arrays(by_seed, table[side], table["width"]) for side in ("activation", "baseline")
    )
    doubts = (their_doubt, our_doubt)[:: design.scale.sign]
    tests = [
        replace(paired(differences, design.overlap), below=below, above=above)
        for differences, below, above in zip(ours - theirs, *doubts, strict=True)
    ]
    judged = map(vars, judge(tests, margin, design.scale.sign))
    table = table.join(pd.DataFrame(judged, columns=[field.name for field in fields(Judgement)]))
    # Two failures are alike, but that is no evidence that the activations are.
    failed = np.nansum(our_finishes * their_finishes, axis=1) < FEWEST_SEEDS
    table.loc[failed & (table["verdict"] == "equivalent"), "verdict"] = "inconclusive"
    return table


def _arrays(by_seed: pd.DataFrame, names: pd.Series, widths: pd.Series) -> tuple[np.ndarray, ...]:
    rows = by_seed.reindex(pd.MultiIndex.from_arrays([names, widths])).to_numpy(float)
    scores, finished, doubt = np.hsplit(rows, 3)
    return scores, finished, np.nan_to_num(doubt).max(axis=1)
