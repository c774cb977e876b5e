"""The stack that trains built-in models of one width through torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.training.randomness import probe_rows
from hyperstrip.training.runners.feed import row_losses
from hyperstrip.training.runners.stacked.adam import StackedAdam
from hyperstrip.training.runners.stacked.batches import Batches, fill_up
from hyperstrip.training.runners.stacked.stacked_model import StackedNetwork
from hyperstrip.training.runners.stepped import SteppedStack
from hyperstrip.training.spec import Recipe, Trial

TABLE_ROWS_AT_ONCE = 512
_WARM_UP = 3


class TorchStack(SteppedStack):
    def __init__(
        self, data: Data, trials: Sequence[Trial], splits: Mapping[int, Split], recipe: Recipe
    ) -> None:
        counts = np.array([[len(rows) for rows in splits[trial.seed]] for trial in trials])
        super().__init__(data, counts, recipe)
        self._splits = {trial.seed: splits[trial.seed] for trial in trials}
        self._view_of = np.array([list(self._splits).index(trial.seed) for trial in trials])
        self._views = torch.from_numpy(self._view_of).to(self._device)
        trains = {seed: split.train for seed, split in self._splits.items()}
        self._network = self._new_network(data, trials)
        self._batches = Batches(data, trains, trials[0].width, recipe, self._network.fewest_rows)
        self.parameters = self._network.parameters
        self.weights = self._network.starting_weights().to(self._device).requires_grad_()
        decay = recipe.weight_decay * self._network.decayed().to(self._device)
        rates = [trial.lr for trial in trials]
        self._adam = StackedAdam(self.weights, rates, decay if recipe.weight_decay else None)
        self._at_once = TABLE_ROWS_AT_ONCE if data.is_table else recipe.batch_size
        # A user's activation may wait on the device, which a graph cannot hold.
        built_in = recipe.model is None and all(trial.activation.own is None for trial in trials)
        self._capture = self._device.type == "cuda" and built_in and recipe.runner == "fastest"
        self._replay: Callable[[], None] | None = None

    def network(self, index: int) -> nn.Module:
        return self._network.module(self.weights.detach().cpu(), index)

    def _new_network(self, data: Data, trials: Sequence[Trial]) -> Any:
        return StackedNetwork(data, trials, self._recipe)

    def _training_outputs(self, x: Tensor, keep: Tensor | None) -> Tensor:
        return self._network(self.weights, x, keep)

    def _tensors(self) -> dict[str, Tensor]:
        return self._adam.state

    def _train_from(self, step: int) -> Iterator[int]:
        self._batches.go_to(self.epoch, step)
        for done in range(step, self._batches.steps):
            if self._capture and self._replay is None:  # its warm-up needs a batch left to take
                changed = [*self._adam.state.values(), self._loss_and_norm, self._batches.position]
                self._replay = captured(self._take_step, changed)
            (self._replay or self._take_step)()
            yield done + 1

    def _take_step(self) -> None:
        x, y, real, factor, keep = self._batches.take(self._views)
        count = real.sum(1, keepdim=True)
        with torch.enable_grad():
            losses = row_losses(self._training_outputs(x, keep), y) * real
            # A sum over trials, so that each has the gradient that it would have alone.
            (gradient,) = torch.autograd.grad((losses / count.clamp(min=1)).sum(), self.weights)
        self._adam.step(gradient, (count > 0).float(), factor)
        loss, norm = self._loss_and_norm
        loss += losses.sum(1)
        torch.maximum(norm, torch.linalg.vector_norm(gradient, dim=1), out=norm)

    def _inputs(self, rows: np.ndarray) -> Iterator[Tensor]:
        for batch in torch.from_numpy(rows).to(self._device).split(self._at_once, dim=1):
            yield self._batches.feed.inputs(batch).index_select(0, self._views)

    def _predict(self, part: int) -> tuple[np.ndarray, np.ndarray]:
        counts = self._counts[:, part]
        rows = fill_up([split[part] for split in self._splits.values()], counts.max())
        outputs = torch.cat([self._network(self.weights, x) for x in self._inputs(rows)], dim=1)
        y = np.stack([self._batches.feed.targets(view, own) for view, own in enumerate(rows)])
        return outputs.cpu().numpy(), y[self._view_of]

    def _measure_units(self) -> np.ndarray:
        probes = [probe_rows(split.train, seed) for seed, split in self._splits.items()]
        counts = np.array([len(probe) for probe in probes])[self._view_of]
        batches = self._inputs(fill_up(probes, counts.max()))
        return self._network.measure_units(self.weights.detach(), batches, counts).cpu().numpy()


def captured(step: Callable[[], None], changed: Sequence[Tensor]) -> Callable[[], None]:
    """`step` as one launch. It must work in place on `changed`, which is left as it was."""
    before = [tensor.clone() for tensor in changed]
    graph, device = torch.cuda.CUDAGraph(), changed[0].device
    with torch.cuda.device(device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP):  # libraries allocate and plan on their first calls
                step()
                for tensor, value in zip(changed, before, strict=True):
                    tensor.copy_(value)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            step()
    return graph.replay
