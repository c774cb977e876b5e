"""What a function refers to, read from its compiled code."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType, FunctionType
from typing import Any


def closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet filled
            yield cell.cell_contents


def instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Those of nested functions too."""
    for step in dis.get_instructions(code):
        if step.opname != "EXTENDED_ARG":
            yield step.opname, step.argval
        if isinstance(step.argval, CodeType):
            yield from instructions(step.argval)


def imports(steps: list[tuple[str, Any]], package: str | None) -> Iterator[str]:
    """Each module that an import statement may load, parents first."""
    for at, (op, name) in enumerate(steps):
        if op == "IMPORT_NAME":
            (_, level), (_, members) = steps[at - 2 : at]
            with suppress(ImportError):
                parts = resolve_name("." * level + name, package).split(".")
                yield from (".".join(parts[: n + 1]) for n in range(len(parts)))
                yield from (".".join([*parts, member]) for member in members or ())
