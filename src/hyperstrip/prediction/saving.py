"""A model's file: a NumPy archive of its weights and a JSON description, with no code."""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hyperstrip.activations import BUILT_IN, import_named, resolve, working_folder_importable
from hyperstrip.data.arrays import ArrayEncoder
from hyperstrip.data.images.pictures import ImageEncoder
from hyperstrip.data.tables.encoder import TableEncoder
from hyperstrip.data.tables.labels import Spelling
from hyperstrip.data.tables.targets import TargetEncoding
from hyperstrip.errors import InputError, first_line
from hyperstrip.prediction.architecture import Outputs, Standardize, from_factory, from_layers

FORMAT, VERSION = "hyperstrip_model_format", 1
RECOMMENDED = "model.npz"
"""The recommended model's file in a study's folder."""
_WEIGHTS, _PROBE_ROWS, _ROUNDING = "weights/", 4, 0.01
_ENCODERS: dict[str, Any] = {"table": TableEncoder, "array": ArrayEncoder, "images": ImageEncoder}


@dataclass(frozen=True)
class Blueprint:
    """All of a model but its weights."""

    activation: str
    width: int
    factory: str | None
    """The name of the user's own model."""
    layers: Sequence[Sequence[int]]
    """The shapes of the built-in model's weights."""
    dropout: float
    example: Sequence[int]
    """The shape of an encoded row, or of an image with its channels last."""
    y_mean: float
    y_spread: float
    metric: str
    encoder: TableEncoder | ArrayEncoder | ImageEncoder
    target: TargetEncoding

    def around(self, network: nn.Module, mean: np.ndarray, factor: np.ndarray) -> nn.Sequential:
        """The whole module, given the scaling of a table's features."""
        first = Standardize(mean, factor) if len(self.example) == 1 else nn.Identity()
        last = Outputs(len(self.target.labels) or 1, self.y_mean, self.y_spread)
        return nn.Sequential(first, network, last).eval()


def dumps(module: nn.Module, blueprint: Blueprint) -> bytes:
    kind = next(name for name, own in _ENCODERS.items() if isinstance(blueprint.encoder, own))
    about = {FORMAT: VERSION, "inputs": kind, **vars(blueprint)}
    tensors = {
        name: t.cpu() for name, t in module.state_dict().items() if isinstance(t, torch.Tensor)
    }
    arrays: dict[str, Any] = {
        _WEIGHTS + name: (t.float() if t.dtype == torch.bfloat16 else t).numpy()
        for name, t in tensors.items()
    }
    text = np.frombuffer(json.dumps(about, default=vars).encode(), np.uint8)
    np.savez(file := io.BytesIO(), about=text, probe=_probe(module, blueprint), **arrays)
    return file.getvalue()


def load(path: Path, factory: Any, activation: Any) -> tuple[nn.Sequential, Blueprint]:
    blueprint, weights, probe = _read(path)
    if blueprint.factory and factory is None:
        raise InputError(
            f"The network is your own {blueprint.factory!r}. Give it again as --model."
        )
    if activation is None and blueprint.activation not in BUILT_IN:
        raise InputError(
            f"The activation is your own {blueprint.activation!r}. Give it again as --activation."
        )
    try:
        with working_folder_importable(), torch.random.fork_rng([]):
            network = _network(
                blueprint,
                factory,
                resolve(blueprint.activation if activation is None else activation),
            )
            module = blueprint.around(network, *np.zeros((2, blueprint.example[0])))
            module.load_state_dict(
                {n: v for n, v in module.state_dict().items() if not torch.is_tensor(v)} | weights
            )
            # A factory or an activation that was edited may take the same weights.
            slack = _ROUNDING * np.abs(np.nan_to_num(probe)).max()
            is_same = np.allclose(_probe(module, blueprint), probe, atol=slack, equal_nan=True)
        fault = "" if is_same else "it gives other outputs"
    except InputError:
        raise
    except Exception as error:  # the user's code runs here
        fault = first_line(error).rstrip(":")
    if fault:
        raise InputError(
            f"The network differs from the one in {path}: {fault}. "
            "Give the model and the activation as they were in training."
        )
    return module, blueprint


def _network(blueprint: Blueprint, factory: Any, activation: Callable[[], nn.Module]) -> nn.Module:
    if blueprint.factory is None:
        layers = [
            (np.zeros(shape, np.float32), np.zeros(shape[0], np.float32))
            for shape in blueprint.layers
        ]
        return from_layers(layers, activation, blueprint.dropout)
    factory = import_named(factory) if isinstance(factory, str) else factory
    outputs = len(blueprint.target.labels) or 1
    return from_factory(factory, activation, blueprint.width, blueprint.example, outputs)


@torch.no_grad()
def _probe(module: Any, blueprint: Blueprint) -> np.ndarray:
    """The network's outputs on fixed inputs."""
    *sides, channels = blueprint.example
    shape = (_PROBE_ROWS, channels, *sides)
    x = torch.arange(int(np.prod(shape)), dtype=torch.float64).square().cos().reshape(shape)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        return module[1](x.to(next(module.parameters()))).float().cpu().numpy()


def _read(path: Path) -> tuple[Blueprint, dict[str, torch.Tensor], np.ndarray]:
    if not path.exists():
        raise InputError(f"There is no model at {path}. Name a study's folder or a saved model.")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].tobytes())
            if about.pop(FORMAT) <= VERSION:
                kind, target = _ENCODERS[about.pop("inputs")], about["target"]
                encoder = (
                    kind.from_dict(about["encoder"])
                    if kind is TableEncoder
                    else kind(**about["encoder"])
                )
                target = TargetEncoding(**target | {"spelling": Spelling(**target["spelling"])})
                names = [name for name in arrays.files if name.startswith(_WEIGHTS)]
                weights = {n.removeprefix(_WEIGHTS): torch.from_numpy(arrays[n]) for n in names}
                return (
                    Blueprint(**about | {"encoder": encoder, "target": target}),
                    weights,
                    arrays["probe"],
                )
    except Exception as error:  # damaged bytes can raise anything in zipfile and NumPy
        raise InputError(
            f"{path} is damaged or no saved model. Restore it, or name another."
        ) from error
    raise InputError(f"{path} was written by a later release. Upgrade hyperstrip to open it.")
