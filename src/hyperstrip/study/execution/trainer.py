"""Driving the engine: what happens where the device is, on this machine or on a worker."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from platform import python_version

import numpy as np
import torch

from hyperstrip.activations import BUILT_IN, Activation
from hyperstrip.data.dataset import Data, Split
from hyperstrip.data.splits import BUCKETS, split, splitter
from hyperstrip.errors import InputError
from hyperstrip.study.execution.user_code import blame
from hyperstrip.study.storage.store import Key, Snapshot
from hyperstrip.training import engine
from hyperstrip.training.influence import influences
from hyperstrip.training.own_model import check_factory, sketch_weights
from hyperstrip.training.spec import Recipe, Trial
from hyperstrip.version import __version__

CALL_SECONDS = 0.5
"""Short enough for progress and Ctrl-C, long enough to hide the cost of a call."""
PAUSE_SECONDS = 5.0
"""After this, a long epoch pauses, so that it can be saved."""
REHEARSAL_ROWS = 8


def survey(
    data: Data, device: str | None, precision: str | None
) -> tuple[str, str, dict[str, str]]:
    """This machine's device, precision and library versions."""
    libraries = {name: version(name) for name in ("torch", "numba", "numpy")}
    versions = {"hyperstrip": __version__, "python": python_version(), **libraries}
    return *engine.choose_hardware(data, device, precision), versions


@dataclass(frozen=True)
class Trainer:
    activations: Mapping[str, Activation]
    recipe: Recipe
    validation: bool

    def plan(self, data: Data, keys: Sequence[Key]) -> list[list[Key]]:
        """Share the trials out into stacks, once the user's code has been seen to run."""
        self._rehearse(data, keys)
        stacks = engine.plan_stacks(data, self._trials(keys), self.recipe)
        return [[Key(t.activation.name, t.width, t.lr, t.seed) for t in stack] for stack in stacks]

    def train(
        self, data: Data, start: Snapshot, pause: Callable[[int], bool]
    ) -> Iterator[Snapshot]:
        """Yield the finished stack, and before that a checkpoint whenever `pause` says so.

        `pause` is asked every few seconds, with the new epochs times the stack's trials.
        """
        with self._failures(start.keys):
            splits = {s: split(data, s, self.validation) for s in {key.seed for key in start.keys}}
            stack = engine.open_stack(data, self._trials(start.keys), splits, self.recipe)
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
                    yield Snapshot(start.keys, stack.parameters, np.hstack(curves), stack.state())
                step = int(np.clip(step * CALL_SECONDS / max(took, 1e-6), 1, 10 * step))
            pulls = np.zeros((len(start.keys), BUCKETS), np.float32)
            for index, outputs, y in stack.test_outputs():
                buckets = splitter(data).buckets[splits[start.keys[index].seed].test]
                pulls[index] = influences(outputs, y, buckets, self.recipe.metric)
        yield Snapshot(start.keys, stack.parameters, np.hstack(curves), influences=pulls)

    def starting_weights(self, data: Data, width: int) -> list[float | None]:
        """A sketch of the user's model as it is built, which shows a file that it loads."""
        assert self.recipe.model is not None
        trial = Trial(BUILT_IN["relu"], width, 0.0, 0)
        with self._failures([Key("relu", width, 0.0, 0)]):
            return sketch_weights(self.recipe.model, trial)

    def _trials(self, keys: Sequence[Key]) -> list[Trial]:
        """A resumed stack may hold built-in activations that this run did not ask for."""
        return [Trial(self.activations.get(k[0]) or BUILT_IN[k[0]], *k[1:]) for k in keys]

    def _rehearse(self, data: Data, keys: Sequence[Key]) -> None:
        """A step on a few rows, so that a fault shows before any trial ties the folder to it."""
        cases = {(key.activation, key.width): key for key in keys if self._runs_own_code([key])}
        rows = np.arange(REHEARSAL_ROWS)
        picked = np.linspace(0, len(data.y) - 1, len(rows)).astype(int)
        few = replace(data, x=data.x[picked], y=data.y[picked], test=None, groups=None, time=None)
        for key in cases.values():
            with self._failures([key]):
                trials = self._trials([key])
                if self.recipe.model:
                    check_factory(self.recipe.model, trials[0], torch.device(self.recipe.device))
                splits = {key.seed: Split(rows, rows, rows)}
                recipe = replace(self.recipe, epochs=1, batch_size=len(rows))
                engine.open_stack(few, trials, splits, recipe).advance(1)

    def _runs_own_code(self, keys: Sequence[Key]) -> bool:
        trials = self._trials(keys)
        return self.recipe.model is not None or any(t.activation.own is not None for t in trials)

    @contextmanager
    def _failures(self, keys: Sequence[Key]) -> Iterator[None]:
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
