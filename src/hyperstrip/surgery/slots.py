"""The attributes under which a model holds its activations."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.jit import ScriptModule

from hyperstrip.errors import InputError
from hyperstrip.function_layer import FunctionLayer
from hyperstrip.surgery.kinds import kind_of

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_", "_is_full_backward_hook")


@dataclass(eq=False)
class Slot:
    """One attribute of one module. An activation held under two attributes has two slots."""

    owner: nn.Module
    attribute: str
    held: Any
    kind: str
    names: list[str]
    """More than one where the owner itself is shared."""

    @property
    def function(self) -> Any:
        """What computes the activation, with no hook around it."""
        if isinstance(self.held, FunctionLayer):
            return self.held.function
        return self.held.forward if isinstance(self.held, nn.Module) else self.held

    def fill(self, layer: nn.Module) -> None:
        """Hold `layer` from now on, in the mode and with the hooks of what was held."""
        was_module = isinstance(self.held, nn.Module)
        layer.train((self.held if was_module else self.owner).training)
        if was_module:  # the same dictionaries, so that the hooks' handles still remove them
            vars(layer).update({k: v for k, v in vars(self.held).items() if k.startswith(_HOOKS)})
        setattr(self.owner, self.attribute, layer)
        if isinstance(self.owner, nn.TransformerDecoderLayer):
            # Its __setstate__ puts ReLU back in every copy unless it finds this plain attribute.
            vars(self.owner)[self.attribute] = layer


@contextmanager
def holding(layers: Mapping[Slot, nn.Module]) -> Iterator[None]:
    """For a while, the slots hold these layers."""
    with ExitStack() as stack:
        for slot, layer in layers.items():
            plain = vars(slot.owner)
            home: dict[str, Any] = plain if slot.attribute in plain else slot.owner._modules
            stack.callback(home.__setitem__, slot.attribute, slot.held)
            home[slot.attribute] = layer
        yield


def module_names(model: nn.Module) -> dict[nn.Module, list[str]]:
    """Every name of every module."""
    if not isinstance(model, nn.Module):
        raise InputError(f"The model is a {type(model).__name__}. Pass a torch.nn.Module.")
    names = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        names[module].append(name)
    return dict(names)


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def find_slots(model: nn.Module) -> list[Slot]:
    slots: list[Slot] = []
    inner: set[nn.Module] = set()
    for owner, prefixes in module_names(model).items():
        if owner in inner or isinstance(owner, ScriptModule):
            continue
        for attribute, held in _attributes(owner).items():
            if not isinstance(held, ScriptModule) and (kind := kind_of(held, attribute)):
                names = [join(prefix, attribute) for prefix in prefixes]
                slots.append(Slot(owner, attribute, held, kind, names))
                inner.update(held.modules() if isinstance(held, nn.Module) else ())
    return slots


def _attributes(owner: nn.Module) -> dict[str, Any]:
    if isinstance(owner, nn.Sequential):  # a layer in a function's place would join the sequence
        return dict(owner._modules)
    # A plain attribute hides a submodule of the same name. A plain `forward` is a patched method.
    plain = {name: v for name, v in vars(owner).items() if callable(v) and name != "forward"}
    return {**owner._modules, **plain}
