"""Data that is already in memory: (X, y), or a torch Dataset. X keeps all its columns."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from hyperstrip.data import limits
from hyperstrip.data.dataset import Data
from hyperstrip.data.images import pictures
from hyperstrip.data.likeness import Neighbours
from hyperstrip.data.options import Options, is_given
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader
from hyperstrip.data.tables.encoder import float32_range, narrowed
from hyperstrip.data.tables.formats import as_column
from hyperstrip.data.tables.labels import Column
from hyperstrip.data.tables.reader import number_groups, read_table
from hyperstrip.data.tables.roles import as_time
from hyperstrip.data.tables.targets import Target, TargetEncoding, encode_target
from hyperstrip.errors import InputError
from hyperstrip.text import counted

CHANNELS = (1, 3, 4)


def read_arrays(source: Any, options: Options) -> Data:
    side = options.backbone.size if options.backbone else options.image_size
    x, y = _pair(source, side)
    if hasattr(x, "columns") or x.dtype.kind not in "biuf":
        return _read_as_table(x, y, options)
    resizing = ["image_size"] if x.shape[1:3] == (options.image_size,) * 2 else []
    options.refuse("arrays", allowed=("task", "group", "time", "test", "backbone", *resizing))
    notes: list[str] = []
    rows, groups, time = len(x), None, None
    if is_given(options.group):
        groups = number_groups(_for_each_row(options.group, "group", rows), notes)
    if is_given(options.time):
        time = as_time(_read(_for_each_row(options.time, "time", rows)), "That array")
    if options.test is not None:
        x, y = _with_test(x, y, *_pair(options.test, side))
        added = np.arange(len(y) - rows)
        groups = None if groups is None else np.r_[groups, groups.max() + 1 + added]
        time = None if time is None else np.r_[time, np.nan * added]
    kept, (y, classes), written = _target(y, options.task, x.ndim > 2, notes)
    test = None if options.test is None else np.flatnonzero(np.flatnonzero(kept) >= rows)
    if test is not None and len(test) in (0, len(y)):
        raise InputError("The training or the test data has no target. Give a y for both.")
    if not kept.all():
        notes.append(f"Left out {counted((~kept).sum(), 'row')} with no target")
        x, groups, time = (None if part is None else part[kept] for part in (x, groups, time))
    data = Data(
        x, y, classes, "arrays", "y", test=test, groups=groups, time=time, target_encoding=written
    )
    data = replace(data, x=as_images(x)) if x.ndim > 2 else _with_features(data, notes)
    return replace(data, notes=tuple(notes))


@dataclass(frozen=True)
class ArrayEncoder:
    """How an array's columns become features. Those with `gaps` get an indicator, at the end."""

    shift: Sequence[float]
    scale: Sequence[float]
    gaps: Sequence[int]

    def transform(self, x: np.ndarray) -> np.ndarray:
        numbers = narrowed(_finite(x), np.array(self.shift), np.array(self.scale))
        parts = [numbers, np.isnan(numbers[:, self.gaps])]
        return np.ascontiguousarray(np.hstack(parts) if self.gaps else numbers)


def _pair(source: Any, image_size: int | None) -> tuple[Any, np.ndarray]:
    is_pair = isinstance(source, tuple | list) and len(source) == 2
    x, y = source if is_pair else _drain(source, image_size)
    if hasattr(x, "columns") and not hasattr(x, "items"):  # polars, Arrow and their kin
        x = pa.table(x).to_pandas()
    x, y = x if hasattr(x, "columns") else as_array(x), as_array(y)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim == 1 and not hasattr(x, "columns"):
        x = x[:, None]
    if not 2 <= x.ndim <= 4 or y.shape != x.shape[:1] or 0 in x.shape:
        raise InputError(
            f"X has the shape {x.shape} and y {y.shape}. "
            "Give a row or an image in X for each label or number in y."
        )
    size = x.size * (1 if x.ndim > 2 and x.dtype == np.uint8 else 4)
    limits.check_limit(size, limits.ARRAY_BYTES, "bytes in X", "Use a sample of it")
    return x, y


