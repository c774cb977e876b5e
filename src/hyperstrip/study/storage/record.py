"""study.json: what a study is, and whether a run belongs to it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from hyperstrip.errors import InputError
from hyperstrip.files import write_text
from hyperstrip.study.settings import DEFINING, Settings

FILE, SUITE_FILE = "study.json", "suite.json"
FORMAT = "hyperstrip_study_format"
VERSION = 2


@dataclass(frozen=True)
class Record:
    name: str
    description: list[str]
    settings: Settings
    design: dict[str, Any]
    fingerprints: dict[str, Any]
    """Of the `data`, the `model` and, by name, the user's own `activations`; and a sketch of the
    model's starting `weights` at one width.
    """
    versions: dict[str, str]
    preset: str | None = None
    preset_command: str | None = None
    format: int = VERSION

    @property
    def identity(self) -> dict[str, Any]:
        """What must be the same for trials to share a folder."""
        return {
            "data": self.fingerprints["data"],
            "model": self.fingerprints["model"],
            "preset": self.preset,
            "device": self.settings.device.partition(":")[0],
            **{name: getattr(self.settings, name) for name in DEFINING},
        }

    @property
    def digest(self) -> str:
        """Settings at their defaults play no part, so a new setting renames no folder."""
        unchanged = set(DEFINING) - self.settings.changed().keys()
        identity = {name: value for name, value in self.identity.items() if name not in unchanged}
        return digest_of(identity)

    def conflict(self, run: Record, trained: Collection[str]) -> str | None:
        """What this study holds that `run` must not be mixed with, in words."""
        if self.format < run.format:
            return "an earlier release's splits and scaling, which still opens but cannot grow"
        for name, held in self.identity.items():
            if held != (asked := run.identity[name]):
                in_words = {"data": "other data", "model": "another model, or one since edited"}
                return in_words.get(name, f"{name.replace('_', ' ')} {held}, not {asked}")
        for name, digest in run.fingerprints["activations"].items():
            if name in trained and self.fingerprints["activations"].get(name) != digest:
                return f"the activation {name!r} as it was before an edit"
        return None

    def write(self, folder: Path) -> None:
        content = {FORMAT: self.format, **vars(self), "settings": self.settings.as_dict()}
        del content["format"]
        write_text(folder / FILE, json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Record:
        with _reading(folder / FILE) as content:
            return cls(**{field.name: content[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class SuiteRecord:
    """suite.json: the settings that were asked for, and each data set's folder inside this one."""

    settings: Settings
    folders: dict[str, str]

    @classmethod
    def of(cls, settings: Settings, names: Iterable[str]) -> SuiteRecord:
        folders = {name: slug(name).lower() for name in names}
        return cls(
            settings, {n: f if f == n else f"{f}-{digest_of(n)}" for n, f in folders.items()}
        )

    def write(self, folder: Path) -> None:
        content = {FORMAT: VERSION, "settings": self.settings.as_dict(), "folders": self.folders}
        write_text(folder / SUITE_FILE, json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> SuiteRecord:
        with _reading(folder / SUITE_FILE) as content:
            return cls(
                content["settings"], {n: Path(f).name for n, f in content["folders"].items()}
            )


def slug(name: str) -> str:
    """The name as part of a folder's name."""
    return re.sub(r"\W+", "-", name)[:40].strip("-") or "study"


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Any]]:
    try:
        content = json.loads(path.read_bytes())
        if is_known := content[FORMAT] <= VERSION:
            yield content | {"settings": Settings(**content["settings"]), "format": content[FORMAT]}
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"There is no study at {path.parent}. Name a folder that holds a {path.name}."
        ) from error
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, unreadable or another program's. "
            "Restore it, or name another folder."
        ) from error
    if not is_known:
        raise InputError(
            f"{path.parent} was written by a later release. Upgrade hyperstrip to open it."
        )
