"""Telling the user's code from libraries, and reporting its failures in one line."""

import os
import re
import site
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType

from hyperstrip.errors import InputError

MESSAGE_LENGTH = 300


@cache
def is_own_file(file: str) -> bool:
    """Whether code from this file, or notebook cell, is neither a library's nor ours."""
    path = Path(file).resolve()
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    libraries = (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        Path(__file__).parents[2],
    )
    in_library = any(path.is_relative_to(Path(folder).resolve()) for folder in libraries)
    if installed or in_library or file.startswith("<frozen"):
        return False
    return not any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


@cache
def _installed_in(folder: Path) -> set[str]:
    """The packages that an installer put into this folder, and torch wherever that was built."""
    found = distributions(path=[str(folder)]) if any(folder.glob("*.dist-info")) else ()
    records = (line for one in found for line in (one.read_text("RECORD") or "").splitlines())
    names = {re.split("[/,]", line)[0] for line in records}
    return names | {"torch"} if (folder / "torch" / "_tensor.py").exists() else names


def is_own_module(module: ModuleType | None) -> bool:
    if module is None:  # run from a path, or since dropped: there is no library to name
        return True
    namespace = vars(module)
    place = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    return module.__name__ == "__main__" or (os.path.isabs(place or "") and is_own_file(place))


@contextmanager
def blame(doing: str, advice: str = "Fix it and run again.") -> Iterator[None]:
    """Turn whatever the user's code raises into an InputError that names the line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{doing} failed{_place(error)}: {in_brief(error)}. {advice}") from error


def in_brief(error: BaseException) -> str:
    message = " ".join(str(error).split())[:MESSAGE_LENGTH].rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _place(error: BaseException) -> str:
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        # Code that was sent to a worker keeps its file's name only in its globals.
        file = frame.f_globals.get("__file__") or frame.f_code.co_filename
        if is_own_file(file):
            place = f" at {Path(file).name}:{line}"
    return place
