"""Driving the engine: what happens where the device is, on this machine or on a worker."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from platform import python_version
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from hyperstrip.activations import BUILT_IN, Activation
from hyperstrip.data.dataset import Data
from hyperstrip.data.splits import BUCKETS, split, splitter
from hyperstrip.errors import InputError
from hyperstrip.study.execution.user_code import blame
from hyperstrip.study.settings import Settings
from hyperstrip.study.storage.store import Key, Snapshot
from hyperstrip.training import engine
from hyperstrip.training.checks import check_factory, few_rows, sketch_weights
from hyperstrip.training.influence import influences
from hyperstrip.training.own_model import has_parameters, learned_values
from hyperstrip.training.spec import RUNNERS, Recipe, Trial
from hyperstrip.version import __version__

CALL_SECONDS = 0.5
"""Short enough for progress and Ctrl-C, long enough to hide the cost of a call."""
PAUSE_SECONDS = 5.0
"""After this, a long epoch pauses, so that it can be saved."""


class Survey(NamedTuple):
    device: str
    precision: str
    note: str
    """Why a GPU was passed over, if one was."""
    versions: dict[str, str]


def survey(data: Data, device: str | None, precision: str | None) -> Survey:
    """What this machine offers."""
    libraries = {name: version(name) for name in ("torch", "numba", "numpy")}
    versions = {"hyperstrip": __version__, "python": python_version(), **libraries}
    return Survey(*engine.choose_hardware(data, device, precision), versions)


@dataclass(frozen=True)
class Trainer:
    activations: Mapping[str, Activation]
    recipe: Recipe
    validation: bool

    @classmethod
    def of(cls, settings: Settings, activations: Mapping[str, Activation], model: Any) -> Self:
        given = {name: v for name, v in settings.shared_with(Recipe).items() if v not in (None, "")}
        recipe = Recipe(**given | {"model": model})
        return cls(activations, recipe, settings.validation)

    def with_runner(self, runner: str) -> Self:
        return replace(self, recipe=replace(self.recipe, runner=runner))

    def proven_runner(self, data: Data, width: int) -> tuple[str | None, list[str]]:
        """The first of `RUNNERS` whose steps on the device are right, and what the others did."""
        keys, faults = [Key(name, width, 0.0, 0) for name in self.activations], list[str]()
        for runner in RUNNERS:
            recipe = self.with_runner(runner).recipe
            with self.failures(keys):
                found = (
                    engine.fault_on_device(data, stack, recipe)
                    for stack in engine.plan_stacks(data, self.trials(keys), recipe)
                )
                fault = next(filter(None, found), "")
            if not fault:
                return runner, faults
            faults.append(f"The {runner} runner failed its check on {recipe.device}: {fault}")
        return None, faults

    def plan(self, data: Data, keys: Sequence[Key]) -> tuple[list[list[Key]], list[str]]:
        """The stacks, once the user's code has been seen to run; and why any trial trains alone."""
        self._rehearse(data, keys)
        notes: list[str] = []
        stacks = engine.plan_stacks(data, self.trials(keys), self.recipe, notes)
        return [[Key(t.activation.name, t.width, t.lr, t.seed) for t in s] for s in stacks], notes

    def can_resume(self, stack: Snapshot) -> bool:
        known = all(
            key.activation in BUILT_IN or key.activation in self.activations for key in stack.keys
        )
        return known and bool(stack.state.get("runner") == RUNNERS.index(self.recipe.runner))

    def train(
        self, data: Data, start: Snapshot, pause: Callable[[int], bool]
    ) -> Iterator[Snapshot]:
        """Yield the finished stack, and before that a checkpoint whenever `pause` says so.

        `pause` is asked every few seconds, with the new epochs times the stack's trials.
        """
        with self.failures(start.keys):
            splits = {s: split(data, s, self.validation) for s in {key.seed for key in start.keys}}
            stack = engine.open_stack(data, trials := self.trials(start.keys), splits, self.recipe)
            if start.state:
                stack.restore(start.state)
            curves = [start.curves] if start.epoch else []
            step = 1
            while stack.epoch < self.recipe.epochs:
                began, step = time.monotonic(), min(step, self.recipe.epochs - stack.epoch)
                curves.append(stack.advance(step, PAUSE_SECONDS))
                took = time.monotonic() - began
                work = curves[-1].shape[1] * len(start.keys)
                if pause(work) and stack.epoch < self.recipe.epochs:
                    state = stack.state() | {"runner": np.array(RUNNERS.index(self.recipe.runner))}
                    yield Snapshot(start.keys, stack.parameters, np.hstack(curves), state)
                step = int(np.clip(step * CALL_SECONDS / max(took, 1e-6), 1, 10 * step))
            pulls = np.zeros((len(start.keys), BUCKETS), np.float32)
            for index, outputs, y in stack.test_outputs():
                buckets = splitter(data).buckets[splits[start.keys[index].seed].test]
                pulls[index] = influences(outputs, y, buckets, self.recipe.metric)
            own = {trial.activation for trial in trials if trial.activation.own is not None}
            learning = {activation for activation in own if has_parameters(activation)}
            learned = [
                learned_values(stack.network(n)) if t.activation in learning else {}
                for n, t in enumerate(trials)
            ]
        yield Snapshot(start.keys, stack.parameters, np.hstack(curves), {}, pulls, learned)

    def starting_weights(self, data: Data, width: int) -> list[float | None]:
        """A sketch of the user's model as it is built, which shows a file that it loads."""
        trial = Trial(BUILT_IN["relu"], width, 0.0, 0)
        with self.failures([Key("relu", width, 0.0, 0)]):
            return sketch_weights(data, trial, self.recipe)

    def trials(self, keys: Sequence[Key]) -> list[Trial]:
        """A resumed stack may hold built-in activations that this run did not ask for."""
        return [Trial(self.activations.get(k[0]) or BUILT_IN[k[0]], *k[1:]) for k in keys]

    def _rehearse(self, data: Data, keys: Sequence[Key]) -> None:
        """A step on a few rows, so that a fault shows before any trial ties the folder to it."""
        cases = {(key.activation, key.width): key for key in keys if self._runs_own_code([key])}
        few, rows = few_rows(data)
        recipe = replace(self.recipe, epochs=1, batch_size=len(few.y))
        for key in cases.values():
            with self.failures([key]):
                trials = self.trials([key])
                if recipe.model:
                    check_factory(data, trials[0], recipe)
                engine.open_stack(few, trials, {key.seed: rows}, recipe).advance(1)

    def _runs_own_code(self, keys: Sequence[Key]) -> bool:
        trials = self.trials(keys)
        return self.recipe.model is not None or any(t.activation.own is not None for t in trials)

    @contextmanager
    def failures(self, keys: Sequence[Key]) -> Iterator[None]:
        names = ", ".join(dict.fromkeys(key.activation for key in keys))
        what = f"{names} at width {max(key.width for key in keys)}"
        whose = "your model with " if self.recipe.model else ""
        with blame(f"Training {whose}{what}") if self._runs_own_code(keys) else nullcontext():
            try:
                yield
            except (MemoryError, RuntimeError) as error:
                is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
                if not (is_memory or "DefaultCPUAllocator" in str(error)):
                    raise
                raise InputError(
                    f"Out of memory on {self.recipe.device} while training {what}. "
                    "Free some memory and run the same command again, or lower --batch-size. "
                    "The data too must fit on the device."
                ) from error
