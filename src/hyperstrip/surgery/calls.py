"""Recognizes activations that are written into code as calls, and finds where they stand."""

import inspect
import itertools
import os
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from hyperstrip import functional
from hyperstrip.activations import CONES
from hyperstrip.surgery.kinds import RELU_LIKE, kind_named, kind_of

_CONE_CODE = {inspect.unwrap(getattr(functional, name)).__code__: name for name in CONES}
_CONE_DEPTH = 12  # frames between a cone function and the torch operations that it runs
_PLUMBING = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(inspect.getfile(m) for m in (nn.Module, nn.functional, torch.overrides, Tensor)),
    inspect.getfile(nn.ReLU),
    inspect.getfile(torch._jit_internal),
    inspect.getfile(torch._ops),
)


@dataclass(frozen=True)
class Call:
    """`function(z, *args, **kwargs)`."""

    kind: str
    function: Any
    z: Tensor | None
    """None where a fused operation hides the input, as `nn.RNN` does."""
    args: Sequence[Any]
    kwargs: dict[str, Any]
    plain: bool = False
    """Whether the call is exactly `function(z)`, so that any layer could take it."""

    @classmethod
    def of(cls, kind: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> "Call":
        rest = {key: value for key, value in kwargs.items() if key != "out"}
        z = args[0] if args else rest.pop("input" if "input" in rest else next(iter(rest)))
        return cls(kind, function, z, args[1:], rest, plain=len(args) == 1 and not kwargs)

    def __call__(self, z: Tensor) -> Tensor:
        """The same activation on another input, which it may overwrite."""
        return self.function(z, *self.args, **self.kwargs)


class CallFinder:
    """Is shown each torch operation of a run, and picks out the activations."""

    def __init__(self) -> None:
        self._cone_frame: FrameType | None = None
        self._gate_input: Tensor | None = None
        self._gate: Tensor | None = None

    def before(self, func: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Call | None:
        for frame in itertools.islice(_frames(), _CONE_DEPTH):
            if frame.f_code in _CONE_CODE:
                return self._cone_call(frame)
        name = getattr(func, "__name__", "")
        if name in ("mul", "mul_") and self._is_swish(args):
            return Call("silu", nn.functional.silu, self._gate_input, (), {})
        if not (kind := kind_named(name)):
            return None
        if name.startswith("rnn_"):
            return Call(kind, func, None, (), {})
        if whole := _enclosing_layer():
            return whole
        call = Call.of(kind, func, args, kwargs)
        if kind == "sigmoid":
            self._gate_input, self._gate = call.z, None
        return call

    def after(self, output: Any) -> None:
        if self._gate_input is not None and self._gate is None:
            self._gate = output

    def _is_swish(self, factors: Sequence[Any]) -> bool:
        """Whether this product is z * sigmoid(z)."""
        pair = {id(self._gate_input), id(self._gate)}
        return len(pair) == 2 and pair == {id(factor) for factor in factors}

    def _cone_call(self, frame: FrameType) -> Call | None:
        """A cone is no single torch operation, so it is seen by the first one that it runs."""
        if frame is self._cone_frame:
            return None
        self._cone_frame, kind = frame, _CONE_CODE[frame.f_code]
        found = inspect.getargvalues(frame)
        return Call.of(kind, getattr(functional, kind), [found.locals[n] for n in found.args], {})


def caller(model: nn.Module, modules: Container[nn.Module]) -> tuple[nn.Module, str]:
    """The innermost of the model's `modules` that is running, and the line it has reached."""
    place = ""
    for frame in _frames():
        code = frame.f_code
        if code.co_filename.startswith(_PLUMBING):
            continue
        place = place or f"{code.co_qualname} ({code.co_filename}:{frame.f_lineno})"
        owner = frame.f_locals.get("self")
        if isinstance(owner, nn.Module) and owner in modules:
            return owner, place
    return model, place


def _enclosing_layer() -> Call | None:
    """A GELU that is reached through a plain list, say, shows only by the tanh inside it."""
    frame = next((frame for frame in _frames() if frame.f_code.co_name == "forward"), None)
    if frame is None or frame.f_code.co_argcount < 2:
        return None
    layer, z = (frame.f_locals.get(name) for name in frame.f_code.co_varnames[:2])
    if isinstance(layer, nn.Module) and (kind := kind_of(layer)) and kind in RELU_LIKE:
        return Call(kind, layer.forward, z, (), {})
    return None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back
