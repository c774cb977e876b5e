"""Columns as features: fitted on one table, and applied to any other. The target plays no part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from hyperstrip.data import limits
from hyperstrip.data.outliers import tame_range
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader, in_threads
from hyperstrip.data.tables.labels import Column, Spelling, as_written, positions_among
from hyperstrip.text import quoted

MOST_LEVELS = 100
LARGE_OFFSET = 1024  # times the spread: ten of float32's 24 bits
LARGEST = 1e30
EXTREME = 1e12  # squares and their sums must stay well inside float32


@dataclass(frozen=True)
class ColumnEncoding:
    """How one column becomes features."""

    name: str
    position: int
    kind: Literal["number", "date", "category", "presence"]
    """A column with one value and some gaps tells only of that value's `presence`."""
    spelling: Spelling = field(default_factory=Spelling)
    shift: float = 0.0
    scale: float = 1.0
    """A number's feature is (value − shift) / scale."""
    has_time: bool = False
    has_gaps: bool = False
    """Whether an indicator tells where the number is missing."""
    levels: Sequence[str | None] = ()
    """The categories that have an indicator. None stands for a missing cell."""

    @property
    def features(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}={level or ''}" for level in self.levels]
        extras = ["time, sin", "time, cos"] if self.has_time else []
        if self.has_gaps:
            extras.append("missing")
        return [self.name, *(f"{self.name} ({extra})" for extra in extras)]

    def read(self, reader: ColumnReader, index: int) -> Column:
        """A column of another table, as this one was read."""
        if self.kind == "category":
            return as_written(reader.table.columns[index])
        if self.kind == "presence":
            return reader.read(index)
        return reader.read_as(index, self.kind, self.spelling)

    def apply(self, column: Column) -> Callable[[slice], np.ndarray]:
        """What gives (features, rows) for a slice of the rows."""
        if self.kind == "category":
            codes = positions_among(column, self.levels)
            return lambda rows: np.equal.outer(range(len(self.levels)), codes[rows])
        values = 1.0 - column.missing if self.kind == "presence" else column.values
        numbers = [narrowed(values, self.shift, self.scale)]
        if self.has_time:
            angle = 2 * np.pi * (values % 1)
            numbers += [narrowed(np.sin(angle)), narrowed(np.cos(angle))]
        if self.has_gaps:
            numbers.append(column.missing)
        return lambda rows: np.array([feature[rows] for feature in numbers])


