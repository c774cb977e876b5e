"""Watches a model run, and reports each time that an activation is applied."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from hyperstrip.surgery import calls
from hyperstrip.surgery.channels import Channels
from hyperstrip.surgery.inputs import Arguments
from hyperstrip.surgery.kinds import OTHER
from hyperstrip.surgery.slots import Slot, find_slots, holding, join, module_names
from hyperstrip.surgery.untouched import run, untouched


@dataclass(frozen=True)
class Visit:
    """One application of an activation."""

    names: list[str]
    place: str
    """The function, file and line that applied it."""
    call: calls.Call
    axis: int
    source: Hashable
    """Stands for the layer that fed it."""
    slot: Slot | None
    """None for a call written into the code."""


class Tracer(TorchFunctionMode):
    """Sees what a model holds through stand-ins, and what it calls through torch's own hook.

    That hook also turns off the fused paths of the Transformer layers, which hide activations.
    """

    def __init__(self, model: nn.Module, on_visit: Callable[[Visit], None]) -> None:
        super().__init__()
        self.model, self.on_visit = model, on_visit
        self.names, self.slots = module_names(model), find_slots(model)
        self.overwriting: set[Slot] = set()
        """In-place activations whose input the model reads again, expecting the result there."""
        self._overwritten = WeakIdKeyDictionary()
        self._channels, self._calls, self._paused = Channels(), calls.CallFinder(), False

    def run(
        self,
        arguments: Arguments,
        training: bool | None = None,
        device: torch.device | None = None,
    ) -> None:
        """Run the model, in its present mode unless told, and leave it as it was."""
        self._channels, self._calls = Channels(), calls.CallFinder()
        stand_ins = {slot: _StandIn(self, slot) for slot in self.slots}
        with untouched(self.model, training), holding(stand_ins), self:
            self._note_reads(run(self.model, arguments, device))

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._paused:
            return func(*args, **kwargs)
        if found := self._calls.before(func, args, kwargs):
            owner, place = calls.caller(self.model, self.names)
            names = [join(prefix, f"{found.kind}()") for prefix in self.names[owner]]
            self._visit(names, place, found, None)
        output = func(*args, **kwargs)
        self._calls.after(output)
        arguments = [*args, *kwargs.values()]
        self._channels.follow(getattr(func, "__name__", "").partition(".")[0], arguments, output)
        if isinstance(output, Tensor | tuple):
            self._note_reads(arguments)
        return output

    def apply(self, slot: Slot, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call what `slot` holds on behalf of its stand-in."""
        if self._paused:
            return slot.held(*args, **kwargs)
        call = calls.Call.of(slot.kind, slot.function, args, kwargs)
        self._note_reads(call.z)
        with self._pause(True):
            self._visit(slot.names, calls.caller(self.model, self.names)[1], call, slot)
        with self._pause(slot.kind != OTHER):  # an unknown curve may have a ReLU inside
            output = slot.held(*args, **kwargs)
        if call.z is None or output is not call.z:
            return output
        with self._pause(True):
            self._overwritten.update((t, slot) for t in (call.z, call.z._base) if t is not None)
            return call.z.clone()  # so that reading the result differs from reading the input

    def _visit(self, names: list[str], place: str, call: calls.Call, slot: Slot | None) -> None:
        axis = 0 if call.z is None else self._channels.axis_of(call.z)
        self.on_visit(Visit(names, place, call, axis, self._channels.source, slot))

    def _note_reads(self, values: Any) -> None:
        for value in tree_leaves(values) if self._overwritten else ():
            if isinstance(value, Tensor) and value in self._overwritten:
                self.overwriting.add(self._overwritten[value])

    @contextmanager
    def _pause(self, paused: bool) -> Iterator[None]:
        self._paused = paused
        try:
            yield
        finally:
            self._paused = False


class _StandIn(nn.Module):
    def __init__(self, tracer: Tracer, slot: Slot) -> None:
        super().__init__()
        self._tracer, self._slot = tracer, slot

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._tracer.apply(self._slot, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._slot.held, name)
