"""Runs a model and leaves no trace of it."""

import functools
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin

from hyperstrip.errors import InputError, first_line
from hyperstrip.surgery.inputs import Arguments


@contextmanager
def untouched(model: nn.Module, training: bool | None = None) -> Iterator[None]:
    """On exit, modes, buffers, attributes and the global random generators are as they were.

    Until then the model is in the mode that `training` gives, or else in its present one.
    """
    with ExitStack() as stack:
        _keep_generators(stack, model)
        clone = functools.cache(Tensor.clone)  # tied buffers stay tied
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            if not isinstance(module, LazyModuleMixin):  # its first run is what builds it
                _keep_state(stack, module, clone)
            if training is not None:  # in training, batch normalization would refuse a single row
                module.training = training and not hasattr(module, "running_mean")
        if "torch._dynamo" in sys.modules:  # compiled code would hide its activations
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def run(model: nn.Module, arguments: Arguments, device: torch.device | None = None) -> Any:
    """Call the model, with autograd only if an input asks for it."""
    try:
        with torch.set_grad_enabled(any(t.requires_grad for t in arguments.tensors())):
            args, kwargs = arguments.copy_to(device)
            return model(*args, **kwargs)
    except InputError:
        raise
    except Exception as error:
        cause = first_line(error)
        raise InputError(
            f"The model does not run on the example input ({arguments}): {cause}. Pass what the "
            "model is called with: a tensor, a tuple of arguments or a dict of keyword arguments."
        ) from error


def _keep_generators(stack: ExitStack, model: nn.Module) -> None:
    stack.callback(random.setstate, random.getstate())
    stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
    stack.callback(torch.set_rng_state, torch.get_rng_state())
    for device in {p.device for p in model.parameters() if p.device.type not in ("cpu", "meta")}:
        backend = torch.get_device_module(device)
        stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)


def _keep_state(stack: ExitStack, module: nn.Module, clone: Any) -> None:
    if not isinstance(module, torch.jit.ScriptModule):
        for state in (vars(module), module._buffers):
            stack.callback(_restore, state, dict(state))
    # The run gets copies: writing old values back would upset a backward pass that is pending.
    for name, buffer in module._buffers.items():
        if buffer is not None:
            stack.callback(module._buffers.__setitem__, name, buffer)
            module._buffers[name] = clone(buffer)
    if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.max_norm is not None:
        stack.callback(module.weight.data.copy_, module.weight.data.clone())  # forward rescales it


def _restore(state: dict[str, Any], saved: dict[str, Any]) -> None:
    state.clear()
    state.update(saved)
