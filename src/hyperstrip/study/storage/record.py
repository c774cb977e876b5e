"""study.json: what a study is, and whether a run belongs to it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from hyperstrip.errors import InputError
from hyperstrip.files import write_text
from hyperstrip.study.settings import DEFINING, Settings

FILE = "study.json"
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
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]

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
        path = folder / FILE
        try:
            content = json.loads(path.read_bytes())
            if content[FORMAT] <= VERSION:
                content |= {"settings": Settings(**content["settings"]), "format": content[FORMAT]}
                return cls(**{field.name: content[field.name] for field in fields(cls)})
        except (FileNotFoundError, NotADirectoryError) as error:
            raise InputError(
                f"There is no study at {folder}. Name a folder that holds a {FILE}."
            ) from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged, unreadable or another program's. "
                "Restore it, or name another folder."
            ) from error
        raise InputError(f"{folder} was written by a later release. Upgrade hyperstrip to open it.")
