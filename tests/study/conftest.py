import sys
from textwrap import dedent

import numpy as np
import pytest

import hyperstrip as hs
from hyperstrip.data.dataset import Data


@pytest.fixture
def strip():
    """A small table whose one class is a strip."""
    x = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
    return Data(x, (abs(x[:, 0] + x[:, 1]) < 1).astype(np.int64), ("out", "in"), "strip")


@pytest.fixture
def run(strip, tmp_path, monkeypatch):
    """A tiny study in ./study, in a working folder of its own."""
    monkeypatch.chdir(tmp_path)
    usual = {"data": strip, "activations": ["relu", "cone"], "control": False, "widths": [4]}
    usual |= {"lr": [0.01], "seeds": 2, "epochs": 3, "out": "study", "device": "cpu", "quiet": True}
    return lambda **changes: hs.compare(**usual | changes)


class Watch:
    """Sees the engine train, and can act before any call."""

    def __init__(self):
        self.stacks, self.epochs, self.before_advance = [], 0, lambda stack: None

    @property
    def trials(self):
        return [(t.activation.name, t.width, t.lr, t.seed) for s in self.stacks for t in s]


@pytest.fixture
def watch(monkeypatch):
    from hyperstrip.study.execution import trainer

    seen, open_stack = Watch(), trainer.engine.open_stack

    def opening(data, trials, splits, recipe):
        stack = open_stack(data, trials, splits, recipe)
        advance = stack.advance
        if not len(splits[trials[0].seed].test):  # a final model, which is no trial
            return stack

        def advancing(epochs, *seconds):
            seen.before_advance(stack)
            seen.epochs += epochs * len(trials)
            return advance(epochs, *seconds)

        stack.advance = advancing
        seen.stacks.append(trials)
        return stack

    monkeypatch.setattr(trainer.engine, "open_stack", opening)
    monkeypatch.setattr(trainer, "CALL_SECONDS", 0)  # one epoch a call
    return seen


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write a file of the user's. Later imports read every such file anew, as a new run would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] in names]:
            del sys.modules[name]
        sys.path_importer_cache.clear()

    def write(name, source):
        path = tmp_path / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(dedent(source))
        names.add(name.partition("/")[0])
        forget()

    yield write
    forget()
