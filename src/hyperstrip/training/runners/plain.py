"""The plain runner: one trial of any module, with torch's own AdamW. It is the tests' oracle."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.training import own_model
from hyperstrip.training.models import built_in_model
from hyperstrip.training.randomness import (
    dropout_masks,
    epoch_order,
    probe_rows,
    seeded,
    torch_seed,
)
from hyperstrip.training.runners.feed import Feed, row_losses
from hyperstrip.training.runners.stepped import SteppedStack
from hyperstrip.training.spec import SCHEDULES, Recipe, Trial, rate_factor

_SCORED_AT_ONCE = 2**20  # input numbers
_STEPS_A_SEED = 8  # training can pause only where torch's generator is seeded anew


class PlainStack(SteppedStack):
    """A stack of one."""

    def __init__(self, data: Data, trial: Trial, split: Split, recipe: Recipe) -> None:
        super().__init__(data, np.array([[len(rows) for rows in split]]), recipe)
        self._data, self._trial, self._split = data, trial, split
        self._feed = Feed(data, [split.train], self._device)
        built_in = partial(built_in_model, data, seed=trial.seed, dropout=recipe.dropout)
        with seeded(trial.seed, self._device):
            self.model = own_model.build(recipe.model or built_in, trial, self._device).eval()
            with torch.no_grad():  # checks the output's shape, and makes lazy parameters
                self._outputs(self._on_device(split.train[:2]))
        self._trained = [p for p in self.model.parameters() if p.requires_grad]
        if not self._trained:
            raise InputError("The model has nothing to train. Give it at least one parameter.")
        self.parameters = [sum(p.numel() for p in self._trained)]
        spared = {p for layer in own_model.under_test(self.model) for p in layer.parameters()}
        decayed = {p for p in self._trained if p.ndim > 1 and p not in spared}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self._trained if p in decayed]},
            {"params": [p for p in self._trained if p not in decayed], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups, trial.lr, weight_decay=recipe.weight_decay, fused=True
        )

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

    def _train_from(self, step: int) -> Iterator[int]:
        order = epoch_order(self._split.train, self._trial.seed, self.epoch)
        rows, y = self._on_device(order), self._on_device(self._feed.targets(0, order))
        batches = self._batches()
        self.model.train()
        for first in range(step, len(batches), _STEPS_A_SEED):
            with self._seeded(first), torch.enable_grad():
                for batch in batches[first : first + _STEPS_A_SEED]:
                    self._set_rate((self.epoch + batch.start / len(rows)) / self._recipe.epochs)
                    with self._paired_dropout(order[batch]):
                        self._take_step(rows[batch], y[batch])
            yield first + _STEPS_A_SEED
        self.model.eval()

    def _batches(self) -> list[slice]:
        rows = len(self._split.train)
        starts = list(range(0, rows, self._recipe.batch_size))
        norms = (isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.model.modules())
        if rows - starts[-1] == 1 and len(starts) > 1 and any(norms):
            starts.pop()  # BatchNorm cannot train on one row, so it joins the batch before
        return list(map(slice, starts, [*starts[1:], rows]))

    @contextmanager
    def _paired_dropout(self, rows: np.ndarray) -> Iterator[None]:
        """The built-in model drops the same units here as in the other runners."""
        dropout, trial = self._recipe.dropout, self._trial
        with ExitStack() as hooks:
            if dropout:
                layers = [layer for layer in self.model.children() if isinstance(layer, nn.Dropout)]
                masks = dropout_masks(
                    rows, (len(layers), trial.width), trial.seed, self.epoch, dropout
                )
                for layer, mask in zip(layers, self._on_device(masks).unbind(1), strict=True):
                    factors = mask / (1 - dropout)
                    hooks.enter_context(layer.register_forward_hook(partial(_masked, factors)))
            yield

    def _set_rate(self, progress: float) -> None:
        factor = float(rate_factor(SCHEDULES.index(self._recipe.schedule), progress))
        for group in self._optimizer.param_groups:
            group["lr"] = self._trial.lr * factor

    def _take_step(self, rows: Tensor, y: Tensor) -> None:
        losses = row_losses(self._outputs(rows), y)
        self._optimizer.zero_grad()
        losses.mean().backward()
        loss, norm = self._loss_and_norm
        loss += losses.detach().sum()
        norm.clamp_(
            min=nn.utils.get_total_norm(p.grad for p in self._trained if p.grad is not None)
        )
        self._optimizer.step()

    def _predict(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._split[part]
        at_once = max(self._recipe.batch_size, min(_SCORED_AT_ONCE // self._data.x[0].size, 1024))
        with self._seeded(0):
            outputs = torch.cat([*map(self._outputs, self._on_device(rows).split(at_once))])
        return outputs.cpu().numpy()[None], self._feed.targets(0, rows)[None]

    def _measure_units(self) -> np.ndarray:
        rows = self._on_device(probe_rows(self._split.train, self._trial.seed))
        with self._seeded(0):
            measures = own_model.measure_activations(self.model, partial(self._outputs, rows))
        return measures.cpu().numpy()[None]

    def _outputs(self, rows: Tensor) -> Tensor:
        x = self._feed.inputs(rows[None])[0]
        # Contiguous, since users' models call .view on feature maps.
        x = x if self._data.is_table else x.permute(0, 3, 1, 2).contiguous()
        with torch.autocast(self._device.type, torch.bfloat16, self._recipe.precision == "bf16"):
            return own_model.checked_outputs(self.model(x), x, self._data.outputs)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._device)

    def _seeded(self, step: int) -> AbstractContextManager[None]:
        return seeded(torch_seed(self._trial.seed, self.epoch, step), self._device)


def _masked(factors: Tensor, _: nn.Module, inputs: tuple[Tensor], __: Tensor) -> Tensor:
    return inputs[0] * factors.to(inputs[0].dtype)
