"""Early stopping around any runner: each trial ends on the weights of its best epoch."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from torch import nn

from hyperstrip.training.spec import MEASURES, Recipe, Runner

PATIENCE_SHARE, LEAST_PATIENCE = 0.25, 3
_VAL_LOSS = MEASURES.index("val_loss")
_OWN, _BEST = "stopping.", "best."


class EarlyStopping:
    """A trial stops once its validation loss has not fallen for a quarter of the recipe's epochs.

    From then on, and in the last epoch, its measures are those of the epoch that it keeps.
    """

    def __init__(self, runner: Runner, recipe: Recipe) -> None:
        self._runner, self._epochs = runner, recipe.epochs
        self._patience = max(math.ceil(PATIENCE_SHARE * recipe.epochs), LEAST_PATIENCE)
        self.epoch, self.parameters = 0, runner.parameters
        self._kept = np.full((len(self.parameters), len(MEASURES)), np.nan, np.float32)
        self._waited = np.zeros(len(self.parameters), np.int64)
        self._best: Mapping[str, np.ndarray] = {}

    def advance(self, epochs: int, seconds: float = math.inf) -> np.ndarray:
        rows = [self._kept[:, None][:, :0]]
        for _ in range(epochs):
            self._runner.halted = stopped = self._waited >= self._patience
            row = self._kept[:, None] if stopped.all() else self._runner.advance(1, seconds)
            if not row.size:  # it paused inside the epoch
                break
            self._note(row[:, 0], stopped)
            stopped = stopped | np.isnan(row[:, 0, _VAL_LOSS]) | (self.epoch == self._epochs)
            rows.append(np.where(stopped[:, None], self._kept, row[:, 0])[:, None])
        if self.epoch == self._epochs and self._best:
            self._runner.restore(self._best)
        return np.hstack(rows)

    def test_outputs(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        return self._runner.test_outputs()

    def network(self, index: int) -> nn.Module:
        return self._runner.network(index)

    def state(self) -> dict[str, np.ndarray]:
        own = {"kept": self._kept, "waited": self._waited, "epoch": self.epoch}
        state = {_OWN + name: np.array(value) for name, value in own.items()}
        return state | self._runner.state() | {_BEST + n: a for n, a in self._best.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._runner.restore(state)
        self._kept, self._waited = state[_OWN + "kept"].copy(), state[_OWN + "waited"].copy()
        self.epoch = int(state[_OWN + "epoch"])
        self._best = {n.removeprefix(_BEST): a for n, a in state.items() if n.startswith(_BEST)}

    def _note(self, row: np.ndarray, stopped: np.ndarray) -> None:
        lowest = np.nan_to_num(self._kept[:, _VAL_LOSS], nan=np.inf)
        improved = (row[:, _VAL_LOSS] < lowest) & ~stopped
        self.epoch, self._waited = self.epoch + 1, np.where(improved, 0, self._waited + 1)
        if improved.any():
            now = self._runner.state()
            self._kept[improved] = row[improved]
            self._best = self._runner.blend(improved, now, self._best or now)
