"""The one table from a name to an activation. It loads torch only when a layer is made."""

from __future__ import annotations

import copy
import difflib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from hyperstrip.errors import InputError

if TYPE_CHECKING:
    from torch import nn

BUILT_IN = {
    "cone": "hyperstrip.layers:Cone",
    "parabolic_cone": "hyperstrip.layers:ParabolicCone",
    "parameterized_cone": "hyperstrip.layers:ParameterizedCone",
    "relu": "torch.nn:ReLU",
    "leaky_relu": "torch.nn:LeakyReLU",
    "gelu": "torch.nn:GELU",
    "silu": "torch.nn:SiLU",
    "mish": "torch.nn:Mish",
    "elu": "torch.nn:ELU",
    "selu": "torch.nn:SELU",
    "sigmoid": "torch.nn:Sigmoid",
    "tanh": "torch.nn:Tanh",
    "identity": "torch.nn:Identity",
    "abs": "torch:abs",
}
CONES = ("cone", "parabolic_cone", "parameterized_cone")
CONTROLS = ("identity", "abs")


@dataclass(frozen=True)
class Activation:
    """A named source of layers: each call makes a new one."""

    name: str
    own: Callable[..., Any] | None = field(default=None, compare=False)
    """The user's function, module class or module; None for a built-in activation."""

    def __call__(self) -> nn.Module:
        from torch import nn

        from hyperstrip.function_layer import FunctionLayer

        source = import_named(BUILT_IN[self.name]) if self.own is None else self.own
        if isinstance(source, nn.Module):
            return copy.deepcopy(source)
        if isinstance(getattr(source, "func", source), type):  # a class, or a partial of one
            return source()
        return FunctionLayer(source)


def resolve(spec: str | Callable[..., Any]) -> Activation:
    """The activation for a built-in name, `module:name`, a function, a class or a module."""
    if isinstance(spec, Activation):
        return spec
    if callable(spec):
        return _own(spec)
    if ":" in str(spec):
        return Activation(spec.strip(), import_named(spec.strip()))
    name = str(spec).strip().lower().replace("-", "_")
    if name not in BUILT_IN:
        close = difflib.get_close_matches(name, BUILT_IN, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"Unknown activation {spec!r}.{hint} "
            f"Choose from {', '.join(BUILT_IN)}, or name your own as module:name."
        )
    return Activation(name)


@contextmanager
def working_folder_importable() -> Iterator[None]:
    """Last on the path, so that a stray torch.py there shadows nothing."""
    folder = os.getcwd()
    missing = folder not in sys.path
    if missing:
        sys.path.append(folder)
    try:
        yield
    finally:
        if missing:
            sys.path.remove(folder)


def import_named(spec: str) -> Callable[..., Any]:
    """The callable that `module:name` names, looked for in the working folder too."""
    module, _, name = spec.partition(":")
    if not module or not name or module.startswith("."):
        raise InputError(f"Cannot load {spec!r}. Write it as module:name, such as mynet:build.")
    try:
        with working_folder_importable():
            found = attrgetter(name)(import_module(module.removesuffix(".py")))
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(
            f"Cannot load {spec!r}: {error}. Name an installed module or a file in this folder."
        ) from error
    if not callable(found):
        raise InputError(f"{spec!r} is a {type(found).__name__}. Name a function or a class.")
    return found


def name_of(source: Callable[..., Any]) -> str:
    named = getattr(source, "func", source)  # a partial goes by what it wraps
    return getattr(named, "__name__", type(named).__name__).strip("<>")


def _own(source: Callable[..., Any]) -> Activation:
    for name in CONES:
        if source is import_named(BUILT_IN[name]):
            return Activation(name)
    name = name_of(source)
    # Results under a built-in name must come from the built-in activation.
    return Activation(f"own_{name}" if name in BUILT_IN else name, source)
