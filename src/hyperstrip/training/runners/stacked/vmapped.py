"""Many trials of the user's own model as one computation, through `torch.func`."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from hyperstrip.data.dataset import Data
from hyperstrip.training import own_model
from hyperstrip.training.randomness import dropout_masks
from hyperstrip.training.runners.feed import Feed
from hyperstrip.training.runners.stacked.torch_stack import TorchStack
from hyperstrip.training.spec import Recipe, Trial

Masks = Callable[[int, int, float], Tensor]
"""As `PairedDropout` asks for them, but with a first axis for the stack's seeds."""


class VmappedNetwork:
    """One module serves all trials, which have one activation and one width."""

    def __init__(self, data: Data, trials: Sequence[Trial], recipe: Recipe) -> None:
        self._device, self.outputs = torch.device(recipe.device), data.outputs
        self._feed, self._is_half = (
            Feed(data, [np.arange(2)], self._device),
            recipe.precision == "bf16",
        )
        x = self._feed.model_inputs(
            self._feed.inputs(torch.arange(2, device=self._device)[None])[0]
        )
        by_seed = {trial.seed: trial for trial in trials}
        built = {seed: own_model.ready_model(data, t, recipe, x) for seed, t in by_seed.items()}
        self._model, self._starts = built[trials[0].seed], [built[trial.seed] for trial in trials]
        self._is_decayed = own_model.is_decayed(self._model)
        self._shapes = {name: self._model.get_parameter(name).shape for name in self._is_decayed}
        self._sizes = [shape.numel() for shape in self._shapes.values()]
        self._dropout = own_model.PairedDropout(self._model)
        self.parameters = [sum(self._sizes)] * len(trials)
        self.fewest_rows = 2 if own_model.needs_two_rows(self._model) else 1
        each = [_tensors(model) for model in self._starts]
        self.buffers = {
            name: torch.stack([tensors[name].detach() for tensors in each])
            for name in each[0]
            if name not in self._shapes
        }
        """Frozen parameters too."""

    def starting_weights(self) -> Tensor:
        each = (map(model.get_parameter, self._shapes) for model in self._starts)
        return torch.stack([torch.cat([p.detach().flatten() for p in own]) for own in each])

    def decayed(self) -> Tensor:
        return torch.from_numpy(np.repeat(list(self._is_decayed.values()), self._sizes))

    def module(self, weights: Tensor, index: int) -> nn.Module:
        model = copy.deepcopy(self._model).cpu().eval()
        with torch.no_grad():
            for name, stacked in (self._named(weights) | self.buffers).items():
                _tensors(model)[name].copy_(stacked[index])
        return model

    def __call__(self, weights: Tensor, x: Tensor) -> Tensor:
        self._model.eval()
        return vmap(self._run)(self._named(weights) | self.buffers, self._feed.model_inputs(x))

    def train(
        self, weights: Tensor, buffers: dict[str, Tensor], x: Tensor, views: Tensor, masks: Masks
    ) -> Tensor:
        """The outputs in training mode, which updates `buffers`."""

        def run(tensors: dict[str, Tensor], x: Tensor, view: Tensor) -> Tensor:
            with self._dropout.using(len(x), lambda *which: masks(*which)[view[None]][0]):
                return self._run(tensors, x)

        if not self._model.training:
            self._model.train()
        return vmap(run)(self._named(weights) | buffers, self._feed.model_inputs(x), views)

    def measure_units(self, weights: Tensor, batches: Iterable[Tensor], rows: np.ndarray) -> Tensor:
        def measure(tensors: dict[str, Tensor], x: Tensor) -> Tensor:
            return own_model.measure_activations(
                self._model, lambda: self._run(tensors, x), _slopes
            )

        self._model.eval()
        tensors, x = self._named(weights) | self.buffers, torch.cat(list(batches), dim=1)
        counts, which = np.unique(rows, return_inverse=True)
        measures = [vmap(measure)(tensors, self._feed.model_inputs(x[:, :n])) for n in counts]
        return torch.stack(measures)[which.tolist(), list(range(len(weights)))]

    def _named(self, weights: Tensor) -> dict[str, Tensor]:
        parts = zip(self._shapes.items(), weights.split(self._sizes, dim=1), strict=True)
        return {name: part.reshape(len(weights), *shape) for (name, shape), part in parts}

    def _run(self, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        with torch.autocast(self._device.type, torch.bfloat16) if self._is_half else nullcontext():
            outputs = functional_call(self._model, tensors, (x,))
        return own_model.checked_outputs(outputs, x, self.outputs)


class OwnModelStack(TorchStack):
    def _new_network(self, data: Data, trials: Sequence[Trial]) -> Any:
        return VmappedNetwork(data, trials, self._recipe)

    def _tensors(self) -> dict[str, Tensor]:
        return self._adam.state | {f"buffer.{n}": b for n, b in self._network.buffers.items()}

    def _training_outputs(self, x: Tensor, keep: Tensor | None) -> Tensor:
        """Rows that only fill a batch up would sway BatchNorm, so each length runs by itself."""
        sizes, found = self._batches.sizes[self._view_of, self._step], []
        for size in np.unique(sizes).tolist():
            members = np.flatnonzero(sizes == size)
            outputs = self._run(members, x[:, :size]) if size else self.weights[members, :0, None]
            shape = (len(members), size, self._network.outputs)
            found.append(nn.functional.pad(outputs.expand(shape), (0, 0, 0, x.shape[1] - size)))
        if len(found) == 1:
            return found[0]
        return torch.cat(found)[np.argsort(np.argsort(sizes, kind="stable"))]

    def _run(self, members: np.ndarray, x: Tensor) -> Tensor:
        def masks(call: int, units: int, p: float) -> Tensor:
            rows = self._batches.rows[:, self._step, : x.shape[1]]
            kept = dropout_masks(rows, units, list(self._splits), self.epoch, call, p)
            return torch.from_numpy(kept).to(self._device)

        network, buffers = self._network, self._network.buffers
        if len(members) == len(x):
            return network.train(self.weights, buffers, x, self._views, masks)
        some = {name: buffer[members] for name, buffer in buffers.items()}
        outputs = network.train(
            self.weights[members], some, x[members], self._views[members], masks
        )
        for name, buffer in buffers.items():
            buffer[members] = some[name]
        return outputs


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    return dict(model.named_parameters()) | dict(model.named_buffers())


def _slopes(activation: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
    return grad(lambda z: activation(z.clone()).sum())(z).abs()
