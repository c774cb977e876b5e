"""A study from start to finish: settle the settings, train what is missing, publish."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console

from hyperstrip.activations import BUILT_IN
from hyperstrip.analysis.findings import check_set_names
from hyperstrip.analysis.wording import at
from hyperstrip.data import summary
from hyperstrip.data.dataset import Data
from hyperstrip.data.splits import split, splitter
from hyperstrip.errors import InputError
from hyperstrip.files import replacing
from hyperstrip.prediction.saving import RECOMMENDED
from hyperstrip.study import defaults
from hyperstrip.study.candidates import Candidates
from hyperstrip.study.execution.local import Local
from hyperstrip.study.execution.progress import Progress
from hyperstrip.study.execution.refit import refit
from hyperstrip.study.execution.trainer import Trainer
from hyperstrip.study.fitted import Ingredients, orders_for, train_missing
from hyperstrip.study.output import (
    REPORT,
    Preset,
    new_console,
    publish,
    publish_suite,
    say,
    show_verdict,
)
from hyperstrip.study.result import Study, Suite
from hyperstrip.study.settings import DEFINING, Settings
from hyperstrip.study.storage.folder import DEFAULT_PARENT, Folder, claim, locked
from hyperstrip.study.storage.record import SUITE_FILE, Record, SuiteRecord, digest_of
from hyperstrip.study.storage.store import Snapshot, grid
from hyperstrip.text import counted

if TYPE_CHECKING:
    from hyperstrip.study.execution.cluster import Cluster

SAMPLED_SPLITS = 10
TRUSTED_DEVICES = ("cpu",)


@dataclass(frozen=True)
class Request:
    """All that `compare` was asked for, but for the data and the folder."""

    candidates: Candidates
    settings: Settings
    cluster: Any
    preset: Preset | None
    quiet: bool
    backbone: Any = None


class _Finished(NamedTuple):
    folder: Folder
    study: Study
    """The trials that were asked for."""
    whole: Study
    """With those of earlier runs."""
    call: Callable[..., Any]
    """Calls a function of the trainer and the data, where the device is."""


def run_study(data: Data, request: Request, out: Path | None) -> Study:
    """The answer covers what was asked. The folder's files may cover more."""
    console = new_console(request.quiet)
    with _trained(data, request, out, console) as run:
        console.print()
        show_verdict(run.study, console)
        publish(run.whole, run.folder.store, request.preset.sections if request.preset else None)
        trials = f" (of all {len(run.whole.trials):,} trials in the folder)"
        say(
            console, f"Report: {run.folder.path / REPORT}{'' if run.study is run.whole else trials}"
        )
        if not request.preset:
            say(console, _end_with_models(run, data, request))
    return run.study


def run_suite(sets: dict[str, Data], request: Request, out: Path | None) -> Suite:
    """Each set is a study in a folder of its own, and so resumes and spreads as one does."""
    check_set_names(sets)
    console, asked, studies = new_console(request.quiet), request.settings, {}
    if any(data.is_table for data in sets.values()):  # every set needs the same activations
        request = replace(request, candidates=replace(request.candidates, are_default=False))
    for data in sets.values():  # so that no set is refused after the others have trained
        defaults.complete(asked, data, split(data, 0, asked.validation))
    if out is None:
        shared = [getattr(asked, name) for name in (*DEFINING, "device")]
        each = {name: summary.fingerprint(data) for name, data in sets.items()}
        out = DEFAULT_PARENT / f"suite-{digest_of([each, shared, request.candidates.fingerprints])}"
    record = SuiteRecord.of(asked, sets)
    with locked(out):
        if not (out / SUITE_FILE).exists():  # an earlier one stays, to open if this run stops
            record.write(out)
        for number, (name, data) in enumerate(sets.items(), 1):
            say(console, f"\nData set {number} of {len(sets)}")
            assert isinstance(asked.data, dict)
            own = replace(request, settings=replace(asked, data=asked.data[name]))
            with _trained(data, own, out / record.folders[name], console) as run:
                studies[name] = run.study
                _end_with_models(run, data, own)
        record.write(out)
        publish_suite(suite := Suite(out, asked, studies))
    console.print()
    show_verdict(suite, console)
    say(console, f"Report: {out / REPORT}")
    return suite


@contextmanager
def _trained(
    data: Data, request: Request, out: Path | None, console: Console
) -> Iterator[_Finished]:
    """The locked folder, once it holds every trial that was asked for."""
    with _machines(request.cluster, data) as machines:
        run, trainer, notes = settle(data, request, machines)
        call = partial(machines.call, trainer)
        with claim(out, run, partial(call, Trainer.starting_weights)) as folder:
            stacks = _remaining(folder, trainer, machines, notes)
            say(console, *run.description, *_outline(folder), *notes)
            work = sum(len(stack.keys) * (run.settings.epochs - stack.epoch) for stack in stacks)
            if stacks:
                with Progress(new_console(request.quiet, stderr=True), work) as progress:
                    machines.run(trainer, stacks, folder, progress)
            study = whole = Study(folder.path, run, folder.store.finished)
            study.ingredients = Ingredients(request.candidates, data, request.backbone)
            if (record := folder.finish()).settings != run.settings:
                whole = Study(folder.path, record, folder.store.finished)
            yield _Finished(folder, study, whole, call)


