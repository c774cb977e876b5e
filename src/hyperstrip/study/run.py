"""A study from start to finish: settle the settings, train what is missing, publish."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from hyperstrip.activations import BUILT_IN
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
from hyperstrip.study.output import REPORT, Preset, new_console, publish, say, show_verdict
from hyperstrip.study.result import Study
from hyperstrip.study.settings import Settings
from hyperstrip.study.storage.folder import Folder, claim
from hyperstrip.study.storage.record import Record
from hyperstrip.study.storage.store import Snapshot, grid
from hyperstrip.text import counted
from hyperstrip.training.spec import Recipe

if TYPE_CHECKING:
    from hyperstrip.study.execution.cluster import Cluster

SAMPLED_SPLITS = 10


def run_study(
    data: Data,
    candidates: Candidates,
    asked: Settings,
    out: Path | None,
    cluster: Any,
    preset: Preset | None,
    quiet: bool,
) -> Study:
    console = new_console(quiet)
    with _machines(cluster, data) as machines:
        run = _record(data, candidates, asked, machines, preset)
        recipe = replace(Recipe(**run.settings.shared_with(Recipe)), model=candidates.model)
        trainer = Trainer(candidates.activations, recipe, run.settings.validation)
        sketch = partial(machines.call, trainer, Trainer.starting_weights)
        with claim(out, run, sketch) as folder:
            stacks = _remaining(folder, trainer, machines)
            say(console, *run.description, *_outline(folder))
            work = sum(len(stack.keys) * (recipe.epochs - stack.epoch) for stack in stacks)
            if stacks:
                with Progress(new_console(quiet, stderr=True), work) as progress:
                    machines.run(trainer, stacks, folder, progress)
            return _conclude(folder, console, preset)


def _machines(cluster: Any, data: Data) -> AbstractContextManager[Local | Cluster]:
    if cluster is None:
        return nullcontext(Local(data))
    if find_spec("distributed") is None:
        raise InputError('A cluster needs Dask. Install it with: pip install "dask[distributed]"')
    from hyperstrip.study.execution.cluster import connect

    return connect(cluster, data)


def _record(
    data: Data,
    candidates: Candidates,
    asked: Settings,
    machines: Local | Cluster,
    preset: Preset | None,
) -> Record:
    seeds = range(SAMPLED_SPLITS if splitter(data).resplits else 1)
    splits = [split(data, seed, asked.validation) for seed in seeds]
    settings = defaults.complete(asked, data, splits[0])
    device, precision, versions = machines.survey(asked.device or None, asked.precision or None)
    return Record(
        name=data.name,
        description=summary.describe(data),
        settings=replace(settings, device=device, precision=precision),
        design=defaults.design(data, splits, settings.metric),
        fingerprints={
            "data": summary.fingerprint(data),
            "model": None if candidates.model is None else Fingerprint(candidates.model).digest,
            "activations": {name: Fingerprint(own).digest for name, own in candidates.own.items()},
        },
        versions=versions,
        preset=preset.name if preset else None,
        preset_command=preset.command if preset else None,
    )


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


def _conclude(folder: Folder, console: Console, preset: Preset | None) -> Study:
    """The answer covers what was asked. The folder's files may cover more."""
    whole = Study(folder.path, folder.finish(), folder.store.finished)
    study = whole
    if whole.record.settings != folder.run.settings:
        study = Study(folder.path, folder.run, folder.store.finished)
    console.print()
    show_verdict(study, console)
    publish(whole, folder.store, preset.sections if preset else None)
    wider = "" if study is whole else f" (of all {len(whole.trials):,} trials in the folder)"
    say(console, f"\nReport: {folder.path / REPORT}{wider}")
    return study
