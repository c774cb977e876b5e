"""A finished study, read from its store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.findings import Findings, analyse
from hyperstrip.errors import InputError
from hyperstrip.report.page import Header
from hyperstrip.study.storage.frames import frames
from hyperstrip.study.storage.record import Record
from hyperstrip.study.storage.store import Key, Outcome, Store, grid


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
        self.folder, self.record, settings = folder.absolute(), record, record.settings
        self.name = record.name
        self.description = record.description
        self.settings = settings.as_dict()
        self.versions = record.versions
        self.preset = record.preset
        self.command = record.preset_command or settings.command
        self.design = Design(**settings.shared_with(Design), **record.design)
        own = {key: stored[key] for key in grid(settings)}
        self.trials, self.curves = frames(own, self.design.metric)

    @cached_property
    def findings(self) -> Findings:
        return analyse(self.trials, self.curves, self.design)

    @property
    def verdicts(self) -> pd.DataFrame:
        return self.findings.verdicts

    @property
    def header(self) -> Header:
        return Header(self.name, self.description, self.settings | self.versions, self.command)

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
