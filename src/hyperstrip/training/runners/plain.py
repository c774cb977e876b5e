"""The plain runner: one trial of any module, with torch's own AdamW. It is the tests' oracle."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.training import own_model
from hyperstrip.training.randomness import (
    dropout_masks,
    epoch_order,
    probe_rows,
    seeded,
    torch_seed,
)
from hyperstrip.training.runners.feed import Feed
from hyperstrip.training.runners.stepped import SteppedStack
from hyperstrip.training.spec import SCHEDULES, Recipe, Trial, rate_factor

_SCORED_AT_ONCE = 2**18  # input numbers
_STEPS_A_SEED = 8  # training can pause only where torch's generator is seeded anew


class PlainStack(SteppedStack):
    """A stack of one."""

    def __init__(self, data: Data, trial: Trial, split: Split, recipe: Recipe) -> None:
        super().__init__(data, np.array([[len(rows) for rows in split]]), recipe)
        self._data, self._trial, self._split = data, trial, split
        self._feed, self._channels_last = Feed(data, [split.train], self._device), False
        self.model = own_model.ready_model(data, trial, recipe, self._inputs(split.train[:2]))
        self._channels_last = not data.is_table and self._takes_channels_last()
        self._dropout = own_model.PairedDropout(self.model)
        is_decayed = own_model.is_decayed(self.model)
        self._trained = [self.model.get_parameter(name) for name in is_decayed]
        self.parameters = [sum(p.numel() for p in self._trained)]
        by_decay: dict[float, list[Tensor]] = {}
        for parameter, decays in zip(self._trained, is_decayed.values(), strict=True):
            by_decay.setdefault(recipe.weight_decay * decays, []).append(parameter)
        groups = [{"params": own, "weight_decay": decay} for decay, own in by_decay.items()]
        self._optimizer = torch.optim.AdamW(groups, trial.lr, fused=True)

    def network(self, index: int) -> nn.Module:
        return copy.deepcopy(self.model).cpu().eval()

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        saved = self._optimizer.state_dict()  # Adam makes its state only at its first step
        for key in (key for key in state if key.startswith("adam.")):
            _, index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = torch.tensor(state[key])
        self._optimizer.load_state_dict(saved)
        super().restore(state)

    def _tensors(self) -> dict[str, Tensor]:
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        tensors = {f"model.{name}": value.detach() for name, value in named}
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        return tensors

    def _takes_channels_last(self) -> bool:
        """Convolutions are far faster in that layout, unless the model calls `.view` on a map."""
        x = self._feed.inputs(self._on_device(self._split.train[None, :2]))[0]
        try:
            with torch.no_grad(), self._seeded(0):
                self.model(self._feed.model_inputs(x, channels_last=True))
        except RuntimeError:
            return False
        return True

    def _train_from(self, step: int) -> Iterator[int]:
        size, epoch = self._recipe.batch_size, self.epoch
        order = epoch_order(self._split.train, self._trial.seed, epoch)
        rows = len(order)
        if rows % size == 1 < rows and own_model.needs_two_rows(self.model):
            order = order[:-1]
        self.model.train()
        for first in range(step, -(-len(order) // size), _STEPS_A_SEED):
            some = order[first * size : (first + _STEPS_A_SEED) * size]
            inputs, targets = self._inputs(some), self._on_device(self._feed.targets(0, some))
            with self._seeded(first), torch.enable_grad():
                for at in range(0, len(some), size):
                    self._set_rate((epoch + (first * size + at) / rows) / self._recipe.epochs)
                    batch = slice(at, at + size)
                    # A copy, since the model may change its input in place.
                    self._take_step(some[batch], inputs[batch].clone(), targets[batch])
            yield first + _STEPS_A_SEED
        self.model.eval()

    def _set_rate(self, progress: float) -> None:
        factor = float(rate_factor(SCHEDULES.index(self._recipe.schedule), progress))
        for group in self._optimizer.param_groups:
            group["lr"] = self._trial.lr * factor

    def _take_step(self, rows: np.ndarray, x: Tensor, y: Tensor) -> None:
        def masks(call: int, units: int, p: float) -> Tensor:
            return self._on_device(
                dropout_masks(rows, units, self._trial.seed, self.epoch, call, p)
            )

        with self._dropout.using(len(rows), masks):
            outputs = self._outputs(x)
        loss = (
            nn.functional.mse_loss(outputs[:, 0], y)
            if y.is_floating_point()
            else nn.functional.cross_entropy(outputs, y)
        )
        for parameter in self._trained:
            parameter.grad = None
        loss.backward()
        with torch.no_grad():
            losses, largest = self._loss_and_norm
            losses.add_(loss, alpha=len(rows))
            norms = torch._foreach_norm([p.grad for p in self._trained if p.grad is not None])
            largest.clamp_(min=torch.linalg.vector_norm(torch.stack(norms)))
        self._optimizer.step()

    def _predict(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._split[part]
        at_once = max(self._recipe.batch_size, min(_SCORED_AT_ONCE // self._data.x[0].size, 1024))
        with self._seeded(0):
            batches = (self._inputs(rows[at : at + at_once]) for at in range(0, len(rows), at_once))
            outputs = torch.cat([*map(self._outputs, batches)])
        return outputs.cpu().numpy()[None], self._feed.targets(0, rows)[None]

    def _measure_units(self) -> np.ndarray:
        x = self._inputs(probe_rows(self._split.train, self._trial.seed))
        with self._seeded(0):
            measures = own_model.measure_activations(self.model, partial(self._outputs, x))
        return measures.cpu().numpy()[None]

    def _inputs(self, rows: np.ndarray) -> Tensor:
        x = self._feed.inputs(self._on_device(rows)[None])[0]
        return self._feed.model_inputs(x, self._channels_last)

    def _outputs(self, x: Tensor) -> Tensor:
        is_half = self._recipe.precision == "bf16"
        cast: Any = torch.autocast(self._device.type, torch.bfloat16) if is_half else nullcontext()
        with cast:
            return own_model.checked_outputs(self.model(x), x, self._data.outputs)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements="W")).to(self._device)

    def _seeded(self, step: int) -> AbstractContextManager[None]:
        return seeded(torch_seed(self._trial.seed, self.epoch, step), self._device)
