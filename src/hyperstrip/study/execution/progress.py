"""How far training is, and how long it has to go: a bar on a terminal, lines in a log."""

import time
from typing import Any, Self

from rich import progress as bars
from rich.console import Console

FIRST_ESTIMATE_SECONDS = 1.5
LINE_SECONDS = 30.0


class Progress:
    """Counts work in epochs of one trial."""

    def __init__(self, console: Console, total: int) -> None:
        self._console, self._total, self._done = console, total, 0
        self._first: tuple[float, int] | None = None
        self.has_estimate = False
        self._next_line = FIRST_ESTIMATE_SECONDS
        self._bar = bars.Progress(
            "Training",
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            "{task.description}",
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("getting ready", total=total)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def advance(self, work: int) -> None:
        if not work:
            return
        self._done += work
        self._bar.update(self._task, completed=self._done)
        # The pace counts from the first report, since the time before it went on compiling.
        began, done_then = self._first = self._first or (time.monotonic(), self._done)
        elapsed = time.monotonic() - began
        if elapsed < FIRST_ESTIMATE_SECONDS or not done_then < self._done < self._total:
            return
        seconds = elapsed * (self._total - self._done) / (self._done - done_then)
        self.has_estimate = True
        to_go = f"about {duration(seconds)} to go"
        self._bar.update(self._task, description=to_go)
        if elapsed >= self._next_line and not self._console.is_interactive:
            self._console.print(f"Trained {self._done / self._total:.0%}, {to_go}")
            self._next_line = elapsed + max(LINE_SECONDS, elapsed / 10)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
