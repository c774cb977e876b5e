"""One record for each activation. torch is loaded only when a layer is made."""

from __future__ import annotations

import copy
import difflib
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from hyperstrip import formulas
from hyperstrip.errors import InputError

if TYPE_CHECKING:
    from torch import nn

SMALL_SLOPE = 0.1
"""A unit whose slope stays below this in size hardly learns, and counts as dead."""


@dataclass(frozen=True)
class Activation:
    """All that the package knows of an activation. Calling it makes a new layer."""

    name: str
    layer: str | Callable[..., Any] = field(compare=False)
    """A built-in layer as `module:name`, or the user's function, module class or module."""
    family: Literal["cone", "usual", "control", "own"] = "own"
    edges: tuple[float, float] | None = None
    """It is positive exactly between these inputs; None if there is no such range."""
    apex: float | None = None
    """The input at which a cone peaks."""
    exponent: float | None = None
    """α, for a cone of the form β − |z − γ|^α."""
    learns_shape: bool = False
    """Whether α, β and γ are trained. The three fields above are then where it starts."""
    body: str | None = None
    """Its Numba code in `kernels.curves`. Without any, it is traced or left to torch."""
    spread: float = 0.25
    """The standard deviation of its inputs at the start from which it learns best."""

    @property
    def own(self) -> Callable[..., Any] | None:
        """The user's function, module class or module; None for a built-in activation."""
        return None if isinstance(self.layer, str) else self.layer

    @property
    def source(self) -> Callable[..., Any]:
        return import_named(self.layer) if isinstance(self.layer, str) else self.layer

    def __call__(self) -> nn.Module:
        from torch import nn

        from hyperstrip.function_layer import FunctionLayer

        source = self.source
        if isinstance(source, nn.Module):
            return copy.deepcopy(source)
        if isinstance(getattr(source, "func", source), type):  # a class, or a partial of one
            return source()
        return FunctionLayer(source)

    def strip(self, xp: Any, shape: Callable[[str], Any]) -> tuple[Any, Any, Any]:
        """A cone's low edge, apex and high edge. `shape("alpha")` gives what a layer learned."""
        if self.learns_shape:
            return formulas.strip(xp, *map(shape, formulas.STORED_AS))
        assert self.edges is not None
        return self.edges[0], self.apex, self.edges[1]


def _cone(name: str, layer: str, exponent: float, learns_shape: bool = False) -> Activation:
    layer = f"hyperstrip.layers:{layer}"
    return Activation(name, layer, "cone", (0.0, 2.0), 1.0, exponent, learns_shape, body=name)


def _usual(name: str, layer: str, edges: Any = (0.0, math.inf)) -> Activation:
    return Activation(name, f"torch.nn:{layer}", "usual", edges, body=name)


BUILT_IN: Mapping[str, Activation] = {
    activation.name: activation
    for activation in (
        _cone("cone", "Cone", exponent=1.0),
        _cone("parabolic_cone", "ParabolicCone", exponent=2.0),
        _cone("parameterized_cone", "ParameterizedCone", exponent=1.0, learns_shape=True),
        _usual("relu", "ReLU"),
        _usual("leaky_relu", "LeakyReLU"),
        _usual("gelu", "GELU"),
        _usual("silu", "SiLU"),
        _usual("mish", "Mish"),
        _usual("elu", "ELU"),
        _usual("selu", "SELU"),
        _usual("sigmoid", "Sigmoid", edges=None),
        _usual("tanh", "Tanh"),
        Activation("identity", "torch.nn:Identity", "control", (0.0, math.inf), body="identity"),
        Activation("abs", "torch:abs", "control", body="absolute"),
    )
}
CONES = tuple(name for name, record in BUILT_IN.items() if record.family == "cone")
CONTROLS = tuple(name for name, record in BUILT_IN.items() if record.family == "control")


def cone_record(layer: nn.Module) -> Activation | None:
    """The record of the cone that `layer` is, if it is one."""
    records = (BUILT_IN[name] for name in CONES)
    return next((record for record in records if record.source in type(layer).__mro__), None)


def shape_value(function: Any, name: str, given: Mapping[str, Any] | None = None) -> Any:
    """A parameterized cone's "alpha", "beta" or "gamma", from its layer or its call's arguments."""
    arguments = {**getattr(function, "keywords", {}), **(given or {})}
    return getattr(getattr(function, "__self__", function), name, arguments.get(name, 1.0))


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
    return BUILT_IN[name]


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
    """A built-in activation's own class, or a module as that class makes it, is that activation."""
    kind = source if isinstance(source, type) else type(source)
    if kind.__module__.startswith(("torch.nn.", "hyperstrip.")):
        for record in BUILT_IN.values():
            if record.source is kind and (source is kind or _is_default(source, record)):
                return record
    name = name_of(source)
    # Results under a built-in name must come from the built-in activation.
    return Activation(f"own_{name}" if name in BUILT_IN else name, source)


def _is_default(layer: Any, record: Activation) -> bool:
    return not record.learns_shape and vars(layer) == vars(record())
