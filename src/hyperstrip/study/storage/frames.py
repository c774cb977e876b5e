"""The store's trials as data frames, and those as CSV files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hyperstrip.files import replacing, write_text
from hyperstrip.study.storage.store import Key, Outcome
from hyperstrip.training.spec import MEASURES

CURVE_DIGITS, MOST_CURVE_ROWS = 5, 20_000
PARTS = ("val", "test")


def frames(outcomes: Mapping[Key, Outcome], metric: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`trials` and `curves`. A trial's score is its last epoch's."""
    keys = pd.DataFrame(list(outcomes), columns=list(Key._fields))
    values = np.stack([outcome.curve for outcome in outcomes.values()], dtype=np.float64)
    measures = {name.replace("score", metric): values[..., n] for n, name in enumerate(MEASURES)}
    if metric == "r2":
        del measures["val_accuracy"], measures["test_accuracy"]
    elif metric == "accuracy":
        measures |= {f"{p}_accuracy": values[..., MEASURES.index(f"{p}_score")] for p in PARTS}
    scores = [f"{part}_{name}" for name in (metric, "accuracy") for part in PARTS]
    trials = keys.assign(
        status=np.where(np.isnan(measures["train_loss"][:, -1]), "diverged", "ok"),
        parameters=[outcome.parameters for outcome in outcomes.values()],
        **{name: measures[name][:, -1].round(7) for name in scores if name in measures},
    )
    epochs = values.shape[1]
    rows = keys.take(keys.index.repeat(epochs)).reset_index(drop=True)
    epoch = np.tile(np.arange(1, epochs + 1), len(keys))
    columns = {name: column.ravel().round(7) for name, column in measures.items()}
    return trials, rows.assign(epoch=epoch, **columns)


def learned_frame(outcomes: Mapping[Key, Outcome]) -> pd.DataFrame:
    rows = [
        (*key, name, *values)
        for key, one in outcomes.items()
        for name, values in one.learned.items()
    ]
    return pd.DataFrame(rows, columns=[*Key._fields, "parameter", "mean", "lowest", "highest"])


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    write_text(path, _inert(frame).to_csv(index=False, lineterminator="\n"))


def write_curves(path: Path, curves: pd.DataFrame) -> None:
    """A long table keeps evenly spaced epochs. Arrow writes it many times faster than pandas."""
    last = int(curves["epoch"].iloc[-1])
    count = max(MOST_CURVE_ROWS * last // len(curves), 2)
    if count < last:
        curves = curves[curves["epoch"].isin(np.linspace(1, last, count).round())]
    measures = curves.columns[curves.columns.get_loc("epoch") + 1 :]
    short = _inert(curves).assign(**{name: _shorten(curves[name].to_numpy()) for name in measures})
    table = pa.Table.from_pandas(short, preserve_index=False)
    with replacing(path) as file:
        file.write(",".join(curves.columns).encode() + b"\n")
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _shorten(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        scale = 10 ** (CURVE_DIGITS - np.ceil(np.log10(np.abs(values))))
        rounded = np.round(values * scale) / scale
    return np.where(np.isfinite(rounded), rounded, values).astype(np.float32)


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads."""
    names = [column for column in ("dataset", "activation", "baseline") if column in frame]
    risky = {
        name: f"'{name}"
        for column in names
        for name in frame[column].unique()
        if name.lstrip().startswith(("=", "+", "-", "@"))
    }
    return frame.replace(dict.fromkeys(names, risky)) if risky else frame
