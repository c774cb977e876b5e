"""Carries a conversion through transformers' `save_pretrained`, and back.

transformers rebuilds a model from its config, which knows nothing of a conversion. So the saved
config gets a record of the new layers, and a guard at which transformers' own loader stops.
"""

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hyperstrip.activations import BUILT_IN, name_of
from hyperstrip.errors import InputError, first_line
from hyperstrip.files import write_text
from hyperstrip.formulas import STORED_AS
from hyperstrip.function_layer import FunctionLayer
from hyperstrip.layers import ParameterizedCone
from hyperstrip.surgery.replacement import CONVERTED, Overwriting, as_maker, install, unwrapped
from hyperstrip.surgery.slots import Slot, find_slots, join

_RECORD, _FORMAT = "hyperstrip", 1
# This key names the file of weights. The loader refuses a name that is no such file, and quotes it.
# Tokenizers and `Trainer` do not read it.
_GUARD = "transformers_weights"
_ADVICE = (
    "Hyperstrip has converted this model's activations. Load it with "
    "hyperstrip.from_pretrained(folder, model_class)"
)
_PLACE = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
_WRAPPERS = re.compile(r"(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")


def record_in_saves(model: nn.Module) -> None:
    """From now on, `save_pretrained` records converted layers, whichever model holds them."""
    if library := sys.modules.get("transformers.modeling_utils"):
        for module in model.modules():
            if isinstance(module, library.PreTrainedModel):
                vars(module)["_saves_conversion"] = _Reminder()
        _wrap_save_pretrained()


class _Reminder:
    """Unpickling it does the same in another process."""

    def __reduce__(self) -> tuple[Callable[[], Any], tuple[()]]:
        return _wrap_save_pretrained, ()


@functools.cache
def _wrap_save_pretrained() -> _Reminder:
    """On the class, since what was converted may be only a part of the model that is saved."""
    base = import_module("transformers").PreTrainedModel
    original = base.save_pretrained

    @functools.wraps(original)
    def save_pretrained(model: Any, *args: Any, **kwargs: Any) -> Any:
        if layers := dict(_describe_layers(model)):
            record = {"format": _FORMAT, "class": type(model).__name__, "layers": layers}
            # The config is written before the weights, and by only one process of several.
            vars(model.config)["save_pretrained"] = functools.partial(_save, model.config, record)
        try:
            return original(model, *args, **kwargs)
        finally:
            vars(model.config).pop("save_pretrained", None)

    base.save_pretrained = save_pretrained
    return _Reminder()


def _save(config: Any, record: dict[str, Any], folder: Any, **options: Any) -> None:
    """The guard is added to the file, because transformers removes it from a config it saves."""
    del vars(config)["save_pretrained"]
    config.save_pretrained(folder, **options)
    path = Path(folder, "config.json")
    saved = json.loads(path.read_bytes())
    for part in _with_nested(saved):
        part[_GUARD] = _ADVICE
    write_text(path, json.dumps(saved | {_RECORD: record}, indent=2) + "\n")


