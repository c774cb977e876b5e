"""The command that repeats a study."""

import shlex
from typing import Any

from hyperstrip.activations import BUILT_IN
from hyperstrip.study.contenders import CONTROL
from hyperstrip.study.design import SCALES
from hyperstrip.study.options import Settings

IN_MEMORY = "(in memory)"
"""Stands in the settings for data that has no name or path."""
IMPLIED = {"baseline": "relu", "dropout": 0.0, "validation": True}


def repeat_command(settings: Settings) -> str:
    """A shell command, or a Python call where the study was given Python objects."""
    implied = IMPLIED | {"device": settings["device"], "margin": SCALES[settings["metric"]].margin}
    options = {name: value for name, value in settings.items() if value != implied.get(name)}
    with_control = CONTROL in settings["activations"]
    named = [*settings["activations"], settings.get("model", ":")]
    importable = all(name in BUILT_IN or ":" in name for name in named)
    if importable and settings["validation"] and IN_MEMORY not in options.values():
        return _shell(options, with_control)
    return _python(options if with_control else options | {"control": False})


def _shell(options: Settings, with_control: bool) -> str:
    source = options.pop("data")
    words = ["hyperstrip", "compare", f"./{source}" if source.startswith("-") else source]
    for name, value in options.items():
        for one in value if name == "drop" else [value]:
            text = ",".join(map(str, one)) if isinstance(one, list) else str(one)
            words += [f"--{name.replace('_', '-')}", text]
    return shlex.join(words if with_control else [*words, "--no-control"])


def _python(options: Settings) -> str:
    arguments = (f"{name}={_literal(name, value)}" for name, value in options.items())
    return f"hs.compare({', '.join(arguments)})"


def _literal(name: str, value: Any) -> str:
    """Python objects appear as variables, for the reader to fill in."""
    if name == "activations" and not all(n in BUILT_IN or ":" in n for n in value):
        sources = (repr(n) if n in BUILT_IN or ":" in n else "..." for n in value)
        return "{" + ", ".join(f"{n!r}: {s}" for n, s in zip(value, sources, strict=True)) + "}"
    if name == "model" and ":" not in value:
        return value
    return name if value == IN_MEMORY else repr(value)
