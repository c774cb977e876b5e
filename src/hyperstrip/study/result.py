"""A finished study, read from its store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from hyperstrip.errors import InputError
from hyperstrip.study.command import repeat_command
from hyperstrip.study.findings import Design, Findings, analyse
from hyperstrip.study.record import Record
from hyperstrip.study.store import Key, Outcome, Store, grid
from hyperstrip.study.tables import frames


class Study:
    """What `compare` and `load` return.

    Attributes:
        trials: a row for each trial, with its last epoch's scores.
        curves: a row for each trial and epoch.
        verdicts: a row for each activation and width, against the baseline.
        settings: every setting, under the names of `compare`'s arguments.
        command: what repeats the study.
        folder: where it is stored.
    """

    def __init__(self, folder: Path, record: Record, stored: Mapping[Key, Outcome]) -> None:
        self.folder = folder.absolute()
        self.name = record.name
        self.description = record.description
        self.settings = settings = record.settings
        self.versions = record.versions
        self.preset = record.preset
        self.command = record.preset_command or repeat_command(settings)
        rules = {name: settings[name] for name in ("metric", "baseline", "margin")}
        self.design = Design(**rules, **record.design)
        own = {key: stored[key] for key in grid(settings)}
        self.trials, self.curves = frames(own, self.design.metric)

    @cached_property
    def findings(self) -> Findings:
        return analyse(self.trials, self.curves, self.design)

    @property
    def verdicts(self) -> pd.DataFrame:
        return self.findings.verdicts

    def __repr__(self) -> str:
        return f"<Study of {self.name}: {len(self.trials):,} trials in {self.folder}>"


def load(folder: str | os.PathLike[str]) -> Study:
    """Read a finished study back from its folder."""
    return load_with_store(Path(folder).expanduser())[0]


def load_with_store(path: Path) -> tuple[Study, Store]:
    record, store = Record.read(path), Store(path)
    keys = grid(record.settings)
    if missing := sum(key not in store.finished for key in keys):
        raise InputError(
            f"The study in {path} lacks {missing:,} of its {len(keys):,} trials. "
            "Run the command that started it again to finish it."
        )
    return Study(path, record, store.finished), store
