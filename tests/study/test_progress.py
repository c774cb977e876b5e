from io import StringIO
from types import SimpleNamespace

import pytest
from rich.console import Console

from hyperstrip.study.execution import progress


@pytest.mark.parametrize("terminal", [False, True])
def test_the_estimate_comes_early_and_leaves_out_compilation(monkeypatch, terminal):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=StringIO(), force_terminal=terminal, width=100)
    with progress.Progress(console, total=303) as shown:
        for clock.now in (50, 51, 52, 53):
            shown.advance(1)
    assert "about 5 min to go" in console.file.getvalue()
    assert console.file.getvalue().count("Trained") == (not terminal)
