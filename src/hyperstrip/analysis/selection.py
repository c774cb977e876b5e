"""Picks each activation's learning rate on validation data, and scores diverged trials."""

import numpy as np
import pandas as pd

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.statistics import ALPHA, paired

CELL = ["activation", "width"]
TRIAL = [*CELL, "lr", "seed"]


def choose(trials: pd.DataFrame, curves: pd.DataFrame | None, design: Design) -> pd.DataFrame:
    """One trial for each activation, width and seed, with the `score` that it counts as.

    `best_lr` is the best rate pooled over seeds. Each seed picks its own where it can, so that the
    luck of the choice counts as seed noise. On a resplit table it must, because one seed's
    validation rows are another's test rows. `row` is the trial's position in `trials`.
    """
    ranked = _with_signed_score(trials, curves, design)
    best = _best(_pooled(ranked), CELL)[[*CELL, "lr"]].rename(columns={"lr": "best_lr"})
    ranked = ranked.merge(best, on=CELL, how="left")
    ranked["row"] = ranked.index
    if design.picks_rate_by_seed:
        picked = _best(ranked, [*CELL, "seed"]).sort_index()
    else:
        picked = ranked[ranked["lr"] == ranked["best_lr"]]
    picked = picked.assign(score=penalized(picked, design.test, design), doubt=0.0)
    if not design.picks_rate_by_seed and len(picked) < len(ranked):
        ranked["test"] = design.scale.sign * penalized(ranked, design.test, design)
        for rows in ranked.groupby(CELL).groups.values():
            picked.loc[picked.index.intersection(rows), "doubt"] = _rate_allowance(ranked.loc[rows])
    return picked.drop(columns=["signed_score", "loss"]).reset_index(drop=True)


def penalized(trials: pd.DataFrame, column: str, design: Design) -> pd.Series:
    """The column with diverged trials at chance, and never ahead of one that finished."""
    sign = design.scale.sign
    signed_score = sign * trials[column].astype(float).mask(trials["diverged"])
    worst = signed_score.min()
    chance = worst - abs(worst) if design.chance is None else sign * design.chance
    floor = np.fmin(signed_score.groupby(trials["seed"]).transform("min"), chance)
    return sign * signed_score.mask(trials["diverged"], floor)


def _rate_allowance(cell: pd.DataFrame) -> float:
    """How much better a cell scores at a rate that validation could not rule out.

    A pooled choice is made once, so its luck is the same on every seed and a t-test would take
    it for a real difference. This never changes a score: it only widens the intervals.
    """
    rates, rate = np.unique(cell["lr"], return_inverse=True)
    seed = pd.factorize(cell["seed"])[0]
    grid = np.full((len(rates), 2, seed.max() + 1), np.nan)
    grid[rate, :, seed] = cell[["signed_score", "test"]].to_numpy()
    gains = grid - grid[rates == cell["best_lr"].iloc[0]]
    return max([0.0, *(paired(test).mean for val, test in gains if paired(val).p >= ALPHA)])


def _with_signed_score(
    trials: pd.DataFrame, curves: pd.DataFrame | None, design: Design
) -> pd.DataFrame:
    trials = trials.assign(diverged=trials["status"] != "ok", loss=np.nan)
    if curves is not None and "val_loss" in curves:
        # Small validation sets often tie on accuracy, and the loss tells the rates apart.
        last = curves.loc[curves["epoch"] == curves["epoch"].max(), [*TRIAL, "val_loss"]]
        trials["loss"] = trials[TRIAL].merge(last, on=TRIAL, how="left")["val_loss"].to_numpy()
    # A seed with no validation score at all, such as an AUC of one class, ranks nothing.
    scored = trials[design.val].notna().groupby(trials["seed"]).transform("any")
    return trials.assign(
        signed_score=design.scale.sign * penalized(trials, design.val, design)[scored]
    )


def _pooled(trials: pd.DataFrame) -> pd.DataFrame:
    """Each rate's means, over the seeds that ran the most rates, so that like meets like."""
    rates = trials.groupby([*CELL, "seed"], observed=True)["lr"].transform("size")
    most = rates.groupby([trials[key] for key in CELL], observed=True).transform("max")
    groups = trials[rates == most].groupby([*CELL, "lr"], observed=True)
    return groups[["signed_score", "diverged", "loss"]].mean().reset_index()


def _best(candidates: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    order = ["failed", "signed_score", "diverged", "loss", "lr"]
    ranked = candidates.assign(failed=candidates["diverged"] == 1).sort_values(
        order, ascending=[key != "signed_score" for key in order]
    )
    return ranked.drop_duplicates(keys).drop(columns="failed")
