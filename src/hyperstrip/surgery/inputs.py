"""Turns what users pass as an example, a batch or a loader into a model's arguments."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import Dataset, IterableDataset

from hyperstrip.errors import InputError


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in tree_leaves(tuple(self)) if isinstance(leaf, Tensor)]

    def copy_to(self, device: torch.device | None = None) -> "Arguments":
        """A copy that the model may overwrite."""
        return Arguments(*tree_map_only(Tensor, lambda t: t.to(device, copy=True), tuple(self)))

    def __str__(self) -> str:
        found = [f"{t.dtype} {tuple(t.shape)} on {t.device}" for t in self.tensors()]
        return ", ".join(found[:4]).replace("torch.", "") or "no tensor"


def as_arguments(example: Any) -> Arguments:
    """A tuple is positional arguments, a mapping keyword arguments, and all else one argument."""
    if example is None or isinstance(example, np.ndarray) or hasattr(example, "to_numpy"):
        found = "missing" if example is None else f"a {type(example).__name__}"
        raise InputError(
            f"The example input is {found}. Pass what the model is called with: a tensor, "
            "a tuple of arguments or a dict of keyword arguments."
        )
    if isinstance(example, Mapping):
        return Arguments((), dict(example))
    return Arguments(example if type(example) is tuple else (example,), {})


def as_batches(model: nn.Module, data: Any) -> Iterator[Arguments]:
    """The model's arguments for each batch in `data`, which is one batch or an iterable of them."""
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        raise InputError("Found a Dataset, whose items are not batches. Wrap it in a DataLoader.")
    forward = _Forward(model)
    if type(data) is tuple and len(data) <= forward.most:
        yield Arguments(data, {})
    else:
        yield from map(forward.inputs_in, [data] if _is_one_batch(data, forward) else data)


class _Forward:
    """What a model's `forward` takes."""

    def __init__(self, model: nn.Module) -> None:
        while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
            model = model.module
        model = getattr(model, "_orig_mod", model)  # under torch.compile
        scripted = isinstance(model, torch.jit.ScriptModule)
        signature = inspect.signature((lambda *args: None) if scripted else model.forward)
        parameters = signature.parameters.values()
        kinds = {p.kind for p in parameters}
        positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.required = max(1, sum(p.default is p.empty for p in positional))
        self.most = np.inf if inspect.Parameter.VAR_POSITIONAL in kinds else len(positional)
        self.keywords = None if inspect.Parameter.VAR_KEYWORD in kinds else signature.parameters

    def inputs_in(self, batch: Any) -> Arguments:
        """A loader's batch without the labels and the like, which `forward` does not take."""
        if isinstance(batch, list | tuple):
            return Arguments(tuple(batch[: self.required]), {})
        if isinstance(batch, Mapping) and self.keywords is not None:
            taken = {key: value for key, value in batch.items() if key in self.keywords}
            return Arguments((), taken) if taken else Arguments((batch,), {})
        return as_arguments(batch)


def _is_one_batch(data: Any, forward: _Forward) -> bool:
    if isinstance(data, list | tuple) and data and all(isinstance(t, Tensor) for t in data):
        alike = len({(t.dtype, t.shape[1:]) for t in data}) == 1
        return forward.required > 1 or not alike  # such as [inputs, labels]
    whole = isinstance(data, Tensor | Mapping | np.ndarray | str) or hasattr(data, "to_numpy")
    return whole or not isinstance(data, Iterable)
