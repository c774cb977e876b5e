"""Lists a model's activations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn

from hyperstrip.errors import InputError
from hyperstrip.surgery.inputs import as_arguments
from hyperstrip.surgery.kinds import kind_named
from hyperstrip.surgery.slots import Slot, join
from hyperstrip.surgery.trace import Tracer, Visit


@dataclass(eq=False)
class Site:
    """An activation in a model. This is what the predicates of `convert` are given."""

    names: list[str]
    """As in `named_modules`. A call in the code of `block` is named like `block.relu()`."""
    kind: str
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    """The distinct shapes of its inputs. Empty if the example did not reach it."""
    channels: set[tuple[int, int]] = field(default_factory=set)
    """The distinct (axis, count) of its inputs' channels."""
    fixed_at: str | None = None
    """The place in the code, if it is applied in a way that cannot be replaced."""
    slot: Slot | None = field(default=None, repr=False)
    overwrites: bool = field(default=False, repr=False)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def layer(self) -> Any:
        """The module or function that the model holds; None for a call."""
        return self.slot.held if self.slot else None


def find_activations(model: nn.Module, example: Any) -> list[Site]:
    """Every activation that `model` holds, and every one that it calls on `example`."""
    sites: dict[Slot | str, Site] = {}

    def note(visit: Visit) -> None:
        new = Site(visit.names, visit.call.kind, slot=visit.slot)
        site, z = sites.setdefault(visit.slot or new.name, new), visit.call.z
        if not (visit.slot and visit.call.plain):
            site.fixed_at = site.fixed_at or visit.place
        if z is not None and not z.is_nested:
            site.shapes = list(dict.fromkeys([*site.shapes, tuple(z.shape)]))
            site.channels.add((visit.axis, z.shape[visit.axis] if z.ndim else 1))

    tracer = Tracer(model, note)
    _run_in_both_modes(tracer, example)
    for slot in tracer.slots:
        site = sites.setdefault(slot, Site(slot.names, slot.kind, slot=slot))
        site.overwrites = slot in tracer.overwriting
    return [*sites.values(), *_scripted(model)]


def _run_in_both_modes(tracer: Tracer, example: Any) -> None:
    """An auxiliary head runs only in training. One mode may fail: a detector's needs targets."""
    arguments = as_arguments(example)
    modes = [False, True] if _branches_on_mode(tracer.model) else [False]
    errors = []
    for training in modes:
        try:
            tracer.run(arguments, training)
        except InputError as error:
            errors.append(error)
    if len(errors) == len(modes):
        raise errors[0]


def _branches_on_mode(model: nn.Module) -> bool:
    """Whether any code from outside torch.nn reads `training`. If none does, one run will do."""
    classes = {cls for module in model.modules() for cls in type(module).__mro__}
    own = [cls for cls in classes if not cls.__module__.startswith("torch.nn.")]
    members = (item for holder in (*own, *model.modules()) for item in vars(holder).items())
    return any(
        _mentions_training(member)
        for name, member in members
        if name != "__init__" and isinstance(member, FunctionType | MethodType | property)
    )


def _mentions_training(member: Any) -> bool:
    code = getattr(member, "__code__", member)
    if "training" in getattr(code, "co_names", ()):
        return True
    inner = [c for c in getattr(code, "co_consts", ()) if hasattr(c, "co_names")]
    inner += [getattr(member, key) for key in ("__wrapped__", "fget") if hasattr(member, key)]
    return any(map(_mentions_training, inner))


def _scripted(module: nn.Module, prefix: str = "") -> Iterator[Site]:
    """Activations inside TorchScript, which no run shows."""
    if isinstance(module, torch.jit.ScriptModule):
        graph = str(getattr(module, "inlined_graph", ""))
        for kind in sorted({kind_named(op) or "" for op in re.findall(r"aten::(\w+)", graph)}):
            if kind:
                yield Site([join(prefix, f"{kind}()")], kind, fixed_at="TorchScript code")
    else:
        for name, child in module.named_children():
            yield from _scripted(child, join(prefix, name))