@dataclass(frozen=True)
class TableEncoder:
    """All that was learned of a table's columns. `as_dict` holds it as plain JSON."""

    columns: Sequence[ColumnEncoding]
    header: Sequence[str] | None
    width: int
    """The number of columns that the table had, used or not."""

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)

    @classmethod
    def fit(
        cls, table: Table, columns: Mapping[int, Column]
    ) -> tuple[Self, np.ndarray, dict[int, str]]:
        """The encoder of these `columns`, their features, and a remark on each that needs one."""

        def fit_column(index: int) -> tuple[Any, Any, str]:
            encoding, remark = _encoding(table.name(index), index, columns[index])
            return encoding, encoding and encoding.apply(columns[index]), remark

        fitted = in_threads(fit_column, list(columns), table)
        encoder = cls([e for e, _, _ in fitted if e], table.header, len(table.columns))
        x = encoder._assemble([features for _, features, _ in fitted if features], len(table.rows))
        return encoder, x, {i: why for i, (*_, why) in zip(columns, fitted, strict=True) if why}

    def transform(
        self, table: Table, decimal: str | None = None, notes: list[str] | None = None
    ) -> np.ndarray:
        """float32 (rows, features), with NaN for a missing number."""
        reader = ColumnReader(table, decimal)
        places = table.counterparts([c.position for c in self.columns], self.header, self.width)

        def read(pair: tuple[ColumnEncoding, int]) -> tuple[Any, str]:
            column = pair[0].read(reader, pair[1])
            return pair[0].apply(
                column
            ), column.remark and f"{quoted(pair[0].name)}: {column.remark}"

        parts = in_threads(read, list(zip(self.columns, places, strict=True)), table)
        if notes is not None:
            notes += [remark for _, remark in parts if remark]
        return self._assemble([features for features, _ in parts], len(table.rows))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        columns = [
            ColumnEncoding(**column | {"spelling": Spelling(**column["spelling"])})
            for column in saved["columns"]
        ]
        return cls(columns, saved["header"], saved["width"])

    def _assemble(self, parts: list[Callable[[slice], np.ndarray]], rows: int) -> np.ndarray:
        width, fix = len(self.features), "Use fewer rows, or --drop some"
        limits.check_limit(4 * rows * width, limits.ARRAY_BYTES, "bytes of features", fix)
        x = np.empty((rows, width), np.float32)
        step = max(4096, (1 << 18) // max(width, 1))  # columns go into rows fastest in blocks
        for start in range(0, rows if parts else 0, step):
            block = slice(start, start + step)
            x[block] = np.concatenate([features(block) for features in parts]).T
        return x


def float32_range(values: np.ndarray) -> tuple[Any, Any]:
    """A shift and a scale for each column that float32 would flatten, such as a timestamp."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.any(np.fmax(np.abs(low), np.abs(high)) > LARGE_OFFSET):
        few = values[:: 1 + len(values) // 1000]
        lowest, highest = (end.reshape(low.shape) for end in tame_range(few.reshape(len(few), -1)))
        tame = np.where((lowest <= few) & (few <= highest), few, np.nan)
        is_wild = (low < lowest) | (high > highest)
        low = np.where(is_wild, np.fmin.reduce(tame), low)
        high = np.where(is_wild, np.fmax.reduce(tame), high)
    half_spread = high / 2 - low / 2
    shifted = (half_spread > 0) & (np.abs(low) / 2 / LARGE_OFFSET > half_spread)
    size = np.where(shifted, half_spread, np.fmax(np.abs(low), np.abs(high)))
    extreme = (size > EXTREME) | ((size > 0) & (size < 1 / EXTREME))
    return np.where(shifted, low, 0), np.where(extreme, size, 1)


def narrowed(values: np.ndarray, shift: Any = 0, scale: Any = 1) -> np.ndarray:
    if np.any(shift) or np.any(scale != 1):
        values = (values - shift) / scale
    return np.add(values.clip(-LARGEST, LARGEST), 0, dtype=np.float32)  # adding makes −0 into 0


def _encoding(name: str, position: int, column: Column) -> tuple[ColumnEncoding | None, str]:
    """A column's encoding and a remark on it; or None, and why it is left out."""
    if column.kind == "unusable":
        return None, column.remark
    known = column.known
    if not len(known):
        return None, "it is empty"
    if known.min() == known.max():
        if len(known) == len(column.values):
            return None, "it has one value throughout"
        return ColumnEncoding(name, position, "presence"), column.remark
    encoding = ColumnEncoding(name, position, column.kind, column.spelling)
    if column.kind == "category":
        levels, remark = _levels(column)
        return replace(encoding, levels=levels), remark
    shift, scale = map(float, float32_range(known))
    has_time = column.kind == "date" and bool(np.ptp(known % 1) > 0)
    encoding = replace(encoding, shift=shift, scale=scale, has_time=has_time)
    return replace(encoding, has_gaps=len(known) < len(column.values)), column.remark


def _levels(column: Column) -> tuple[list[str | None], str]:
    assert column.labels is not None
    counts = np.bincount(column.values + 1)  # missing is a level too
    seen = np.count_nonzero(counts)
    common = np.sort(np.argsort(-counts, kind="stable")[: min(seen, MOST_LEVELS)]) - 1
    kept = common[1:] if seen == 2 else common
    levels = column.labels.take(pa.array(kept, mask=kept < 0)).to_pylist()
    pooled = f"all but the {MOST_LEVELS} most common of {seen:,} values are taken as one"
    return levels, pooled if seen > MOST_LEVELS else column.remark
