"""A finished study or suite, read from its store."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from hyperstrip.analysis.design import Design
from hyperstrip.analysis.findings import analyse, analyse_suite, by_dataset
from hyperstrip.errors import InputError
from hyperstrip.report.notebook import ShownFindings, ShownSuiteFindings, shown
from hyperstrip.report.page import Header
from hyperstrip.study.candidates import Candidates
from hyperstrip.study.fitted import Ingredients, fitted_model
from hyperstrip.study.settings import Settings
from hyperstrip.study.storage.frames import frames, learned_frame
from hyperstrip.study.storage.record import SUITE_FILE, Record, SuiteRecord
from hyperstrip.study.storage.store import Key, Outcome, Store, grid
from hyperstrip.text import counted, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hyperstrip.prediction.model import Model


class _Result:
    findings: Any

    @property
    def verdicts(self) -> pd.DataFrame:
        return self.findings.verdicts

    @property
    def recommendation(self) -> str:
        """Which activation and width to use, and how well that scores."""
        return self.findings.recommendation

    def figure(self, chart: str = "differences") -> Figure:
        """A chart of the report as a Matplotlib figure: see `findings.figure`."""
        return self.findings.figure(chart)

    def _repr_html_(self) -> str:
        return self.findings._repr_html_()


class Study(_Result):
    """What `compare` and `load` return.

    Attributes:
        trials: a row for each trial, with its last epoch's scores.
        curves: a row for each trial and epoch.
        verdicts: a row for each activation and width, against the baseline.
        learned: a row for each trial and parameter of an activation of your own.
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
        self._outcomes = {key: stored[key] for key in grid(settings)}
        self.trials, self.curves = frames(self._outcomes, self.design.metric)
        self.ingredients = Ingredients(Candidates())

    def model(
        self,
        activation: Any = None,
        width: int | None = None,
        *,
        model: Any = None,
        backbone: Any = None,
        data: Any = None,
    ) -> Model:
        """The recommended network, or the best with this activation or width, trained on all rows.

        After `load`, give an `activation`, a `model` factory or a `backbone` of your own again.
        A network that is not yet in the folder is trained now, on `data` or the study's own file.
        """
        given = {"model": model, "backbone": backbone, "data": data}
        return fitted_model(
            self.folder, self.record, self.findings, self.ingredients, activation, width, given
        )

    @cached_property
    def learned(self) -> pd.DataFrame:
        return learned_frame(self._outcomes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ingredients": Ingredients(Candidates())}

    @cached_property
    def findings(self) -> ShownFindings:
        pulls = [outcome.influences for outcome in self._outcomes.values()]
        influences = None if any(one is None for one in pulls) else np.array(pulls)
        return shown(analyse(self.trials, self.curves, self.design, influences))

    @property
    def header(self) -> Header:
        return Header(self.name, self.description, self.settings | self.versions, self.command)

    def __repr__(self) -> str:
        return f"<Study of {self.name}: {len(self.trials):,} trials in {self.folder}>"


class Suite(_Result):
    """Several data sets' studies. Its tables are a `Study`'s, with a first column `dataset`.

    Attributes:
        studies: each set's `Study`, by name.
        verdicts: those on each set, then those over all of them, whose `dataset` is "all".
    """

    def __init__(self, folder: Path, settings: Settings, studies: dict[str, Study]) -> None:
        self.folder, self.studies = folder.absolute(), studies
        self.settings, self.command = settings.changed(), settings.command
        self.trials = by_dataset({name: study.trials for name, study in studies.items()})

    @cached_property
    def curves(self) -> pd.DataFrame:
        return by_dataset({name: study.curves for name, study in self.studies.items()})

    @cached_property
    def findings(self) -> ShownSuiteFindings:
        return shown(analyse_suite({name: study.findings for name, study in self.studies.items()}))

    def model(self, *_: Any, **__: Any) -> NoReturn:
        first = next(iter(self.studies.values())).folder
        raise InputError(f"A suite has a model for each data set. Use one study, such as {first}.")

    @property
    def header(self) -> Header:
        lines = [". ".join(study.description) for study in self.studies.values()]
        settings = {name: value for name, value in self.settings.items() if name != "data"}
        versions = next(iter(self.studies.values())).versions
        return Header(counted(len(lines), "data set"), lines, settings | versions, self.command)

    def __repr__(self) -> str:
        return f"<Suite of {counted(len(self.studies), 'data set')} in {self.folder}>"


def load(folder: str | os.PathLike[str]) -> Any:
    """Read a finished `Study` or `Suite` back from its folder."""
    path = Path(folder).expanduser()
    if not (path / SUITE_FILE).exists():
        return load_with_store(path)[0]
    record = SuiteRecord.read(path)
    if missing := [name for name, own in record.folders.items() if not (path / own).exists()]:
        raise InputError(
            f"The suite in {path} lacks {listed(missing, most=5)}. "
            "Run the command that started it again to finish it."
        )
    return Suite(path, record.settings, {n: load(path / own) for n, own in record.folders.items()})


def load_with_store(path: Path) -> tuple[Study, Store]:
    record, store = Record.read(path), Store(path)
    keys = grid(record.settings)
    if missing := sum(key not in store.finished for key in keys):
        raise InputError(
            f"The study in {path} lacks {missing:,} of its {len(keys):,} trials. "
            "Run the command that started it again to finish it."
        )
    return Study(path, record, store.finished), store
