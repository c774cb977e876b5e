"""Finished stacks and checkpoints, each one file of plain arrays."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product, repeat
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from hyperstrip.errors import InputError
from hyperstrip.files import replacing
from hyperstrip.study.settings import Settings
from hyperstrip.study.storage.record import digest_of, slug
from hyperstrip.training.spec import MEASURES
from hyperstrip.version import __version__

STATE = "state/"

Learned = dict[str, list[float]]
"""The mean, the lowest and the highest value of each parameter of an activation."""


class Key(NamedTuple):
    """Names a trial within a study."""

    activation: str
    width: int
    lr: float
    seed: int


class Order(NamedTuple):
    """Names a network that is trained on all rows."""

    activation: str
    width: int
    lr: float
    epochs: int
    starts: int

    def path(self, folder: Path) -> Path:
        return folder / "models" / f"{slug(self.activation)}-{self.width}-{digest_of(self)}.npz"


def grid(settings: Settings) -> list[Key]:
    axes = (settings.cells, settings.lr, range(settings.seeds))
    return [Key(*cell, lr, seed) for cell, lr, seed in product(*axes)]


@dataclass(frozen=True)
class Snapshot:
    """A stack at a pause in its training."""

    keys: list[Key]
    parameters: list[int] = field(default_factory=list)
    curves: np.ndarray = field(default_factory=lambda: np.empty((0, 0, 0), np.float32))
    """(trials, epochs so far, MEASURES)."""
    state: dict[str, np.ndarray] = field(default_factory=dict)
    """What training needs to go on; empty before the first step and after the last."""
    influences: np.ndarray | None = None
    """(trials, BUCKETS), once it has finished. Format 1 has none."""
    learned: Sequence[Learned] = ()
    """For each trial, once it has finished, if the user's activation has parameters."""

    @property
    def epoch(self) -> int:
        return self.curves.shape[1]


class Outcome(NamedTuple):
    parameters: int
    curve: np.ndarray
    influences: np.ndarray | None
    learned: Learned


class Store:
    def __init__(self, folder: Path) -> None:
        self.stacks = folder / "stacks"
        self.checkpoints = folder / "checkpoints"
        self.finished: dict[Key, Outcome] = {}
        for path in _files(self.stacks):
            self._add(_read(path))

    def unfinished(self) -> Iterator[Snapshot]:
        """Training state is the engine's own, so another release starts those stacks again."""
        for path in _files(self.checkpoints):
            with suppress(InputError):
                snapshot = _read(path)
                if snapshot.state and not self.has_all(snapshot.keys):
                    yield snapshot

    def has_all(self, keys: list[Key]) -> bool:
        return all(key in self.finished for key in keys)

    def save(self, snapshot: Snapshot) -> None:
        name = hashlib.sha256(repr(snapshot.keys).encode()).hexdigest()[:16] + ".npz"
        if snapshot.state:
            _write(self.checkpoints / name, snapshot)
            return
        # A resumed stack may repeat trials that finished elsewhere meanwhile: the first stands.
        new = [n for n, key in enumerate(snapshot.keys) if key not in self.finished]
        if new:
            keys, counts = [snapshot.keys[n] for n in new], [snapshot.parameters[n] for n in new]
            pulls = None if snapshot.influences is None else snapshot.influences[new]
            learned = [snapshot.learned[n] for n in new if snapshot.learned]
            fresh = Snapshot(
                keys, counts, _widened(*_narrowed(snapshot.curves[new])), {}, pulls, learned
            )
            _write(self.stacks / name, fresh)
            self._add(fresh)
        (self.checkpoints / name).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Remove the checkpoints of trials that have all finished."""
        for path in _files(self.checkpoints):
            with suppress(InputError):
                if self.has_all(_read(path).keys):
                    path.unlink()
        with suppress(OSError):
            self.checkpoints.rmdir()

    def _add(self, snapshot: Snapshot) -> None:
        pulls = repeat(None) if snapshot.influences is None else snapshot.influences
        outcomes = map(
            Outcome, snapshot.parameters, snapshot.curves, pulls, snapshot.learned or repeat({})
        )
        self.finished.update(zip(snapshot.keys, outcomes, strict=True))


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.npz"))


def _write(path: Path, snapshot: Snapshot) -> None:
    arrays: dict[str, Any] = {
        **dict(zip(Key._fields, zip(*snapshot.keys, strict=True), strict=True)),
        **{STATE + name: array for name, array in snapshot.state.items()},
        "parameters": snapshot.parameters,
        "curves": snapshot.curves,
        "measures": MEASURES,
        "version": __version__,
    }
    if not snapshot.state:
        arrays["curves"], arrays["last"] = _narrowed(snapshot.curves)
    if snapshot.influences is not None:
        arrays["influences"] = snapshot.influences
    if any(snapshot.learned):
        arrays["learned"] = json.dumps(snapshot.learned)
    # As np.savez_compressed writes it, but at a level that is four times as fast.
    method = ZIP_STORED if snapshot.state else ZIP_DEFLATED
    with replacing(path) as file, ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _narrowed(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curves in float16, with each measure in one run that compresses well; and their ends."""
    most = float(np.finfo(np.float16).max)
    return curves.clip(-most, most).astype(np.float16, order="F"), curves[:, -1]


def _widened(curves: np.ndarray, last: np.ndarray | None) -> np.ndarray:
    wide = curves.astype(np.float32, order="C")
    if last is not None:
        wide[:, -1] = last
    return wide


def _read(path: Path) -> Snapshot:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            columns = (arrays[name].tolist() for name in Key._fields)
            keys = [Key(*values) for values in zip(*columns, strict=True)]
            names = arrays.files if arrays["version"] == __version__ else ()
            state = {n.removeprefix(STATE): arrays[n] for n in names if n.startswith(STATE)}
            curves = _widened(arrays["curves"], arrays.get("last"))
            curves = _current_measures(curves, arrays["measures"].tolist())
            counts = arrays["parameters"].tolist()
            learned = json.loads(str(arrays.get("learned", "[]")))
            return Snapshot(keys, counts, curves, state, arrays.get("influences"), learned)
    except Exception as error:  # damaged bytes can raise anything in zipfile and NumPy
        raise InputError(
            f"{path} is damaged. Restore it, or delete it and its trials will be trained again."
        ) from error


def _current_measures(curves: np.ndarray, stored: list[str]) -> np.ndarray:
    """A measure that another release did not record is NaN."""
    if stored == list(MEASURES):
        return curves
    by_name = dict(zip(stored, np.moveaxis(curves, -1, 0), strict=True))
    absent = np.full(curves.shape[:2], np.nan, np.float32)
    return np.stack([by_name.get(name, absent) for name in MEASURES], axis=-1)
