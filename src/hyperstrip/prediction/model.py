"""A trained network with all that it needs to predict from raw rows."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.arrays import as_array
from hyperstrip.data.images.pictures import ImageEncoder
from hyperstrip.data.options import Options
from hyperstrip.data.sources import as_path
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader
from hyperstrip.data.tables.labels import as_written, positions_among
from hyperstrip.errors import InputError
from hyperstrip.files import replacing
from hyperstrip.prediction import saving
from hyperstrip.prediction.new_images import read_new_images
from hyperstrip.prediction.new_rows import NewRows, as_table, read_rows
from hyperstrip.prediction.saving import Blueprint


class Model:
    """What `study.model()` and `load_model` return.

    Its methods take rows in any form that `compare` reads, or one row as a dict, and the keywords
    `encoding`, `header_row` and `decimal`.

    Attributes:
        module: a `torch.nn.Module` from `encode(rows)` to logits, or to the target.
        classes: the labels, in the order of `predict_proba`'s columns; none for a quantity.
        activation, width: what the network is made of.
    """

    def __init__(self, module: nn.Sequential, blueprint: Blueprint, backbone: Any = None) -> None:
        self.module, self.blueprint, self._backbone = module, blueprint, backbone
        self.activation, self.width = blueprint.activation, blueprint.width
        self.classes = blueprint.target.values

    def predict(self, rows: Any, **reading: Any) -> np.ndarray:
        """A label or a quantity for each row, in their order."""
        outputs = self.outputs(self._read(rows, reading))
        return self.classes[outputs.argmax(1)] if len(self.classes) else outputs[:, 0]

    def predict_proba(self, rows: Any, **reading: Any) -> np.ndarray:
        """(rows, classes)."""
        if not len(self.classes):
            raise InputError(
                "The model predicts a quantity, which has no probabilities. Call predict."
            )
        return self.outputs(self._read(rows, reading))

    def score(self, rows: Any, y: Any = None, **reading: Any) -> float:
        """The study's metric, on the rows that hold the target or have one in `y`."""
        new = self._read(rows if y is None else (rows, y), reading)
        score, count = self.judge(self.outputs(new), new.truth, reading.get("decimal"))
        if not count:
            raise InputError(f"No row has a {self.blueprint.target.name!r}. Give the target too.")
        return score

    def encode(self, rows: Any, **reading: Any) -> Tensor:
        """The inputs of `module`."""
        return torch.from_numpy(np.concatenate(list(self._read(rows, reading).inputs)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """One file of plain arrays and JSON, with `module`'s weights as they are now."""
        with _evaluating(self.module):
            content = saving.dumps(self.module, self.blueprint)
        with replacing(Path(path).expanduser()) as file:
            file.write(content)

    def read(self, rows: Any, options: Options, notes: list[str]) -> NewRows:
        encoder, target = self.blueprint.encoder, self.blueprint.target
        if isinstance(rows, tuple) and len(rows) == 2 and np.ndim(rows[1]) == 1:
            truth = as_table("y", [as_array(rows[1])])
            return replace(self.read(rows[0], options, notes), truth=truth)
        if isinstance(encoder, ImageEncoder):
            return read_new_images(as_path(rows), encoder, target, self._backbone, notes)
        return read_rows(as_path(rows), encoder, target, options, notes)

    def outputs(self, rows: NewRows) -> np.ndarray:
        """float64 (rows, outputs): probabilities, or the quantity as the user writes it."""
        network, last = self.module[:-1], self.module[-1]
        first, found = next(network.parameters()), []
        with _evaluating(self.module):
            for x in rows.inputs:
                # float32 would flatten a target with a large offset, such as a timestamp.
                outputs = last(network(torch.from_numpy(x).to(first)).cpu().double())
                found.append(outputs.T.softmax(0).T if len(self.classes) else outputs)
        return torch.cat(found).numpy()

    def judge(
        self, outputs: np.ndarray, truth: Table | None, decimal: str | None
    ) -> tuple[float, int]:
        """The score, and the number of rows that it rests on. An unknown label counts as wrong."""
        if truth is None:
            return np.nan, 0
        if len(truth.rows) != len(outputs):
            raise InputError(
                f"Found {len(truth.rows):,} targets for {len(outputs):,} rows. Give one each."
            )
        target = self.blueprint.target
        if target.labels:
            y = positions_among(as_written(truth.columns[0]), [*target.labels, None])
            known = y < len(target.labels)
        else:
            y = ColumnReader(truth, decimal).read_as(0, "number", target.spelling).values
            y, known = y * target.factor, ~np.isnan(y)
        if not known.any():
            return np.nan, 0
        return _score(self.blueprint.metric, outputs[known], y[known]), int(known.sum())

    def _read(self, rows: Any, reading: dict[str, Any]) -> NewRows:
        options, notes = Options(**reading), list[str]()
        options.refuse("new rows", allowed=("encoding", "header_row", "decimal"))
        new = self.read(rows, options, notes)
        for note in notes:
            if "taken as missing" in note or note.startswith("Left out"):
                warnings.warn(note, stacklevel=3)
        return new

    def __repr__(self) -> str:
        return f"<Model of {self.blueprint.target.name!r}: {self.activation} at width {self.width}>"


def load_model(
    path: str | os.PathLike[str], *, model: Any = None, activation: Any = None, backbone: Any = None
) -> Model:
    """Read a saved model, or a study's recommended one from its folder.

    A file holds no code, so a `model` factory, an `activation` or a `backbone` of your own is
    given again.
    """
    file = Path(path).expanduser()
    module, blueprint = saving.load(
        file / saving.RECOMMENDED if file.is_dir() else file, model, activation
    )
    if not (isinstance(encoder := blueprint.encoder, ImageEncoder) and encoder.digest):
        return Model(module, blueprint)
    from hyperstrip.data.images.backbone import Backbone

    if (source := encoder.backbone if backbone is None else backbone) is None:
        raise InputError("The model works on your own backbone's features. Give --backbone again.")
    features = source if isinstance(source, Backbone) else Backbone(source, encoder.shape[0])
    if features.encoder.digest != encoder.digest:
        raise InputError(
            "That backbone differs from the one in training. Give the same --backbone."
        )
    return Model(module, blueprint, features)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    training = [layer for layer in module.modules() if layer.training]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for layer in training:
            layer.training = True


def _score(metric: str, outputs: np.ndarray, y: np.ndarray) -> float:
    if metric == "r2":
        return float(1 - np.mean((outputs[:, 0] - y) ** 2) / y.var()) if y.var() else np.nan
    if metric == "log_loss":
        return float(-np.log(np.where(y < 0, 0, outputs[np.arange(len(y)), y]).clip(1e-15)).mean())
    if metric == "auc":
        from sklearn.metrics import roc_auc_score

        present = [c for c in np.unique(y[y >= 0]) if (y != c).any()]
        return float(np.mean([roc_auc_score(y == c, outputs[:, c]) for c in present] or np.nan))
    right = outputs.argmax(1) == y
    return float(
        right.mean()
        if metric == "accuracy"
        else np.mean([right[y == c].mean() for c in np.unique(y)])
    )
