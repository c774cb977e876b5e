"""An epoch's batches for each seed of a stack, in tensors of fixed shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hyperstrip.data.dataset import Data
from hyperstrip.training.randomness import dropout_masks, epoch_order
from hyperstrip.training.runners.feed import Feed
from hyperstrip.training.spec import SCHEDULES, Recipe, rate_factor


class Batch(NamedTuple):
    """One step's rows, for each trial."""

    x: Tensor
    y: Tensor
    is_real: Tensor
    rate_factor: Tensor
    dropout_mask: Tensor | None


def fill_up(parts: Sequence[np.ndarray], length: int) -> np.ndarray:
    """(parts, length): short parts repeat themselves, and an empty one is zeros."""
    return np.stack([np.resize(part, length) for part in parts])


class Batches:
    """A short batch is filled up with rows that have no share in the loss."""

    def __init__(
        self, data: Data, trains: dict[int, np.ndarray], width: int, recipe: Recipe, fewest: int = 1
    ) -> None:
        """A last batch of fewer rows than `fewest` is skipped."""
        self._trains, self._dropout, self._recipe = trains, recipe.dropout, recipe
        self._device = device = torch.device(recipe.device)
        self.feed = Feed(data, list(trains.values()), device)
        counts = np.array([len(train) for train in trains.values()])
        batch = min(recipe.batch_size, int(counts.max()))
        self.steps = -(-int(counts.max()) // batch)
        self.sizes = (counts[:, None] - batch * np.arange(self.steps)).clip(0, batch)
        """(seeds, steps): the real rows in each batch."""
        self.sizes[:, 1:][self.sizes[:, 1:] < fewest] = 0
        shape = (len(trains), self.steps, batch)
        real = np.arange(batch) < self.sizes[..., None]
        self._real = torch.from_numpy(real).to(device)
        self._rows = torch.zeros(shape, dtype=torch.int64, device=device)
        self._y = torch.zeros_like(self._rows, dtype=torch.int64 if data.classes else torch.float32)
        self._progress = np.minimum(np.arange(self.steps) * batch / counts[:, None], 1)
        self._factors = torch.zeros(shape[:2], device=device)
        units = (recipe.depth, width if recipe.dropout else 0)
        self._keep = torch.zeros((*shape, *units), dtype=torch.bool, device=device)
        self.position = torch.zeros(1, dtype=torch.int64, device=device)

    def go_to(self, epoch: int, step: int) -> None:
        orders = [epoch_order(train, seed, epoch) for seed, train in self._trains.items()]
        targets = [self.feed.targets(view, order) for view, order in enumerate(orders)]
        for tensor, parts in ((self._rows, orders), (self._y, targets)):
            tensor.copy_(torch.from_numpy(fill_up(parts, tensor[0].numel())).view_as(tensor))
        for keep, seed, order in zip(self._keep, self._trains, orders, strict=True):
            for layer in range(self._recipe.depth if self._dropout else 0):
                masks = dropout_masks(order, keep.shape[-1], seed, epoch, layer, self._dropout)
                keep.flatten(0, 1)[: len(order), layer] = torch.from_numpy(masks)
        self.rows = fill_up(orders, self._rows[0].numel()).reshape(self._rows.shape)
        progress = (epoch + self._progress) / self._recipe.epochs
        factors = rate_factor(SCHEDULES.index(self._recipe.schedule), progress)
        self._factors.copy_(torch.from_numpy(factors))
        self.position.fill_(step)

    def take(self, views: Tensor) -> Batch:
        """The next batch. `views` gives the position of each trial's seed."""
        rows, y, real, factor, keep = (
            tensor.index_select(1, self.position)[:, 0]
            for tensor in (self._rows, self._y, self._real, self._factors, self._keep)
        )
        self.position += 1
        mask = keep[views] / (1 - self._dropout) if self._dropout else None
        x = self.feed.inputs(rows).index_select(0, views)
        return Batch(x, y[views], real[views], factor[views, None], mask)