def _with_nested(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A config and those inside it, saved or loaded. Each can load a part, as CLIP's text can."""
    yield config
    for value in list(config.values()):
        if isinstance(value, dict) and "model_type" in value:
            yield from _with_nested(value)
        elif hasattr(value, "model_type"):
            yield from _with_nested(vars(value))


def _describe_layers(model: nn.Module) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, layer in model.named_modules(remove_duplicate=False):
        if CONVERTED in vars(layer):
            overwrites = isinstance(layer, Overwriting)
            yield _WRAPPERS.sub("", name), _describe(unwrapped(layer)) | {"overwrites": overwrites}


def _describe(layer: nn.Module) -> dict[str, Any]:
    """A built-in name with its settings. Of the user's own layer, only a label: never code."""
    if type(layer) is ParameterizedCone:
        frozen = [name for name, key in STORED_AS.items() if not getattr(layer, key).requires_grad]
        settings = {"num_parameters": layer.num_parameters, "dim": layer.dim, "freeze": frozen}
        return {"activation": "parameterized_cone", "settings": settings}
    for name, record in BUILT_IN.items():
        if record.family == "cone":
            if type(layer) is record.source:
                return {"activation": name, "settings": {"inplace": layer.inplace}}
        elif type(layer) is type(usual := record()) and repr(layer) == repr(usual):
            return {"activation": name, "settings": {}}
    return {"own": _label(layer)}


def _label(layer: nn.Module) -> str:
    if isinstance(layer, FunctionLayer):
        return name_of(layer.function)
    return f"{type(layer).__name__}({layer.extra_repr()})"


def from_pretrained(
    folder: str | os.PathLike[str], model_class: Any, *, activation: Any = None, **options: Any
) -> Any:
    """Load a transformers model that was converted and then saved, with its activations.

    Args:
        folder: what `save_pretrained` or `Trainer` wrote, or its name on the hub.
        model_class: such as `transformers.AutoModel` or `transformers.GPT2LMHeadModel`.
        activation: your own activation as you gave it to `convert`, since no code is saved.
            For several, a dict from each layer's name to its activation.
        options: passed on to `model_class.from_pretrained`.
    """
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise InputError(
            f"model_class is {model_class!r}. Give one such as transformers.AutoModel."
        )
    from transformers import PretrainedConfig

    options = {"trust_remote_code": False, "use_safetensors": True, **options}
    place = {key: options[key] for key in _PLACE if key in options}
    saved = PretrainedConfig.get_config_dict(folder, **place)[0]
    if saved.get(_GUARD) != _ADVICE:
        return model_class.from_pretrained(folder, **options)
    concrete = _concrete_class(model_class, folder, place, options["trust_remote_code"])
    layers: dict[Slot, nn.Module] = {}
    frozen: list[tuple[nn.Module, str]] = []

    class Converting(concrete):  # type: ignore[misc, valid-type]
        """Builds the real class and converts it, so that transformers loads α, β and γ too."""

        def __new__(cls, config: Any, *args: Any, **kwargs: Any) -> Any:
            record = vars(config).pop(_RECORD, None)
            for part in _with_nested(vars(config)):
                part.pop(_GUARD, None)
            model = concrete(config, *args, **kwargs)
            layers.update(_rebuild_layers(model, record, activation))
            install(model, layers)
            frozen.extend(_frozen_in(layers))
            return model

    wants_info = options.pop("output_loading_info", False)
    model, info = Converting.from_pretrained(
        folder, output_loading_info=True, **{_GUARD: None}, **options
    )
    _check_loaded(layers, info["missing_keys"])
    for layer, key in frozen:  # the loader makes every parameter trainable
        layer.get_parameter(key).requires_grad_(False)
    record_in_saves(model)
    return (model, info) if wants_info else model


def _concrete_class(model_class: Any, folder: Any, place: dict[str, Any], trusted: bool) -> Any:
    """The class that an Auto class would pick."""
    if issubclass(model_class, nn.Module):
        return model_class
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted, **place)
    with torch.device("meta"):
        return type(model_class.from_config(config, trust_remote_code=trusted))


def _rebuild_layers(model: Any, record: Any, own: Any) -> dict[Slot, nn.Module]:
    if not isinstance(record, dict) or record.get("format") != _FORMAT:
        raise InputError(
            f"Found no record of the conversion that {type(model).__name__} can read. Load the "
            "model with the class that saved it, and a Hyperstrip no older than the one that did."
        )
    slots = {name: slot for slot in find_slots(model) for name in slot.names}
    try:
        return {
            slot: _rebuild(name, entry, own)
            for name, entry in record["layers"].items()
            if (slot := _slot_for(name, slots, model, record["class"]))
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"The record of the conversion in config.json is damaged ({first_line(error)}). "
            "Save the model again."
        ) from error


def _slot_for(name: str, slots: dict[str, Slot], model: Any, saved_by: str) -> Slot | None:
    """Found as a weight is, with or without the base model's prefix. None in a head left out."""
    prefix = model.base_model_prefix
    inner = name.removeprefix(f"{prefix}.")
    if found := next((slots[n] for n in (name, inner, join(prefix, inner)) if n in slots), None):
        return found
    part = inner.partition(".")[0]
    if type(model).__name__ != saved_by and getattr(model.base_model, part, None) is None:
        return None
    raise InputError(
        f"The conversion replaced {name!r}, but this {type(model).__name__} has no activation "
        f"there. Load it as {saved_by}, with the release of transformers that saved it."
    )


def _rebuild(name: str, entry: dict[str, Any], own: Any) -> nn.Module:
    if "own" in entry:
        given = own.get(name) if isinstance(own, Mapping) else own
        layer = None if given is None else as_maker(given)()
        if layer is None or _label(layer) != entry["own"]:
            raise InputError(
                f"{name!r} was converted to your own {entry['own']!r}, whose code is not saved. "
                "Pass it as activation=, or pass a dict from each layer's name to its activation."
            )
    else:
        record = BUILT_IN[entry["activation"]]  # a lookup: nothing that a file names is imported
        layer = record.source(**entry["settings"]) if record.family == "cone" else record()
    return Overwriting(layer) if entry["overwrites"] else layer


def _frozen_in(layers: Mapping[Slot, nn.Module]) -> Iterator[tuple[nn.Module, str]]:
    for layer in layers.values():
        yield from ((layer, key) for key, p in layer.named_parameters() if not p.requires_grad)


def _check_loaded(layers: Mapping[Slot, nn.Module], missing: Any) -> None:
    names = tuple(f"{name}." for slot in layers for name in slot.names)
    if lost := sorted(key for key in missing if key.startswith(names)):
        raise InputError(f"The saved weights lack {lost[0]!r}. Save the converted model again.")
