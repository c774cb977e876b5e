"""What was understood of the data, for people and for the study's record."""

import hashlib

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.data.splits import splitter
from hyperstrip.text import counted, listed, printable

CLASSES_SHOWN = 12


def describe(data: Data) -> list[str]:
    """Plain lines: rows, task, target, classes, the split, and what was left out and why."""
    lines = [
        _size(data),
        _task(data),
        *_classes(data),
        f"Split: {splitter(data).description}",
        *data.notes,
    ]
    return list(map(printable, lines))


def fingerprint(data: Data) -> str:
    """A digest of all that training sees, and so of no name or spelling."""
    digest = hashlib.sha256(f"{data.outputs}".encode())
    for array in (data.x, data.y, data.test, data.groups, data.time):
        if array is None:
            digest.update(b"none")
        else:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def _size(data: Data) -> str:
    if data.is_table:
        return f"{data.name}: {counted(len(data.x), 'row')}, {counted(data.x.shape[1], 'feature')}"
    return f"{data.name}: {len(data.x):,} images of {'×'.join(map(str, data.x.shape[1:]))}"


def _task(data: Data) -> str:
    name = f"'{data.target}'"
    if "target" in data.reasons:
        name += f" ({data.reasons['target']})"
    if data.classes:
        return f"Task: classification of {name}, {len(data.classes):,} classes"
    return f"Task: regression of {name}, from {data.y.min():g} to {data.y.max():g}"


def _classes(data: Data) -> list[str]:
    if not data.classes:
        return []
    counts = np.bincount(data.y, minlength=len(data.classes))
    shown = [f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True)]
    return [f"Classes: {listed(shown, most=CLASSES_SHOWN)}"]
