"""A digest of the user's model or activation, so that an edit never mixes with older trials.

It follows the running objects, not files: a function's instructions and all that they refer to.
So it covers notebook cells and closures, and ignores comments and the rest of the script.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from hyperstrip.study.execution.user_code import blame, is_own_file, is_own_module

PLAIN = (type(None), bool, int, float, complex, str)
BOOKKEEPING = re.compile(r"__(doc|module|dict|weakref|firstlineno|slotnames)__|_abc_impl")


class Fingerprint:
    """Everything that `root` depends on, walked once."""

    def __init__(self, root: Any) -> None:
        self.modules: dict[str, ModuleType] = {}
        """The user's modules that were met."""
        self.late_imports: dict[str, ModuleType] = {}
        """Those of them that a function imports when it is called."""
        with blame("Reading your model or activation"):
            self.digest = self._walk([_installed_source(root), root])

    def _walk(self, pending: list[Any]) -> str:
        digest = hashlib.sha256()
        seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that no id is reused
        while pending:
            item = pending.pop()
            if type(item) in PLAIN:
                digest.update(f"{item!a},".encode())
            elif isinstance(item, bytes):
                digest.update(hashlib.sha256(item).digest())
            elif id(item) in seen:
                digest.update(f"@{seen[id(item)][0]},".encode())
            else:
                if not isinstance(item, tuple | frozenset):  # equal ones are shared by chance
                    seen[id(item)] = len(seen), item
                parts = self._parts(item)
                digest.update(f"{type(item).__name__}({len(parts)})".encode())
                pending += parts
        return digest.hexdigest()[:32]

    def _parts(self, item: Any) -> list[Any]:
        if isinstance(item, FunctionType):
            return self._function(item)
        if isinstance(item, ModuleType):
            names = [name for name in vars(item) if not name.startswith("__")]
            own = self._is_own(item.__name__)
            return [(name, vars(item)[name]) for name in sorted(names)] if own else [item.__name__]
        if isinstance(item, type):
            if not self._is_own(item.__module__):
                return [item.__module__, item.__qualname__]
            return [item.__bases__, *(p for p in vars(item).items() if not BOOKKEEPING.match(p[0]))]
        return _contents(item)

    def _function(self, function: FunctionType) -> list[Any]:
        code, scope = function.__code__, function.__globals__
        held = [function.__defaults__, function.__kwdefaults__, *_closure(function)]
        if not is_own_file(code.co_filename):
            made = "<locals>" in code.co_qualname  # by a library's factory or decorator
            return [function.__module__, function.__qualname__, *(held if made else ())]
        self._is_own(function.__module__)
        steps = list(_instructions(code))
        read = [name for op, name in steps if op in ("LOAD_GLOBAL", "LOAD_NAME")]
        names = [name for name in dict.fromkeys(read) if name in scope and name != "__name__"]
        imported = [self._import(name) for name in _imports(steps, scope.get("__package__"))]
        return [code, vars(function), *held, *(scope[name] for name in names), *imported]

    def _is_own(self, name: str) -> bool:
        module = sys.modules.get(name)
        if (own := is_own_module(module)) and module is not None:
            self.modules[name] = module
        return own

    def _import(self, name: str) -> ModuleType | None:
        with suppress(Exception):  # not a module, or one that fails again when the code runs
            top = find_spec(name.partition(".")[0])
            if top and is_own_file((top.submodule_search_locations or [top.origin or ""])[0]):
                module = import_module(name)
                if self._is_own(name):
                    return self.late_imports.setdefault(name, module)
        return None


def _contents(item: Any) -> list[Any]:
    if isinstance(item, CodeType):
        steps = [(step.opname, step.argval) for step in dis.get_instructions(item)]
        return [item.co_varnames, item.co_exceptiontable, *steps]
    if isinstance(item, torch.Tensor) and item.layout == torch.strided:
        raw = item.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return [str(item.dtype), *item.shape, item.requires_grad, raw.tobytes()]
    if isinstance(item, np.ndarray):
        return [
            str(item.dtype),
            *item.shape,
            item.tolist() if item.dtype == "O" else item.tobytes(),
        ]
    if type(item) in (list, tuple):
        return list(item)
    if isinstance(item, set | frozenset):
        return sorted(item, key=repr)
    if type(item) in (dict, MappingProxyType):
        return list(item.items())
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, property):
        return [item.fget, item.fset]
    return _state(item)


def _state(item: Any) -> list[Any]:
    """What pickling would save of any other object, or else what it shows of itself."""
    with suppress(Exception):
        return [item.py_func]  # Numba's functions pickle with a random name
    with suppress(Exception):
        reduced = item.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced, getattr(item, "__wrapped__", None)]
        return [*reduced[:3], *(list(entries or ()) for entries in reduced[3:5])]
    inner = [getattr(item, name, None) for name in ("code", "func", "fn", "__wrapped__")]
    return [type(item), re.sub(r"0x[0-9a-fA-F]+", "", repr(item)), *inner]


def _installed_source(root: Any) -> bytes:
    """Libraries count by name alone, but the model itself may be in a package since updated."""
    module = sys.modules.get(getattr(getattr(root, "func", root), "__module__", None) or "")
    file = Path(getattr(module, "__file__", None) or "")
    return file.read_bytes() if not is_own_module(module) and file.is_file() else b""


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet filled
            yield cell.cell_contents


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """The operations of `code` and of the functions nested in it, each with its argument."""
    for step in dis.get_instructions(code):
        if step.opname != "EXTENDED_ARG":
            yield step.opname, step.argval
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)


def _imports(steps: list[tuple[str, Any]], package: str | None) -> Iterator[str]:
    """Each module that an import statement may load, parents first."""
    for at, (op, name) in enumerate(steps):
        if op == "IMPORT_NAME":
            (_, level), (_, members) = steps[at - 2 : at]
            with suppress(ImportError):
                parts = resolve_name("." * level + name, package).split(".")
                yield from (".".join(parts[: n + 1]) for n in range(len(parts)))
                yield from (".".join([*parts, member]) for member in members or ())
