"""The plain runner: one trial of any module, with torch's own Adam. It is the tests' oracle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError
from hyperstrip.training.feed import Feed, row_losses
from hyperstrip.training.models import built_in_model
from hyperstrip.training.randomness import epoch_order, probe_rows, torch_seed
from hyperstrip.training.scoring import evaluate
from hyperstrip.training.seeding import seeded
from hyperstrip.training.spec import Recipe, Trial, mark_diverged
from hyperstrip.training.units import slopes_at, unit_measures

_SCORED_AT_ONCE = 2**20  # input numbers


class PlainStack:
    """A stack of one."""

    def __init__(self, data: Data, trial: Trial, split: Split, recipe: Recipe) -> None:
        self.epoch, self._diverged = 0, np.zeros(1, bool)
        self._data, self._trial, self._split, self._recipe = data, trial, split, recipe
        self._device = torch.device(recipe.device)
        self._feed = Feed(data, [split.train], self._device)
        with seeded(trial.seed, self._device):
            self.model = self._build().to(self._device).eval()
            with torch.no_grad():  # checks the output's shape, and makes lazy parameters
                self._outputs(self._rows(split.train[:2]))
        trained = [p for p in self.model.parameters() if p.requires_grad]
        if not trained:
            raise InputError("The model has nothing to train. Give it at least one parameter.")
        self.parameters = [sum(p.numel() for p in trained)]
        self._optimizer = torch.optim.Adam(trained, trial.lr, fused=True)

    def advance(self, epochs: int) -> np.ndarray:
        measures = np.array([[self._run_epoch() for _ in range(epochs)]], np.float32)
        scored = np.array([[len(rows) > 0 for rows in self._split[1:]]])
        mark_diverged(measures, self._diverged, scored)
        return measures

    def state(self) -> dict[str, np.ndarray]:
        tensors = {f"model.{key}": value for key, value in self._model_tensors().items()}
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{key}": value for key, value in moments.items()}
        arrays = {key: _to_numpy(value) for key, value in tensors.items()}
        return arrays | {"epoch": np.array(self.epoch), "diverged": self._diverged.copy()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for key, value in self._model_tensors().items():
            value.copy_(torch.tensor(state[f"model.{key}"]))
        saved = self._optimizer.state_dict()
        for key in (key for key in state if key.startswith("adam.")):
            _, index, name = key.split(".")
            saved["state"].setdefault(int(index), {})[name] = torch.tensor(state[key])
        self._optimizer.load_state_dict(saved)
        self.epoch, self._diverged[:] = int(state["epoch"]), state["diverged"]

    def _model_tensors(self) -> dict[str, Tensor]:
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        return {key: value.detach() for key, value in named}

    def _build(self) -> nn.Module:
        trial, factory = self._trial, self._recipe.model

        def activation() -> nn.Module:
            # A random activation must not shift the other weights, or seeds would not be paired.
            with seeded(trial.seed, self._device):
                layer = trial.activation()
            layer.__dict__["_under_test"] = True  # a mark that survives deep copies
            return layer

        if factory is None:
            dropout = self._recipe.dropout
            return built_in_model(self._data, activation, trial.width, trial.seed, dropout)
        model = factory(activation, trial.width)
        if not isinstance(model, nn.Module):
            raise InputError(f"The factory gave a {type(model).__name__}. Return a torch module.")
        if not _under_test(model):
            raise InputError(
                "The model holds no layer made by activation(), so all activations would score "
                "the same. Call activation() wherever the activation under test belongs."
            )
        return model

    def _rows(self, rows: np.ndarray) -> Tensor:
        return torch.tensor(rows, device=self._device)

    def _outputs(self, rows: Tensor) -> Tensor:
        x, wanted = self._feed.inputs(rows[None])[0], self._data.outputs
        # Contiguous, since users' models call .view on feature maps.
        x = x if self._data.is_table else x.permute(0, 3, 1, 2).contiguous()
        with torch.autocast(self._device.type, torch.bfloat16, self._recipe.precision == "bf16"):
            outputs = self.model(x)
        shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        if wanted <= 2 and shape in ((len(x),), (len(x), 1)):  # a value, or one logit for two
            return nn.functional.pad(outputs.float().reshape(-1, 1), (wanted - 1, 0))
        if shape != (len(x), wanted):
            raise InputError(
                f"The model gave {shape} for a batch of shape {tuple(x.shape)}. "
                f"Make it return a tensor of shape ({len(x)}, {wanted})."
            )
        return outputs.float()

    def _run_epoch(self) -> list[float]:
        with seeded(torch_seed(self._trial.seed, self.epoch), self._device):
            self.model.train()
            loss, norm = self._train()
            self.model.eval()
            scores = [value for rows in self._split[1:] for value in self._score(rows)]
            self.epoch += 1
            return [loss, *scores, norm, *self._measure_units()]

    @torch.enable_grad()
    def _train(self) -> tuple[float, float]:
        order = epoch_order(self._split.train, self._trial.seed, self.epoch)
        rows, y = self._rows(order), self._rows(self._feed.targets(0, order))
        starts = list(range(0, len(order), self._recipe.batch_size))
        normalized = any(
            isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.model.modules()
        )
        if normalized and len(order) - starts[-1] == 1 and len(starts) > 1:
            starts.pop()  # BatchNorm cannot train on one row, so it joins the batch before
        total, largest = torch.zeros(2, device=self._device)
        parameters = self._optimizer.param_groups[0]["params"]
        for batch in map(slice, starts, [*starts[1:], None]):
            losses = row_losses(self._outputs(rows[batch]), y[batch])
            self._optimizer.zero_grad()
            losses.mean().backward()
            norm = nn.utils.get_total_norm(p.grad for p in parameters if p.grad is not None)
            self._optimizer.step()
            total, largest = total + losses.detach().sum(), torch.maximum(largest, norm)
        return total.item() / len(order), largest.item()

    @torch.no_grad()
    def _score(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) == 0:
            return np.full(3, np.nan)
        at_once = max(self._recipe.batch_size, min(_SCORED_AT_ONCE // self._data.x[0].size, 1024))
        outputs = torch.cat([self._outputs(batch) for batch in self._rows(rows).split(at_once)])
        y, counts = self._feed.targets(0, rows)[None], np.array([len(rows)])
        return evaluate(outputs.cpu().numpy()[None], y, counts, self._recipe.metric)[0]

    @torch.no_grad()
    def _measure_units(self) -> list[float]:
        """The mean over every call of an activation under test."""
        found = []

        def measure(layer: nn.Module, inputs: Any) -> None:
            z = inputs[0]  # units are channels in images, and otherwise the last axis
            axis = 1 if z.ndim >= 4 else -1
            found.append(unit_measures(layer, {}, z, slopes_at(layer.forward, z), axis))

        hooks = [layer.register_forward_pre_hook(measure) for layer in _under_test(self.model)]
        self._outputs(self._rows(probe_rows(self._split.train, self._trial.seed)))
        for hook in hooks:
            hook.remove()
        if not found:
            raise InputError("The model never runs its activation() layers. Call them in forward.")
        return torch.stack(found).mean(0).tolist()


def _under_test(model: nn.Module) -> list[nn.Module]:
    return [layer for layer in model.modules() if "_under_test" in layer.__dict__]


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy().copy()
