"""A study from start to finish: settle the settings, train what is missing, publish."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from hyperstrip.activations import BUILT_IN
from hyperstrip.analysis.findings import check_set_names
from hyperstrip.data import summary
from hyperstrip.data.dataset import Data
from hyperstrip.data.splits import split, splitter
from hyperstrip.errors import InputError
from hyperstrip.study import defaults
from hyperstrip.study.candidates import Candidates
from hyperstrip.study.execution.fingerprint import Fingerprint
from hyperstrip.study.execution.local import Local
from hyperstrip.study.execution.progress import Progress
from hyperstrip.study.execution.trainer import Trainer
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
from hyperstrip.training.spec import Recipe

if TYPE_CHECKING:
    from hyperstrip.study.execution.cluster import Cluster

SAMPLED_SPLITS = 10


@dataclass(frozen=True)
class Request:
    """All that `compare` was asked for, but for the data and the folder."""

    candidates: Candidates
    settings: Settings
    cluster: Any
    preset: Preset | None
    quiet: bool


def run_study(data: Data, request: Request, out: Path | None) -> Study:
    """The answer covers what was asked. The folder's files may cover more."""
    console = new_console(request.quiet)
    with _trained(data, request, out, console) as (folder, study):
        whole = study
        if (record := folder.finish()).settings != folder.run.settings:
            whole = Study(folder.path, record, folder.store.finished)
        console.print()
        show_verdict(study, console)
        publish(whole, folder.store, request.preset.sections if request.preset else None)
    wider = "" if study is whole else f" (of all {len(whole.trials):,} trials in the folder)"
    say(console, f"Report: {folder.path / REPORT}{wider}")
    return study


def run_suite(sets: dict[str, Data], request: Request, out: Path | None) -> Suite:
    """Each set is a study in a folder of its own, and so resumes and spreads as one does."""
    check_set_names(sets)
    console, asked, studies = new_console(request.quiet), request.settings, {}
    for data in sets.values():  # so that no set is refused after the others have trained
        defaults.complete(asked, data, split(data, 0, asked.validation))
    if out is None:
        shared = [getattr(asked, name) for name in (*DEFINING, "device")]
        each = {name: summary.fingerprint(data) for name, data in sets.items()}
        out = (
            DEFAULT_PARENT / f"suite-{digest_of([each, shared, _fingerprints(request.candidates)])}"
        )
    record = SuiteRecord.of(asked, sets)
    with locked(out):
        if not (out / SUITE_FILE).exists():  # an earlier one stays, to open if this run stops
            record.write(out)
        for number, (name, data) in enumerate(sets.items(), 1):
            say(console, f"\nData set {number} of {len(sets)}")
            assert isinstance(asked.data, dict)
            own = replace(request, settings=replace(asked, data=asked.data[name]))
            with _trained(data, own, out / record.folders[name], console) as (
                folder,
                studies[name],
            ):
                folder.finish()
        record.write(out)
        publish_suite(suite := Suite(out, asked, studies))
    console.print()
    show_verdict(suite, console)
    say(console, f"Report: {out / REPORT}")
    return suite


@contextmanager
def _trained(
    data: Data, request: Request, out: Path | None, console: Console
) -> Iterator[tuple[Folder, Study]]:
    """The locked folder, once it holds every trial that was asked for, and those trials."""
    with _machines(request.cluster, data) as machines:
        run, candidates = _record(data, request, machines), request.candidates
        recipe = replace(Recipe(**run.settings.shared_with(Recipe)), model=candidates.model)
        trainer = Trainer(candidates.activations, recipe, run.settings.validation)
        with claim(out, run, partial(machines.call, trainer, Trainer.starting_weights)) as folder:
            stacks = _remaining(folder, trainer, machines)
            say(console, *run.description, *_outline(folder))
            work = sum(len(stack.keys) * (recipe.epochs - stack.epoch) for stack in stacks)
            if stacks:
                with Progress(new_console(request.quiet, stderr=True), work) as progress:
                    machines.run(trainer, stacks, folder, progress)
            yield folder, Study(folder.path, run, folder.store.finished)


def _machines(cluster: Any, data: Data) -> AbstractContextManager[Local | Cluster]:
    if cluster is None:
        return nullcontext(Local(data))
    if find_spec("distributed") is None:
        raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"')
    from hyperstrip.study.execution.cluster import connect

    return connect(cluster, data)


def _record(data: Data, request: Request, machines: Local | Cluster) -> Record:
    asked, candidates, preset = request.settings, request.candidates, request.preset
    seeds = range(SAMPLED_SPLITS if splitter(data).resplits else 1)
    splits = [split(data, seed, asked.validation) for seed in seeds]
    settings = defaults.complete(asked, data, splits[0])
    device, precision, versions = machines.survey(asked.device or None, asked.precision or None)
    return Record(
        name=data.name,
        description=summary.describe(data),
        settings=replace(settings, device=device, precision=precision),
        design=defaults.design(data, splits, settings.metric),
        fingerprints={"data": summary.fingerprint(data), **_fingerprints(candidates)},
        versions=versions,
        preset=preset.name if preset else None,
        preset_command=preset.command if preset else None,
    )


def _fingerprints(candidates: Candidates) -> dict[str, Any]:
    return {
        "model": None if candidates.model is None else Fingerprint(candidates.model).digest,
        "activations": {name: Fingerprint(own).digest for name, own in candidates.own.items()},
    }


def _remaining(folder: Folder, trainer: Trainer, machines: Local | Cluster) -> list[Snapshot]:
    """Checkpointed stacks go on as they were, whatever the plan would be now."""
    missing = dict.fromkeys(k for k in grid(folder.run.settings) if k not in folder.store.finished)
    known = {*BUILT_IN, *trainer.activations}
    resumed = []
    for stack in sorted(folder.checkpoints, key=lambda stack: -stack.epoch):
        if missing.keys() & stack.keys and all(key.activation in known for key in stack.keys):
            resumed.append(stack)
            for key in stack.keys:
                missing.pop(key, None)
    planned = machines.plan(trainer, list(missing)) if missing else []
    return resumed + [Snapshot(keys) for keys in planned]


def _outline(folder: Folder) -> list[str]:
    settings = folder.run.settings
    keys = grid(settings)
    done = sum(key in folder.store.finished for key in keys)
    counts = {"activation": len(settings.activations), "width": len(settings.widths)}
    counts |= {"rate": len(settings.lr), "seed": settings.seeds}
    axes = " × ".join(counted(n, noun) for noun, n in counts.items())
    how = "in batches of {batch_size}, on {device} in {precision}".format(**vars(settings))
    resuming = f" (resuming, {done:,} of them finished)" if done or folder.checkpoints else ""
    return [
        f"Plan: {axes}, {counted(settings.epochs, 'epoch')} {how}",
        f"Folder: {folder.path}, for {counted(len(keys), 'trial')}{resuming}",
    ]
