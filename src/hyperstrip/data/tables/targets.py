"""The target as classes or as a quantity."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from hyperstrip.data import limits
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.labels import Column, Spelling
from hyperstrip.data.tables.spellings import as_strings
from hyperstrip.errors import InputError
from hyperstrip.text import quoted

FEW_CLASSES = 10
SOME_CLASSES = 20
FEWEST_ROWS = 20
TYPED = {
    "bool": "(?i)true|false",
    "int": r"0|-?[1-9]\d{0,17}",
    "float": r"-?(0|[1-9]\d{0,14})(\.\d+)?",
}
ROUNDING = 1e-5  # of a correlation, as rounding a copy to three digits costs


class Target(NamedTuple):
    y: np.ndarray
    classes: tuple[str, ...]


@dataclass(frozen=True)
class TargetEncoding:
    """How the user wrote the target, so that predictions can be given in the same way."""

    name: str
    labels: Sequence[str] = ()
    """Each class as it was first written."""
    kind: str = "str"
    """What the labels are in Python: str, int, float or bool."""
    position: int = 0
    spelling: Spelling = field(default_factory=Spelling)

    @classmethod
    def of(
        cls, table: Table, position: int, cells: pa.ChunkedArray, column: Column, target: Target
    ) -> Self:
        """`cells` and `column` have a row for each of `target`."""
        rows = np.unique(target.y, return_index=True)[1] if target.classes else [0]
        firsts = pa.chunked_array([chunk for row in rows for chunk in cells.slice(row, 1).chunks])
        labels = list(target.classes)
        if labels and column.kind == "number":
            labels = [text.strip() for text in as_strings(firsts).to_pylist()]
        kind = type(firsts[0].as_py()).__name__
        if table.delimiter:  # as pandas would read them
            fits = (k for k, form in TYPED.items() if all(re.fullmatch(form, t) for t in labels))
            kind = next(fits, "str")
        kind = kind if kind in TYPED else "str"
        return cls(table.name(position), labels, kind, position, column.spelling)

    @property
    def values(self) -> np.ndarray:
        if self.kind == "bool":
            return np.array([label.lower() == "true" for label in self.labels])
        return np.array(self.labels, object).astype(object if self.kind == "str" else self.kind)

    @property
    def factor(self) -> float:
        """From a quantity as it is read to its digits as they are written."""
        return 100.0 if self.spelling.unit == "%" else 1.0


def encode_target(name: str, column: Column, task: str | None, notes: list[str]) -> Target:
    """`column` has no missing values."""
    if column.kind in ("date", "unusable"):
        why = column.remark or "it holds dates"
        raise InputError(f"{quoted(name)} cannot be the target: {why}. Give another --target.")
    values, counts = np.unique(column.values, return_counts=True)
    if len(values) < 2:
        raise InputError(
            f"The target {quoted(name)} has only one class or value. "
            "Give data with at least two, or another --target."
        )
    if column.labels is not None:
        names = column.labels.take(values).to_pylist()
        _check_labels(name, names, len(column.values), task)
    elif task == "regression" or (task is None and not _are_classes(values, counts)):
        if task is None and _are_whole(values):
            notes.append(_guess_note(name, "a quantity", "classification"))
        return Target(column.values.astype(np.float64), ())
    else:
        names = [f"{value:.15g}" for value in values + 0]
        if task is None and len(values) > 2:
            notes.append(_guess_note(name, "classes", "regression"))
    limits.check_limit(
        len(names), limits.CLASSES, f"classes in {quoted(name)}", "Give another --target or --task"
    )
    return Target(values.searchsorted(column.values).astype(np.int64), tuple(names))


def _check_labels(name: str, labels: list[str], rows: int, task: str | None) -> None:
    if task == "regression":
        raise InputError(
            f"Regression needs numbers, but {quoted(name)} holds labels such as "
            f"{quoted(labels[0])}. Give another --target or --task."
        )
    if task is None and len(labels) > max(FEW_CLASSES, rows / 2):
        raise InputError(
            f"The target {quoted(name)} has {len(labels):,} different labels in {rows:,} rows. "
            "Give --target the column to predict."
        )


def _are_classes(values: np.ndarray, counts: np.ndarray) -> bool:
    """Class numbers are few, or else all well filled. A count thins out toward its ends."""
    if len(values) == 2:
        return True
    if not _are_whole(values) or counts.max() == 1:
        return False
    if len(values) <= FEW_CLASSES:
        return True
    is_numbering = values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    is_even = counts.min() >= max(3, counts.max() / 10)
    return bool(is_even and (len(values) <= SOME_CLASSES or is_numbering))


def _are_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def _guess_note(name: str, taken_as: str, other_task: str) -> str:
    return f"{quoted(name)} holds whole numbers, taken as {taken_as}; or give --task {other_task}"


def repeats_target(column: Column, y: np.ndarray) -> bool:
    """Whether the column is the target under other names, in other units or as its logarithm."""
    values, y = column.known, y[~column.missing]
    if column.kind == "date" or len(y) < max(FEWEST_ROWS, len(column.values) / 2):
        return False
    if column.kind == "category" or y.dtype.kind == "i":
        (names, codes), classes = np.unique(values, return_inverse=True), np.unique(y)
        one_each = np.empty(len(names), y.dtype)
        one_each[codes] = y
        return 1 < len(names) == len(classes) <= len(y) / 3 and (one_each[codes] == y).all()
    with np.errstate(all="ignore"):
        scaled = [side / np.abs(side).max() for side in (values, y)]
        pairs = [scaled, (np.log(values), scaled[1]), (scaled[0], np.log(y))]
        pairs += [(np.log1p(values), scaled[1]), (scaled[0], np.log1p(y))]
        return any(abs(np.corrcoef(*pair)[0, 1]) > 1 - ROUNDING for pair in pairs)
