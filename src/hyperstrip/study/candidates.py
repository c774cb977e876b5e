"""What a study compares: the activations, and the model that they go into."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hyperstrip.activations import BUILT_IN, CONES, Activation, import_named, name_of, resolve
from hyperstrip.errors import InputError
from hyperstrip.study.execution.user_code import blame
from hyperstrip.study.settings import CONTROL, as_list


@dataclass(frozen=True)
class Candidates:
    activations: dict[str, Activation] = field(default_factory=dict)
    baseline: str | list[str] = "relu"
    model: Callable[..., Any] | None = None
    model_name: str | None = None
    are_default: bool = False
    """Whether the user named no activations."""

    @property
    def fingerprints(self) -> dict[str, Any]:
        """Of the user's own code."""
        from hyperstrip.study.execution.fingerprint import Fingerprint

        own = {name: a.layer for name, a in self.activations.items() if name not in BUILT_IN}
        return {
            "model": None if self.model is None else Fingerprint(self.model).digest,
            "activations": {name: Fingerprint(layer).digest for name, layer in own.items()},
        }

    @property
    def names(self) -> dict[str, Any]:
        """How the settings name them."""
        return {
            "model": self.model_name,
            "baseline": self.baseline,
            "activations": [*self.activations],
        }


def gather(activations: Any, baseline: Any, control: bool, model: Any) -> Candidates:
    """Resolve every name. The baselines and the control join the list where it lacks them."""
    chosen = named_activations(("relu", "gelu", *CONES) if activations is None else activations)
    is_key = isinstance(baseline, str) and baseline in chosen
    added: dict[str, Activation] = {}
    names = []
    for spec in [baseline] if is_key else as_list(baseline, "baselines"):
        if not (isinstance(spec, str) and spec in chosen):
            reference = _resolve(spec)
            spec = next((n for n, a in chosen.items() if _same(a, reference)), reference.name)
            if not _same(chosen.get(spec) or added.setdefault(spec, reference), reference):
                raise _name_clash(spec)
        names.append(spec)
    chosen, names = added | chosen, list(dict.fromkeys(names))
    if control:
        chosen.setdefault(CONTROL, BUILT_IN[CONTROL])
    return Candidates(
        chosen,
        names[0] if len(names) == 1 else names,
        *named_model(model),
        are_default=activations is None,
    )


def named_activations(specs: Any) -> dict[str, Activation]:
    if isinstance(specs, Mapping):
        resolved = [_named(str(name), specs[name]) for name in as_list(specs, "activations")]
    else:
        resolved = [_resolve(spec) for spec in as_list(specs, "activations")]
    chosen: dict[str, Activation] = {}
    for activation in resolved:
        if not _same(chosen.setdefault(activation.name, activation), activation):
            raise _name_clash(activation.name)
    return chosen


def _resolve(spec: Any) -> Activation:
    with blame(f"Loading {spec!r}"):
        return resolve(spec)


def _named(name: str, spec: Any) -> Activation:
    activation = _resolve(spec)
    is_taken = name in BUILT_IN and not _same(BUILT_IN[name], activation)
    if is_taken or not name.strip() or not name.isprintable():
        raise InputError(f"The name {name!r} is built in or unprintable. Give yours another.")
    return replace(activation, name=name)


def _same(one: Activation, other: Activation) -> bool:
    return one.layer is other.layer


def _name_clash(name: str) -> InputError:
    return InputError(
        f"Two different activations are both called {name!r}. "
        "Name them in a dict, such as activations={'soft': f, 'sharp': g}."
    )


def named_model(model: Any) -> tuple[Callable[..., Any] | None, str | None]:
    if model is None:
        return None, None
    if isinstance(model, str):
        with blame(f"Loading {model!r}"):
            return import_named(model.strip()), model.strip()
    if not callable(model) or (hasattr(model, "state_dict") and not isinstance(model, type)):
        raise InputError(
            f"The model is a {type(model).__name__}. "
            "Give a function factory(activation, width) that builds a new network."
        )
    return model, name_of(model)
