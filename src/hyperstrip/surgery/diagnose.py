"""Measures how a model's activations behave on real inputs."""

import itertools
from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch
from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.surgery.diagnosis import Diagnosis
from hyperstrip.surgery.inputs import as_batches
from hyperstrip.surgery.kinds import kind_of
from hyperstrip.surgery.tally import Tally
from hyperstrip.surgery.trace import Tracer, Visit


def diagnose(model: nn.Module, data: Any, *, batches: int | None = None) -> Diagnosis:
    """Run `model` on `data`, and report on each activation that runs, cone or not.

    The model runs in its present mode and is left as it was. The result prints as a table with
    warnings in plain words, and has `to_frame()` and `plot()`.

    Args:
        data: a batch (a tensor, a tuple of arguments or a dict of keyword arguments), or a loader.
            Labels that come with a batch are left out, and it is moved to the model's device.
        batches: stop after this many batches.
    """
    if batches is not None and not (isinstance(batches, int) and batches > 0):
        raise InputError(f"batches is {batches!r}. Give a positive whole number, or leave it out.")
    if isinstance(model, nn.Module) and not list(model.children()) and kind_of(model):
        model = nn.Sequential(model)
    tallies = _Tallies()
    tracer = Tracer(model, tallies.add)
    device = next((p.device for p in model.parameters()), None)
    if device == torch.device("meta"):
        raise InputError("The model is on the meta device, and has no values. Load its weights.")
    for arguments in itertools.islice(as_batches(model, data), batches):
        tracer.run(arguments, device=device)
    if not tallies.named:
        raise InputError(
            "No activation was seen to run. Pass at least one row of data, and a model that has "
            "activations and is not TorchScript."
        )
    rows = [{"name": n, "kind": t.call.kind, **t.row()} for n, t in tallies.named.items()]
    return Diagnosis(rows, {name: tally.picture() for name, tally in tallies.named.items()})


class _Tallies:
    """One tally for each use of an activation: a ResNet block applies its one ReLU twice."""

    def __init__(self) -> None:
        self.named: dict[str, Tally] = {}
        self._by_use: dict[Hashable, Tally] = {}
        self._uses: Counter[str] = Counter()

    def add(self, visit: Visit) -> None:
        z, name = visit.call.z, visit.names[0]
        if z is None or z.is_nested or not z.is_floating_point() or not z.numel():
            return
        use = (name, visit.place, visit.source, z.ndim, z.shape[visit.axis] if z.ndim else 1)
        if use not in self._by_use:
            self._uses[name] += 1
            label = name if self._uses[name] == 1 else f"{name} #{self._uses[name]}"
            self._by_use[use] = self.named[label] = Tally(visit.call, visit.axis)
        self._by_use[use].add(z)
