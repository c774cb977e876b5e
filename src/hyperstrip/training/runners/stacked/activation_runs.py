"""The activations of a stack: one call for each run of trials that share one."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from hyperstrip.activations import Activation
from hyperstrip.training.measures import slopes_at, unit_measures
from hyperstrip.training.own_model import marked
from hyperstrip.training.randomness import seeded
from hyperstrip.training.spec import Trial

_CPU = torch.device("cpu")


class StackedActivations:
    """Their parameters live outside, in a (trials, size) tensor that starts as `start`."""

    def __init__(self, trials: Sequence[Trial], device: torch.device) -> None:
        layers = [_make(trial.activation, trial.seed) for trial in trials]
        nothing = torch.empty(0, device=_CPU)
        starts = [
            torch.cat([nothing, *(p.detach().flatten() for p in _trained(layer).values())])
            for layer in layers
        ]
        self.sizes = [len(start) for start in starts]
        self.start = nn.utils.rnn.pad_sequence(starts, batch_first=True)
        runs = [list(run) for _, run in groupby(range(len(trials)), lambda i: trials[i].activation)]
        self._layers = [layers[run[0]].to(device) for run in runs]
        self._counts = [len(run) for run in runs]

    def __call__(self, z: Tensor, learned: Tensor) -> Tensor:
        """For z of shape (trials, rows, units)."""
        values = [_apply(*run) for run in self._runs(learned, z)]
        return torch.cat(values) if len(values) > 1 else values[0]

    def measure(self, z: Tensor, learned: Tensor) -> Tensor:
        slopes = slopes_at(lambda z: self(z, learned), z)
        measures = [
            vmap(partial(unit_measures, layer, unit_axis=-1))(*rest)
            for layer, *rest in self._runs(learned, z, slopes)
        ]
        return torch.cat(measures)

    def _runs(self, learned: Tensor, *tensors: Tensor) -> Iterator[tuple]:
        parts = (tensor.split(self._counts) for tensor in (learned, *tensors))
        for layer, own, *rest in zip(self._layers, *parts, strict=True):
            yield layer, _unpack(layer, own), *rest


def can_stack(activation: Activation, width: int) -> bool:
    """Whether it treats rows apart and alike each time, and only its parameters vary by seed."""
    if activation.own is None:
        return True
    layer, other = _make(activation, 0), _make(activation, 1)
    z = torch.randn(2, 8, width, generator=torch.Generator().manual_seed(0), device=_CPU)
    try:
        learned = {name: p.detach().expand(2, *p.shape) for name, p in _trained(layer).items()}
        with seeded(0, _CPU):
            together = _apply(layer.train(), learned, z)[1, :4]
            alone = functional_call(other.eval(), _trained(layer), z[1, :4].clone())
    except Exception:  # the plain runner will run it, or report its error
        return False
    stateless = next(layer.buffers(), None) is None
    return stateless and together.shape == alone.shape and torch.allclose(together, alone)


def trained_layer(trial: Trial, learned: Tensor) -> nn.Module:
    """The trial's activation, with the parameters from its row of the stack's weights."""
    layer = _make(trial.activation, trial.seed)
    values = {name: rows[0] for name, rows in _unpack(layer, learned[None]).items()}
    layer.load_state_dict(values, strict=False)
    return marked(layer)


def _make(activation: Activation, seed: int) -> nn.Module:
    with seeded(seed, _CPU), _CPU:  # whatever the user's default device
        return activation()


def _trained(layer: nn.Module) -> dict[str, Tensor]:
    return {name: p for name, p in layer.named_parameters() if p.requires_grad}


def _unpack(layer: nn.Module, flat: Tensor) -> dict[str, Tensor]:
    learned, start = {}, 0
    for name, p in _trained(layer).items():
        learned[name] = flat[:, start : start + p.numel()].reshape(len(flat), *p.shape)
        start += p.numel()
    return learned


def _apply(layer: nn.Module, learned: dict[str, Tensor], z: Tensor) -> Tensor:
    z = z.clone()  # the layer may work in place
    if learned or not z.is_cpu:  # under vmap a cone is its formula, which a CUDA graph can hold
        return vmap(partial(functional_call, layer))(learned, z)
    return layer(z.flatten(0, 1)).reshape(z.shape)