def _end_with_models(run: _Finished, data: Data, request: Request) -> str:
    """Train the recommended network on all rows, and the others too where that costs little."""
    path, findings, settings = run.folder.path, run.whole.findings, run.whole.record.settings
    is_cheap = data.is_table and not settings.model and set(settings.activations) <= set(BUILT_IN)
    cells = [
        findings.choice,
        *(c for c in findings.validation.index if is_cheap and c != findings.choice),
    ]
    best, *_ = orders = orders_for(cells, findings, settings)
    known = {*BUILT_IN, *request.candidates.activations}
    train_missing(
        path,
        orders if best.activation in known else [],
        lambda missing: run.call(refit, missing, settings.model),
    )
    if (
        is_cheap and run.study is run.whole
    ):  # so that a study in memory does not keep its data alive
        run.study.ingredients = replace(run.study.ingredients, data=None)
    if not best.path(path).exists():
        (path / RECOMMENDED).unlink(missing_ok=True)
        return (
            f"No model: {best.activation} at width {best.width} could not be trained on all rows."
        )
    with replacing(path / RECOMMENDED) as file:
        file.write(best.path(path).read_bytes())
    command = shlex.join(["hyperstrip", "predict", str(path), "NEW_DATA"])
    return f"Model: {best.activation} at width {best.width}, from all rows. To use it: {command}"


def _machines(cluster: Any, data: Data) -> AbstractContextManager[Local | Cluster]:
    if cluster is None:
        return nullcontext(Local(data))
    if find_spec("distributed") is None:
        raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"')
    from hyperstrip.study.execution.cluster import connect

    return connect(cluster, data)


def settle(
    data: Data, request: Request, machines: Local | Cluster
) -> tuple[Record, Trainer, list[str]]:
    """The run's record, a trainer that has shown that it works, and what to say of both."""
    asked, candidates, preset = request.settings, request.candidates, request.preset
    seeds = range(SAMPLED_SPLITS if splitter(data).resplits else 1)
    splits = [split(data, seed, asked.validation) for seed in seeds]
    device, precision, note, versions = machines.survey(
        asked.device or None, asked.precision or None
    )
    sized, notes = asked, [note] if note else []
    if device == "cpu" and not data.is_table:
        sized = defaults.first_look(asked, data, splits[0], candidates.are_default)
    settings = replace(
        defaults.complete(sized, data, splits[0]), device=device, precision=precision
    )
    if sized != asked:
        fuller = replace(
            defaults.complete(replace(asked, validation=True), data, splits[0]), precision=precision
        )
        notes.append(f"This is a first look, sized for a CPU. The fuller study: {fuller.command}")
    trainer = Trainer.of(settings, candidates.activations, candidates.model)
    if device not in TRUSTED_DEVICES:
        runner, faults = machines.call(trainer, Trainer.proven_runner, settings.widths[0])
        if runner is None and device != "cpu":
            on_cpu = replace(request, settings=replace(asked, device="cpu"))
            run, trainer, notes = settle(data, on_cpu, machines)
            return run, trainer, [*faults, "Going on with the CPU", *notes]
        trainer = trainer.with_runner(runner or "plain")
        notes += faults and [*faults, f"Going on with the {trainer.recipe.runner} runner"]
    run = Record(
        name=data.name,
        description=summary.describe(data),
        settings=settings,
        design=defaults.design(data, splits, settings.metric),
        fingerprints={"data": summary.fingerprint(data), **candidates.fingerprints},
        versions=versions,
        preset=preset.name if preset else None,
        preset_command=preset.command if preset else None,
    )
    return run, trainer, notes


def _remaining(
    folder: Folder, trainer: Trainer, machines: Local | Cluster, notes: list[str]
) -> list[Snapshot]:
    """Checkpointed stacks go on as they were, whatever the plan would be now."""
    missing = dict.fromkeys(k for k in grid(folder.run.settings) if k not in folder.store.finished)
    resumed = []
    for stack in sorted(folder.checkpoints, key=lambda stack: -stack.epoch):
        if missing.keys() & stack.keys and trainer.can_resume(stack):
            resumed.append(stack)
            for key in stack.keys:
                missing.pop(key, None)
    planned, why_alone = machines.plan(trainer, list(missing)) if missing else ([], [])
    notes += why_alone
    return resumed + [Snapshot(keys) for keys in planned]


def _outline(folder: Folder) -> list[str]:
    settings = folder.run.settings
    keys = grid(settings)
    done = sum(key in folder.store.finished for key in keys)
    counts = {"activation": len(settings.activations), "width": len(settings.widths)}
    counts |= {"rate": len(settings.lr), "seed": settings.seeds}
    axes = " × ".join(counted(n, noun) for noun, n in counts.items())
    if extra := [width for width in settings.baseline_widths or () if width not in settings.widths]:
        axes += f", and the baseline{at(extra)}"
    how = "in batches of {batch_size}, on {device} in {precision}".format(**vars(settings))
    resuming = f" (resuming, {done:,} of them finished)" if done or folder.checkpoints else ""
    return [
        f"Plan: {axes}, {counted(settings.epochs, 'epoch')} {how}",
        f"Folder: {folder.path}, for {counted(len(keys), 'trial')}{resuming}",
    ]
