"""The tasks that a Dask worker runs, and the parcel that brings the user's code to it."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle

from hyperstrip.data.dataset import Data
from hyperstrip.study.fingerprint import Fingerprint
from hyperstrip.study.store import Key, Snapshot
from hyperstrip.study.trainer import Trainer
from hyperstrip.study.user_code import blame

_one_at_a_time = threading.Lock()
"""A worker's threads share its device, torch's random state and the imported modules."""


def pack(trainer: Trainer) -> bytes:
    """The user's modules travel by value, so a worker runs just the code that was fingerprinted."""
    code = Fingerprint([trainer.recipe.model, *(a.own for a in trainer.activations.values())])
    advice = "Install its package on the workers, or keep open files and locks out of it."
    with ExitStack() as undo, blame("Sending your code to the workers", advice):
        for name in code.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(code.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, code.modules[name])
        return cloudpickle.dumps((trainer, code.late_imports))


def hold(value: Any) -> Any:
    return value


def plan(packed: bytes, data: Data, keys: Sequence[Key]) -> list[list[Key]]:
    with _unpacked(packed) as trainer:
        return trainer.plan(data, keys)


def train(packed: bytes, data: Data, start: Snapshot, seconds: float) -> Snapshot:
    """Train on for about `seconds`, not counting the time to get ready."""
    reports: list[float] = []

    def pause(_: int) -> bool:
        reports.append(time.monotonic())
        return reports[-1] - reports[0] >= seconds

    with _unpacked(packed) as trainer:
        return next(trainer.train(data, start, pause))


@contextmanager
def _unpacked(packed: bytes) -> Iterator[Trainer]:
    with _one_at_a_time:
        with blame("Loading your code on a worker", "Install what it imports on the workers."):
            trainer, modules = cloudpickle.loads(packed)
        shadowed = {name: sys.modules[name] for name in modules if name in sys.modules}
        sys.modules.update(modules)
        try:
            yield trainer
        finally:
            for name in modules:
                del sys.modules[name]
            sys.modules.update(shadowed)
