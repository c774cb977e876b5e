"""The settings that the user left open, chosen from the data."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.study.design import SCALES
from hyperstrip.study.options import Settings

TABLE_STEPS = 1500
"""About how many updates a table's trial gets, whatever its number of rows."""
MAX_TRIALS = 100_000
MAX_CURVE_ROWS = 10_000_000


def complete(asked: Settings, data: Data, first: Split) -> Settings:
    """Every setting of a study. `first` is one seed's split."""
    rows = len(first.train)
    usual: Settings = {
        "widths": [4, 8, 16] if data.is_table else [10, 32, 64],
        "lr": [1e-3, 1e-2, 1e-1] if data.is_table else [1e-4, 1e-3],
        "seeds": 30 if data.is_table and data.test is None else 10,
        "batch_size": _table_batch_size(rows) if data.is_table else 64,
        "metric": "accuracy" if data.classes else "r2",
    }
    settings = {name: value for name, value in asked.items() if name not in usual} | usual | asked
    steps = math.ceil(rows / settings["batch_size"])
    settings.setdefault("epochs", _table_epochs(steps) if data.is_table else _image_epochs(steps))
    settings.setdefault("margin", SCALES[settings["metric"]].margin)
    _check_together(settings, data)
    _check_size(settings)
    return settings


def design(data: Data, splits: Sequence[Split], metric: str) -> dict[str, float]:
    """What the statistics must know of the data. With uneven groups no one split is typical."""
    tested = [data.y[split.test] for split in splits]
    if metric in ("r2", "auc") and all(y.min() == y.max() for y in tested):
        raise InputError(
            f"The test rows hold only one class or value of the target, so they have no "
            f"{SCALES[metric].label}. Add rows with other values."
        )
    return {
        "resplit": data.test is None,
        "test_to_train": fmean(len(split.test) / len(split.train) for split in splits),
        "chance": fmean(_chance(y, metric) for y in tested),
    }


def _table_batch_size(rows: int) -> int:
    """A power of two that gives about 40 steps an epoch, within 16 to 512 rows."""
    return int(np.clip(2 ** round(math.log2(rows / 40)), 16, 512))


def _table_epochs(steps: int) -> int:
    return int(np.clip(round(TABLE_STEPS / steps, -1), 10, 200))


def _image_epochs(steps: int) -> int:
    return int(np.clip(round(600 / steps, -1), 30, 100))


def _chance(y: np.ndarray, metric: str) -> float:
    """The score of the best constant prediction."""
    if metric in ("r2", "auc"):
        return 0.0 if metric == "r2" else 0.5
    shares = np.unique(y, return_counts=True)[1] / len(y)
    if metric == "log_loss":
        return float(-shares @ np.log(shares))
    return float(shares.max() if metric == "accuracy" else 1 / len(shares))


def _check_together(settings: Settings, data: Data) -> None:
    if (settings["metric"] == "r2") != (data.task == "regression"):
        raise InputError(
            f"The metric {settings['metric']} does not suit {data.task}. "
            "Leave --metric out, or set --task."
        )
    if not settings["validation"] and len(settings["lr"]) > 1:
        raise InputError("Choosing among learning rates needs validation data. Give one rate.")
    if settings["dropout"] and "model" in settings:
        raise InputError("--dropout is for the built-in models. Put nn.Dropout in your own.")


def _check_size(settings: Settings) -> None:
    lists = (settings["activations"], settings["widths"], settings["lr"])
    trials = math.prod(map(len, lists)) * settings["seeds"]
    if trials > MAX_TRIALS or trials * settings["epochs"] > MAX_CURVE_ROWS:
        raise InputError(
            f"{trials:,} trials of {settings['epochs']:,} epochs pass the limit of {MAX_TRIALS:,} "
            f"trials or {MAX_CURVE_ROWS:,} epochs in all. Ask for fewer seeds, widths or epochs."
        )
