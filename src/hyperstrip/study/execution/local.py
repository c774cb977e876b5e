"""Running stacks one after another on this machine."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hyperstrip.data.dataset import Data
from hyperstrip.study.execution.progress import Progress
from hyperstrip.study.execution.trainer import Survey, Trainer, survey
from hyperstrip.study.storage.folder import Folder
from hyperstrip.study.storage.store import Key, Snapshot

CHECKPOINT_SECONDS = 60.0


class Local:
    def __init__(self, data: Data) -> None:
        self.data = data

    def survey(self, device: str | None, precision: str | None) -> Survey:
        return survey(self.data, device, precision)

    def call(self, trainer: Trainer, method: Callable[..., Any], *arguments: Any) -> Any:
        """`method(trainer, data, *arguments)`, where the device is."""
        return method(trainer, self.data, *arguments)

    def plan(self, trainer: Trainer, keys: Sequence[Key]) -> tuple[list[list[Key]], list[str]]:
        return trainer.plan(self.data, keys)

    def run(
        self, trainer: Trainer, stacks: list[Snapshot], folder: Folder, progress: Progress
    ) -> None:
        saved_at = time.monotonic()

        def pause(work: int) -> bool:
            progress.advance(work)
            if interrupted.is_set():
                return True
            return time.monotonic() - saved_at >= CHECKPOINT_SECONDS

        with _deferred_interrupt() as interrupted:
            for start in stacks:
                for snapshot in trainer.train(self.data, start, pause):
                    folder.save(snapshot)
                    saved_at = time.monotonic()
                    if interrupted.is_set():
                        raise KeyboardInterrupt


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C waits until the stack can be saved; a second stops at once."""
    interrupted = threading.Event()

    def defer(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted.set()
        with suppress(RuntimeError):  # the signal came in the middle of another write
            print("\nSaving. Ctrl-C again stops now.", file=sys.stderr)

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return
    signal.signal(signal.SIGINT, defer)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