def _drain(dataset: Any, image_size: int | None) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each example is read once, so a random transform is drawn once."""
    is_indexed = hasattr(dataset, "__len__") and not hasattr(dataset, "__iter__")
    inputs, targets = [], []
    size = 0
    for example in (dataset[i] for i in range(len(dataset))) if is_indexed else dataset:
        if not isinstance(example, tuple | list) or len(example) != 2:
            raise InputError(f"Found a {type(example).__name__} as an example. Give (x, y) pairs.")
        x, y = example
        if isinstance(x, Image.Image):
            image_size = image_size or pictures.default_size([min(x.size)])
            x = pictures.square(x, image_size)
        inputs.append(as_array(x))
        targets.append(as_array(y))
        size += inputs[-1].nbytes
        limits.check_limit(size, limits.ARRAY_BYTES, "bytes of examples", "Use a subset")
    x = as_array(inputs)
    return pictures.without_unused_colour(x) if image_size and x.ndim == 4 else x, targets


def as_array(values: Any) -> np.ndarray:
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.float() if values.dtype == torch.bfloat16 else values
        return values.numpy(force=True)
    if hasattr(values, "toarray"):
        limits.check_limit(4 * np.prod(values.shape), limits.ARRAY_BYTES, "bytes in X", "Use less")
        return values.toarray()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError("The examples differ in shape. Resize them to one shape.") from error


def _read_as_table(x: Any, y: np.ndarray, options: Options) -> Data:
    import pandas as pd

    def joined(x: Any, y: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(x).reset_index(drop=True)
        return pd.concat([frame, pd.Series(y, name="y")], axis="columns")

    options.refuse(
        "(X, y)", allowed=("task", "drop", "keep", "group", "time", "test", "decimal", "labels")
    )
    test = None if options.test is None else joined(*_pair(options.test, None))
    return read_table(joined(x, y), replace(options, test=test, target=-1))


def _for_each_row(given: Any, option: str, rows: int) -> Any:
    values = as_array(given)
    if values.shape != (rows,):
        raise InputError(f"With arrays, --{option} needs a label for each of the {rows:,} rows.")
    return as_column(values)


def _read(cells: Any, keep_words: bool = False) -> Column:
    table = Table("y", [cells], np.arange(1, len(cells) + 1), labels="exact")
    return ColumnReader(table).read(0, keep_words)


def _with_test(
    x: np.ndarray, y: np.ndarray, test_x: Any, test_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    test_x = as_array(test_x)
    is_scaled_alike = x.ndim == 2 or (x.dtype.kind == "f") == (test_x.dtype.kind == "f")
    if test_x.shape[1:] != x.shape[1:] or test_x.dtype.kind not in "biuf" or not is_scaled_alike:
        raise InputError(
            f"A test example is {test_x.dtype} {test_x.shape[1:]} and a training example "
            f"{x.dtype} {x.shape[1:]}. Prepare both in the same way."
        )
    return np.concatenate([x, test_x]), np.concatenate([y, test_y])


def _target(
    y: np.ndarray, task: str | None, of_images: bool, notes: list[str]
) -> tuple[np.ndarray, Target, TargetEncoding]:
    """Which rows have a target, those rows' targets, and how they were written."""
    if task is None and of_images and y.dtype.kind in "iu":
        task = "classification"
    column = _read(cells := as_column(y), keep_words=task != "regression")
    kept = ~column.missing
    target = encode_target("y", column := column.keep(kept), task, notes)
    table = Table("y", [], np.arange(0), ["y"])
    return kept, target, TargetEncoding.of(table, 0, cells.filter(kept), column, target)


def _with_features(data: Data, notes: list[str]) -> Data:
    if count := np.isinf(data.x).sum():
        notes.append(f"{counted(count, 'infinite value')} taken as missing")
    x = _finite(data.x)
    training = x if data.test is None else np.delete(x, data.test, axis=0)
    gaps = np.flatnonzero(np.isnan(training).any(axis=0)).tolist()
    if gaps:
        notes.append(f"Added an indicator for each of {counted(len(gaps), 'column')} with gaps")
    shift, scale = float32_range(training)
    encoder, sample = ArrayEncoder(shift.tolist(), scale.tolist(), gaps), Neighbours(data.y)
    names = [f"column {number + 1}" for number in range(x.shape[1])]
    alerts = sample.giveaway_alerts(names, sample.likeness(sample.of(x).T).tolist())
    return replace(data, x=encoder.transform(x), alerts=alerts, encoder=encoder)


def _finite(x: np.ndarray) -> np.ndarray:
    x = x if x.dtype in (np.float32, np.float64) else x.astype(np.float64)
    infinite = np.isinf(x)
    return np.where(infinite, np.nan, x) if infinite.any() else x


def as_images(x: np.ndarray) -> np.ndarray:
    if x.ndim == 3:
        x = x[..., None]
    elif x.shape[3] not in CHANNELS and x.shape[1] < x.shape[3]:
        x = x.transpose(0, 2, 3, 1)
    low, high = x.min(), x.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The images hold NaN or infinite pixels. Replace them with numbers.")
    is_whole = x.dtype.kind in "iu" or (high > 1 and not any((image % 1).any() for image in x))
    is_bytes = is_whole and low >= 0 and high <= 255
    return np.ascontiguousarray(x, np.uint8 if is_bytes else np.float32)
