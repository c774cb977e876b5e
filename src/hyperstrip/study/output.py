"""What a study prints, and the files that are made from its store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from hyperstrip.files import write_text
from hyperstrip.study.result import Study, Suite, load, load_with_store
from hyperstrip.study.storage.folder import TRIALS, locked
from hyperstrip.study.storage.frames import frames, write_csv, write_curves
from hyperstrip.study.storage.record import SUITE_FILE, Record
from hyperstrip.study.storage.store import Store

if TYPE_CHECKING:
    from hyperstrip.report.page import Section

REPORT = "report.html"

Sections = Callable[[Study], Sequence["Section"]]
"""Gives a preset's study the sections that its report adds."""


@dataclass(frozen=True)
class Preset:
    """Marks a study as one of the ready-made ones."""

    name: str
    command: str
    """Shown as the command that repeats it."""
    sections: Sections | None = None


def publish(study: Study, store: Store, sections: Sections | None) -> None:
    """Write the tables and the report. The caller holds the folder's lock."""
    from hyperstrip.report.page import learned_section, render

    trials, curves = study.trials, study.curves
    if len(store.finished) > len(trials):  # left by runs whose grids do not join up
        trials, curves = frames(dict(sorted(store.finished.items())), study.design.metric)
    write_csv(study.folder / TRIALS, trials)
    write_curves(study.folder / "curves.csv", curves)
    write_csv(study.folder / "verdicts.csv", study.verdicts)
    extra = [*sections(study)] if sections and study.preset else []
    if len(study.learned):
        write_csv(study.folder / "learned.csv", study.learned)
        extra.append(learned_section(study.findings, study.learned))
    write_text(study.folder / REPORT, render(study.findings, study.header, extra))


def publish_suite(suite: Suite) -> None:
    from hyperstrip.report.page import render

    write_csv(suite.folder / TRIALS, suite.trials)
    write_csv(suite.folder / "verdicts.csv", suite.verdicts)
    write_text(suite.folder / REPORT, render(suite.findings, suite.header))


def rebuild(folder: Path, sections: Sections | None = None) -> None:
    """Make the tables and the report again, and print the verdict."""
    is_suite, console = (folder / SUITE_FILE).exists(), new_console()
    if not is_suite:
        Record.read(folder)  # so that no lock is put where there is no study
    with locked(folder):
        if is_suite:
            publish_suite(result := load(folder))
        else:
            result, store = load_with_store(folder)
            publish(result, store, sections)
    show_verdict(result, console)
    say(console, f"Report: {folder / REPORT}")


def show_verdict(study: Study | Suite, console: Console) -> None:
    from hyperstrip.report.terminal import show

    if not console.quiet:
        show(study.findings, console)


def new_console(quiet: bool = False, stderr: bool = False) -> Console:
    return Console(quiet=quiet, stderr=stderr, highlight=False, force_jupyter=False)


def say(console: Console, *lines: str) -> None:
    console.print("\n".join(lines), markup=False, emoji=False, soft_wrap=True)
