"""Running stacks on Dask workers.

A task trains one stack for about a minute and returns a checkpoint, which the client saves and
sends out again. So workers need no files, and one that dies costs only its current task.
"""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker, as_completed

from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError
from hyperstrip.study.execution import local
from hyperstrip.study.execution.fingerprint import Fingerprint
from hyperstrip.study.execution.progress import Progress
from hyperstrip.study.execution.trainer import Survey, Trainer, survey
from hyperstrip.study.execution.user_code import blame, in_brief
from hyperstrip.study.storage.folder import Folder
from hyperstrip.study.storage.store import Key, Snapshot
from hyperstrip.version import __version__

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
FIRST_TASK_SECONDS = 3.0
"""The first tasks are short, for an early estimate of the time to go."""
_one_at_a_time = threading.Lock()
"""A worker's threads share its device, torch's random state and the imported modules."""


@contextmanager
def _reaching_cluster() -> Iterator[None]:
    try:
        yield
    except (KilledWorker, CancelledError, OSError, ImportError, RuntimeError) as error:
        raise InputError(
            f"The cluster failed: {in_brief(error)}. Check that the scheduler is up, and that "
            "it and the workers have hyperstrip and enough memory, then run again."
        ) from error


@_reaching_cluster()
def _result(task: Future) -> Any:
    return task.result()


class Cluster:
    def __init__(self, client: Client, data: Data) -> None:
        self.client = client
        # As a task, not scattered: the scheduler can then make it again when its holder dies.
        self.data = self._submit(_hold, data)

    def survey(self, device: str | None, precision: str | None) -> Survey:
        asked = [self._submit(survey, self.data, device, precision, on=w) for w in self._workers()]
        answers = [_result(task) for task in asked]
        kinds = {(one.device, one.precision, one.versions["hyperstrip"]) for one in answers}
        if kinds != {(*answers[0][:2], __version__)}:
            found = " and ".join(f"{d} in {p} with hyperstrip {v}" for d, p, v in sorted(kinds))
            raise InputError(
                f"The workers offer {found}. Install hyperstrip {__version__} on all of them, "
                "and set a --device and --precision that they share."
            )
        return answers[0]

    def call(self, trainer: Trainer, method: Callable[..., Any], *arguments: Any) -> Any:
        """`method(trainer, data, *arguments)`, on a worker."""
        return _result(self._submit(_call, _pack(trainer), self.data, method, *arguments))

    def plan(self, trainer: Trainer, keys: Sequence[Key]) -> tuple[list[list[Key]], list[str]]:
        stacks, notes = self.call(trainer, Trainer.plan, keys)
        for _ in range(min(len(self._workers()), len(keys)) - len(stacks)):
            stacks.remove(largest := max(stacks, key=len))
            stacks += [largest[: len(largest) // 2], largest[len(largest) // 2 :]]
        return stacks, notes

    def run(
        self, trainer: Trainer, stacks: list[Snapshot], folder: Folder, progress: Progress
    ) -> None:
        packed = self._submit(_hold, _pack(trainer))
        waiting = list(reversed(stacks))
        running: dict[Future, tuple[str, int]] = {}  # each task's worker and first epoch
        finishing = as_completed(loop=self.client.loop)
        round_of_work = []
        while waiting or running:
            # Left to itself, the scheduler would crowd the tasks on the worker that holds the data.
            idle = self._workers() - {name for name, _ in running.values()}
            seconds = local.CHECKPOINT_SECONDS if progress.has_estimate else FIRST_TASK_SECONDS
            for name in sorted(idle)[: len(waiting)]:
                start = waiting.pop()
                task = self._submit(_train, packed, self.data, start, seconds, on=name)
                running[task] = name, start.epoch
                finishing.add(task)
            snapshot = _result(task := next(finishing))
            folder.save(snapshot)
            waiting += [snapshot] if snapshot.state else []
            round_of_work.append((snapshot.epoch - running.pop(task)[1]) * len(snapshot.keys))
            if len(round_of_work) > len(running):  # tasks end in waves, and part of one misleads
                progress.advance(sum(round_of_work))
                round_of_work.clear()

    @_reaching_cluster()
    def _workers(self) -> set[str]:
        while not (names := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError as error:
                raise InputError(
                    "The scheduler has no workers. Start one with: dask worker ADDRESS"
                ) from error
        return set(names)

    @_reaching_cluster()
    def _submit(self, function: Callable[..., Any], *arguments: Any, on: str = "") -> Future:
        placing = {"workers": [on], "allow_other_workers": True} if on else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False, **placing)


@contextmanager
def connect(cluster: str | Client, data: Data) -> Iterator[Cluster]:
    with ExitStack() as cleanup:
        client = cluster if isinstance(cluster, Client) else cleanup.enter_context(_open(cluster))
        yield Cluster(client, data)


def _open(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}. "
            "Start one, and give its address in the form tcp://host:8786."
        ) from error


def _pack(trainer: Trainer) -> bytes:
    """The user's modules travel by value, so a worker runs just the code that was fingerprinted."""
    code = Fingerprint([trainer.recipe.model, *(a.own for a in trainer.activations.values())])
    advice = "Install its package on the workers, or keep open files and locks out of it."
    with ExitStack() as undo, blame("Sending your code to the workers", advice):
        for name in code.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(code.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, code.modules[name])
        return cloudpickle.dumps((trainer, code.late_imports))


def _hold(value: Any) -> Any:
    return value


def _call(packed: bytes, data: Data, method: Callable[..., Any], *arguments: Any) -> Any:
    with _unpacked(packed) as trainer:
        return method(trainer, data, *arguments)


def _train(packed: bytes, data: Data, start: Snapshot, seconds: float) -> Snapshot:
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
