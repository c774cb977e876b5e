"""Faults in a user's factory that would train with no error, and give a wrong result."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.training.own_model import build
from hyperstrip.training.seeding import seeded
from hyperstrip.training.spec import Trial


def check_factory(factory: Callable[..., Any], trial: Trial, device: torch.device) -> None:
    with seeded(trial.seed, device):
        first, second = build(factory, trial, device), build(factory, trial, device)
    theirs = set(_learned(second).values())
    if shared := [name for name, place in _learned(first).items() if place in theirs]:
        raise InputError(
            f"The factory puts the same {shared[0]!r} into every model, so each trial would start "
            "from what the last one learned. Build it in the factory, or use copy.deepcopy."
        )
    last = first
    while isinstance(last, nn.Sequential):
        last = last[-1]
    if isinstance(last, nn.Sigmoid | nn.Softmax):
        raise InputError(
            f"The model ends in {type(last).__name__}, but its outputs are read as logits or as "
            "standardized values. Remove that layer."
        )


def _learned(model: nn.Module) -> dict[str, int]:
    """Where each tensor lies that training changes: a frozen BatchNorm's statistics too."""
    return {
        name: id(tensor) if nn.parameter.is_lazy(tensor) else tensor.data_ptr() or id(tensor)
        for name, tensor in (*model.named_parameters(), *model.named_buffers())
        if tensor.requires_grad or name.endswith("running_mean")
    }
