"""The verdict of a study, for scores from the user's own training loop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hyperstrip.analysis.design import SCALES, Design, Scale
from hyperstrip.analysis.findings import Findings, analyse, analyse_suite, check_set_names
from hyperstrip.analysis.selection import CELL, TRIAL
from hyperstrip.analysis.wording import NO_WIDTH
from hyperstrip.errors import InputError
from hyperstrip.report.notebook import ShownFindings, ShownSuiteFindings, shown


def verdict(
    scores: Any,
    *,
    metric: str | None = None,
    baseline: str | Sequence[str] = "relu",
    margin: float | None = None,
    test_to_train: float = 0.25,
    chance: float | None = None,
    higher_is_better: bool | None = None,
) -> ShownFindings | ShownSuiteFindings:
    """Judges each activation against the baseline. Print the result, or read its `.verdicts`.

    Args:
        scores: A DataFrame, a list of dicts or a dict of columns, with a row for each trial:
            `activation`, `seed` and the test score, as `test_<metric>`, `<metric>` or `score`.
            `width` and `lr` are optional; several rates need `val_<metric>` to choose by.
            A trial has diverged if its score is not finite or its `status` says so.
            With a `dataset` column, there is a verdict on each set and one over all of them.
        metric: Which score to judge, where there are several or it has a name of your own.
        baseline: The activation that the others are compared with, or several.
        margin: The largest difference that does not matter, in the units of the scores.
        test_to_train: Test rows over training rows, where each seed (or fold) splits the same
            data anew; the default is for 80/20 splits. Give 0 for a fixed test set.
        chance: The score of a constant prediction, which a diverged trial counts as.
        higher_is_better: Needed for a metric of your own.
    """
    for name, value in (("margin", margin), ("test_to_train", test_to_train or None)):
        if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"{name} is {value!r}. Give a number above zero.")
    if chance is not None and not (isinstance(chance, Real) and math.isfinite(chance)):
        raise InputError(f"chance is {chance!r}. Give the score of a constant prediction.")
    table = _table(scores)
    design = Design("", baseline, margin, bool(test_to_train), test_to_train or 0.0, chance)

    def judged(rows: pd.DataFrame) -> Findings:
        column = _score_column(rows, metric)
        own = replace(design, metric=column.removeprefix("test_"))
        trials = _trials(rows, column, own)
        scale = _scale(own.metric, _numbers(table[column], column), higher_is_better)
        return analyse(trials, None, replace(own, own_scale=scale))

    if "dataset" not in table:
        return shown(judged(table))
    sets = table.groupby(table["dataset"].astype(str), sort=False)
    check_set_names(sets.groups)
    return shown(analyse_suite({str(name): shown(judged(rows)) for name, rows in sets}))


def _table(scores: Any) -> pd.DataFrame:
    try:
        table = pd.DataFrame(scores).rename(columns=str).reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a {type(scores).__name__} as scores ({error}). Pass a DataFrame."
        ) from error
    if table.empty:
        raise InputError("The table of scores is empty. Give it a row for each trial.")
    if "dataset" in table and "seed" not in table:
        table["seed"] = 0
    for column in (*TRIAL, "dataset"):
        if column in ("activation", "seed") and column not in table:
            raise InputError(
                f"The scores have no {column!r} column, only {list(table)}. "
                "Give a row for each trial, with its activation, seed and score."
            )
        if column in table and table[column].isna().any():
            raise InputError(f"Column {column!r} has empty cells. Fill it in for every trial.")
    return table


def _score_column(table: pd.DataFrame, metric: str | None) -> str:
    if metric is None:
        found = [name for name in table if name.startswith("test_")]
        found = found or [name for name in table if name in (*SCALES, "score")]
        found = [name for name in found if table[name].notna().any()] or found
    else:
        found = [name for name in (f"test_{metric}", metric) if name in table][:1]
    if len(found) != 1:
        raise InputError(
            f"Cannot tell which of {found or list(table)} is the test score. Name it with metric=."
        )
    return found[0]


def _trials(table: pd.DataFrame, column: str, design: Design) -> pd.DataFrame:
    """The table in the form of a study's trials."""
    table = table.assign(**{design.test: table[column]})
    defaults = {"width": NO_WIDTH, "lr": 0.0, "parameters": np.nan, design.val: np.nan}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    for name in (*defaults, design.test):
        table[name] = _numbers(table[name], column if name == design.test else name)
    stated = table.get("status", pd.Series(index=table.index, dtype=object))
    if unknown := set(stated.dropna()) - {"ok", "diverged"}:
        raise InputError(f"Column 'status' holds {unknown.pop()!r}. Use 'ok' or 'diverged'.")
    table["status"] = stated.fillna(table[design.test].isna().map({True: "diverged", False: "ok"}))
    if len(twice := table[table.duplicated(TRIAL)]):
        raise InputError(
            f"{twice['activation'].iloc[0]!r} has several rows for seed {twice['seed'].iloc[0]}. "
            "Keep one for each activation, width, lr and seed, such as the last epoch's."
        )
    tuned = table[table.groupby(CELL, observed=True)["lr"].transform("nunique") > 1]
    if (finished := tuned[tuned["status"] == "ok"]).size and finished[design.val].isna().all():
        raise InputError(
            f"The scores have several learning rates but no {design.val!r} to choose by. "
            "Add it or keep one rate: choosing on test scores would bias the verdict."
        )
    return table


def _numbers(column: pd.Series, name: str) -> pd.Series:
    if pd.api.types.is_integer_dtype(column) and column.notna().all():
        return column.astype("int64")
    try:
        numbers = column.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must hold numbers: {error}.") from error
    return numbers.where(np.isfinite(numbers))


def _scale(metric: str, scores: pd.Series, higher_is_better: bool | None) -> Scale:
    if higher_is_better is None and metric not in (*SCALES, "score"):
        raise InputError(
            f"{metric!r} is not one of {', '.join(SCALES)}. Pass higher_is_better=True or False."
        )
    scale = SCALES.get(metric, Scale(metric, None))
    if scale.to_percent and scores.max() > 1:  # already in percent
        scale = replace(scale, margin=1.0, to_percent=1)
    if higher_is_better is not None:
        scale = replace(scale, sign=1 if higher_is_better else -1)
    return scale
