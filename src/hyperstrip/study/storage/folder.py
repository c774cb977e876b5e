"""A study's folder: choosing it, locking it, and keeping other studies' trials out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, takewhile, zip_longest
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hyperstrip.errors import InputError
from hyperstrip.files import PARTIAL, writing_to
from hyperstrip.study.storage.record import FILE, SUITE_FILE, Record, SuiteRecord, slug
from hyperstrip.study.storage.store import Snapshot, Store, grid

LOCK, TRIALS = ".lock", "trials.csv"
IGNORED = {
    LOCK,
    *(f".{name}{PARTIAL}" for name in (FILE, SUITE_FILE)),
    ".DS_Store",
    "Thumbs.db",
    ".ipynb_checkpoints",
    "lost+found",
}
DEFAULT_PARENT = Path("studies")
ROUNDING = 1e-4

Sketch = Callable[[int], list[Any]]
"""Sums up the starting weights of the user's model at a width."""


class Occupied(InputError):
    """The folder holds something that this run must leave alone."""


class Folder:
    """What a locked folder holds, for one run. Nothing is written until a stack is saved."""

    def __init__(self, path: Path, run: Record, sketch: Sketch) -> None:
        self.path, self.run, self.store = path, run, Store(path)
        self.checkpoints = list(self.store.unfinished())
        keys = [*self.store.finished, *(key for s in self.checkpoints for key in s.keys)]
        in_use = keys or (path / TRIALS).exists()  # a record alone is of a run that failed early
        self.held = Record.read(path) if in_use else run
        if conflict := self.held.conflict(run, {key.activation for key in keys}):
            raise Occupied(f"{path} holds a study with {conflict}. Give --out a new folder.")
        own = self.held.fingerprints["activations"] | run.fingerprints["activations"]
        self.fingerprints = run.fingerprints | {"activations": own}
        if run.settings.model:
            self.fingerprints["weights"] = self._checked_weights(sketch)
        self._announced = False

    def _checked_weights(self, sketch: Sketch) -> dict[str, Any]:
        held = self.held.fingerprints.get("weights") or {"width": self.run.settings.widths[0]}
        now = sketch(held["width"])
        pairs = zip_longest(held.get("sketch", now), now, fillvalue=math.inf)
        if any(None not in (a, b) and abs(a - b) > ROUNDING for a, b in pairs):
            raise Occupied(
                f"{self.path} holds a study whose model started from other weights. "
                "Give --out a new folder."
            )
        return {"sketch": now} | held

    def save(self, snapshot: Snapshot) -> None:
        if not self._announced:
            # The earlier grid stays on record, so that its study still opens if this run stops.
            replace(self.held, fingerprints=self.fingerprints).write(self.path)
            self._announced = True
        self.store.save(snapshot)

    def finish(self) -> Record:
        """Record the run's grid, joined with the earlier one if every trial of that is here."""
        old, new = self.held.settings, self.run.settings
        extra = {*(old.baseline_widths or ()), *(new.baseline_widths or ())}
        joined = replace(
            new,
            activations=list(dict.fromkeys(new.activations + old.activations)),
            widths=sorted({*old.widths, *new.widths}),
            baseline_widths=sorted(extra) or None,
            lr=sorted({*old.lr, *new.lr}),
            seeds=max(old.seeds, new.seeds),
        )
        settings = joined if self.store.has_all(grid(joined)) else new
        record = replace(self.run, settings=settings, fingerprints=self.fingerprints)
        record.write(self.path)
        self.store.tidy()
        return record


@contextmanager
def claim(out: Path | None, run: Record, sketch: Sketch) -> Iterator[Folder]:
    """`out`, or else the first default folder that is free or holds this very study."""
    for path in _default_paths(run) if out is None else [out]:
        folder = None
        try:
            check_usable(path)
            with locked(path):
                folder = Folder(path, run, sketch)
                yield folder
                return
        except Occupied:
            if out is not None or folder is not None:
                raise


def check_usable(path: Path, for_suite: bool = False) -> None:
    with writing_to(path):
        if for_suite and (path / SUITE_FILE).exists():
            SuiteRecord.read(path)
        elif not for_suite and (path / FILE).exists():
            Record.read(path)
        elif path.is_file():
            raise Occupied(f"{path} is a file. Give --out a new or empty folder.")
        elif path.exists() and (others := {entry.name for entry in path.iterdir()} - IGNORED):
            raise Occupied(
                f"{path} holds other files, such as {min(others)!r}. "
                "Give --out a new or empty folder."
            )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system drops the lock with the process, so a kill leaves none behind."""
    with writing_to(path):
        made = list(takewhile(lambda folder: not folder.exists(), [path, *path.parents]))
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or give --out another folder."
            ) from None
    try:
        yield
    finally:
        unused = not ((path / FILE).exists() or (path / SUITE_FILE).exists())
        if unused:
            with suppress(OSError):
                (path / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for folder in made if unused else ():
                folder.rmdir()


def _default_paths(run: Record) -> Iterator[Path]:
    name = slug(run.preset or run.name)
    for number in count(1):
        yield DEFAULT_PARENT / (f"{name}-{run.digest}" + (f"-{number}" if number > 1 else ""))
