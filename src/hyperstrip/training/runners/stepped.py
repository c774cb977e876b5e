"""What the torch runners share: epochs made of steps, which can pause and be saved between."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from hyperstrip.data.dataset import Data
from hyperstrip.training.hardware import one_thread, without_tf32
from hyperstrip.training.scoring import evaluate
from hyperstrip.training.spec import MEASURES, Recipe, mark_diverged

# Multiplications in a forward pass. A stack's time is in its many small units, and so is longer.
_MODEL_WORTH_THREADS, _STACK_WORTH_THREADS = 2**25, 2**20


class SteppedStack(ABC):
    parameters: list[int]

    def __init__(self, data: Data, counts: np.ndarray, recipe: Recipe) -> None:
        """`counts` is each trial's number of training, validation and test rows."""
        device, pixels = torch.device(recipe.device), math.prod(data.x.shape[1:-1])
        self._step_size = min(recipe.batch_size, len(data.y)) * pixels
        self.epoch, self._step = 0, 0
        self._counts, self._device, self._recipe = counts, device, recipe
        self._diverged, self.halted = np.zeros((2, len(counts)), bool)
        self._loss_and_norm = torch.zeros(2, len(counts), device=device)

    @abstractmethod
    def _train_from(self, step: int) -> Iterator[int]:
        """Train the rest of the epoch, yielding the next step's number wherever it may pause."""

    @abstractmethod
    def _predict(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        """Outputs (trials, rows, outputs) and targets (trials, rows) on that part of the splits."""

    @abstractmethod
    def _measure_units(self) -> np.ndarray: ...

    @abstractmethod
    def _tensors(self) -> dict[str, Tensor]:
        """The weights and the optimizer's state."""

    @torch.no_grad()
    @without_tf32()
    def advance(self, epochs: int, seconds: float = math.inf) -> np.ndarray:
        deadline, finished = time.monotonic() + seconds, 0
        measures = np.empty((len(self._counts), epochs, len(MEASURES)), np.float32)
        worth = _STACK_WORTH_THREADS if len(self.parameters) > 8 else _MODEL_WORTH_THREADS
        with one_thread(self._step_size * sum(self.parameters) < worth):
            while finished < epochs and self._train_until(deadline):
                measures[:, finished] = self._finish_epoch()
                finished += 1
        mark_diverged(measures[:, :finished], self._diverged, self._counts[:, 1:] > 0)
        return measures[:, :finished]

    def test_outputs(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        with torch.no_grad(), without_tf32():
            outputs, y = self._predict(2)
        for index, rows in enumerate(self._counts[:, 2]):
            yield index, outputs[index, :rows].T, y[index, :rows]

    def state(self) -> dict[str, np.ndarray]:
        tensors = self._tensors() | {"loss_and_norm": self._loss_and_norm}
        arrays = {name: _to_numpy(tensor) for name, tensor in tensors.items()}
        place = np.array([self.epoch, self._step])
        return arrays | {"place": place, "diverged": self._diverged.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, tensor in (self._tensors() | {"loss_and_norm": self._loss_and_norm}).items():
            tensor.copy_(torch.tensor(state[name]))
        self.epoch, self._step = state["place"].tolist()
        self._diverged[:] = state["diverged"]

    def blend(
        self, chosen: np.ndarray, new: Mapping[str, np.ndarray], old: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Every tensor of a stack of several has the trials along its first axis."""
        if chosen.all():
            return dict(new)
        return {**new, **{n: np.where(chosen, new[n].T, old[n].T).T for n in self._tensors()}}

    def _train_until(self, deadline: float) -> bool:
        """Whether the epoch's last step is behind us."""
        for step in self._train_from(self._step):
            self._step = step
            if time.monotonic() > deadline:
                return False
        return True

    def _finish_epoch(self) -> np.ndarray:
        loss, norm = _to_numpy(self._loss_and_norm)
        self._loss_and_norm.zero_()
        scores, units = (self._held_out(1), self._held_out(2)), self._measure_units()
        self.epoch, self._step = self.epoch + 1, 0
        return np.column_stack([loss / self._counts[:, 0], *scores, norm, units])

    def _held_out(self, part: int) -> np.ndarray:
        if not self._counts[:, part].any():
            return np.full((len(self._counts), 3), np.nan)
        return evaluate(*self._predict(part), self._counts[:, part], self._recipe.metric)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy().copy()
