"""Cone activations, and an honest answer to whether they help on your data.

Names load on first use, so importing the package loads no framework.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hyperstrip.version import __version__ as __version__

if TYPE_CHECKING:
    from hyperstrip import functional as functional
    from hyperstrip import geometry as geometry
    from hyperstrip import jax as jax
    from hyperstrip import keras as keras
    from hyperstrip import sklearn as sklearn
    from hyperstrip.errors import InputError
    from hyperstrip.layers import Cone, ParabolicCone, ParameterizedCone
    from hyperstrip.prediction.model import Model, load_model
    from hyperstrip.study.compare import compare
    from hyperstrip.study.result import Study, Suite, load
    from hyperstrip.study.verdict import verdict
    from hyperstrip.surgery.convert import convert
    from hyperstrip.surgery.diagnose import diagnose
    from hyperstrip.surgery.pretrained import from_pretrained
    from hyperstrip.training.initializer import init_

__all__ = [
    "Cone",
    "InputError",
    "Model",
    "ParabolicCone",
    "ParameterizedCone",
    "Study",
    "Suite",
    "compare",
    "convert",
    "diagnose",
    "from_pretrained",
    "init_",
    "load",
    "load_model",
    "verdict",
]

_HOMES = {
    "Cone": "layers",
    "ParabolicCone": "layers",
    "ParameterizedCone": "layers",
    "InputError": "errors",
    "Model": "prediction.model",
    "load_model": "prediction.model",
    "init_": "training.initializer",
    "Study": "study.result",
    "Suite": "study.result",
    "compare": "study.compare",
    "load": "study.result",
    "verdict": "study.verdict",
    "convert": "surgery.convert",
    "from_pretrained": "surgery.pretrained",
    "diagnose": "surgery.diagnose",
}
_MODULES = ("functional", "geometry", "jax", "keras", "sklearn")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
