"""The settings that the user left open, chosen from the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from hyperstrip.analysis.design import SCALES
from hyperstrip.analysis.statistics import FEWEST_SEEDS
from hyperstrip.data.dataset import Data, Split
from hyperstrip.data.splits import splitter
from hyperstrip.errors import InputError
from hyperstrip.study.settings import Settings

TABLE_STEPS = 1500
"""About how many updates a table's trial gets, whatever its number of rows."""
FIRST_LOOK_PASSES = 25_000
"""How many images of 64×64 pixels a trial sees in a first look."""
IMAGE_BATCH, WEIGHT_DECAY = 64, 0.05
MAX_TRIALS = 100_000
MAX_CURVE_ROWS = 10_000_000


def complete(asked: Settings, data: Data, first: Split) -> Settings:
    """Every setting of a study. `first` is one seed's split."""
    rows, is_table = len(first.train), data.is_table
    batch_size = asked.batch_size or (_table_batch_size(rows) if is_table else IMAGE_BATCH)
    steps = math.ceil(rows / batch_size)
    metric = asked.metric or ("accuracy" if data.classes else "r2")
    settings = replace(
        asked,
        widths=asked.widths or ([4, 8, 16] if is_table else [10, 32, 64]),
        lr=asked.lr or ([3e-3, 2e-2, 1e-1] if is_table else [1e-4, 1e-3]),
        seeds=asked.seeds or (30 if is_table else 10),
        epochs=asked.epochs or (_table_epochs(steps) if is_table else _image_epochs(steps)),
        batch_size=batch_size,
        weight_decay=WEIGHT_DECAY if asked.weight_decay is None else asked.weight_decay,
        schedule=asked.schedule or "cosine",
        early_stopping=bool(asked.early_stopping),
        init=asked.init or ("" if asked.model else "suited"),
        metric=metric,
        margin=asked.margin or SCALES[metric].margin or 0.0,
    )
    _check_together(settings, data)
    _check_size(settings)
    return settings


def first_look(asked: Settings, data: Data, first: Split, may_drop: bool) -> Settings:
    """What was left open, sized for images on a CPU. With `may_drop`, the activations too.

    The epochs depend on the data alone, so that the study can grow in its folder.
    """
    passes = len(first.train) * math.prod(data.x.shape[1:3]) / 64**2
    most = _image_epochs(math.ceil(len(first.train) / IMAGE_BATCH))
    spare = {"gelu", "parameterized_cone"} - {*asked.baselines} if may_drop else set()
    return replace(
        asked,
        activations=[name for name in asked.activations if name not in spare],
        widths=asked.widths or [32],
        lr=asked.lr or [1e-3],
        seeds=asked.seeds or FEWEST_SEEDS,
        epochs=asked.epochs or int(np.clip(round(FIRST_LOOK_PASSES / passes), 1, most)),
    )


def design(data: Data, splits: Sequence[Split], metric: str) -> dict[str, Any]:
    """What the statistics must know of the data. With uneven groups no one split is typical."""
    tested = [data.y[split.test] for split in splits]
    if metric in ("r2", "auc") and all(y.min() == y.max() for y in tested):
        raise InputError(
            f"The test rows hold only one class or value of the target, so they have no "
            f"{SCALES[metric].label}. Add rows with other values."
        )
    way = splitter(data)
    ever_tested = np.arange(len(data.y)) if way.resplits else splits[0].test
    return {
        "resplit": way.resplits,
        "test_to_train": fmean(len(split.test) / len(split.train) for split in splits),
        "chance": fmean(_chance(y, metric) for y in tested),
        "tested_to_train": len(ever_tested) / fmean(len(split.train) for split in splits),
        "test_rows": len(ever_tested),
        "buckets": len(np.unique(way.buckets[ever_tested])),
        "split": f"Rows are split {way.description}.",
        "alerts": list(data.alerts),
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
    if (settings.metric == "r2") != (data.task == "regression"):
        raise InputError(
            f"The metric {settings.metric} does not suit {data.task}. "
            "Leave --metric out, or set --task."
        )
    if not settings.validation and len(settings.lr) > 1:
        raise InputError("Choosing among learning rates needs validation data. Give one rate.")
    if settings.early_stopping and not settings.validation:
        raise InputError("Early stopping needs validation data. Turn one of the two off.")
    for name in ("dropout", "depth", "init") if settings.model else ():
        if name in settings.changed():
            raise InputError(f"--{name} is for the built-in models. Build it into your own.")


def _check_size(settings: Settings) -> None:
    trials = len(settings.cells) * len(settings.lr) * settings.seeds
    if trials > MAX_TRIALS or trials * settings.epochs > MAX_CURVE_ROWS:
        raise InputError(
            f"{trials:,} trials of {settings.epochs:,} epochs pass the limit of {MAX_TRIALS:,} "
            f"trials or {MAX_CURVE_ROWS:,} epochs in all. Ask for fewer seeds, widths or epochs."
        )
