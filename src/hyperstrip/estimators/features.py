"""The user's columns as the numbers that rules weigh, in the user's own units."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from hyperstrip.data.outliers import WILD_SHARE, tame_range
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.columns import ColumnReader
from hyperstrip.data.tables.encoder import ColumnEncoding, TableEncoder
from hyperstrip.data.tables.formats import read_cells
from hyperstrip.data.tables.identifiers import identifies_rows
from hyperstrip.data.tables.labels import Column
from hyperstrip.data.tables.spellings import SHEET_EPOCH, as_days, to_numpy
from hyperstrip.errors import InputError
from hyperstrip.estimators.rules import rounded
from hyperstrip.text import listed, quoted

_ROOM = 5  # times a column's span: how far beyond its values a new one is still believed


class Feature(NamedTuple):
    """What one of the numbers that rules weigh stands for."""

    column: int
    kind: Literal["number", "date", "sin", "cos", "category", "blank", "present"]
    label: str = ""
    """The category, or the date from which days are counted."""

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("category", "blank", "present")

    @property
    def is_quantity(self) -> bool:
        return self.kind in ("number", "date")


@dataclass(frozen=True)
class Features:
    """Encodes the columns, fills their blanks, and appends an indicator for each of `flagged`."""

    encoder: TableEncoder | None
    """None if the columns are all numbers, and are taken as they are."""
    left_out: dict[int, str]
    """Why each of these columns is not used."""
    low: np.ndarray
    high: np.ndarray
    """A value outside these limits is wild, and counts as blank."""
    fill: np.ndarray
    flagged: list[int]

    @classmethod
    def fit(cls, rows: Any, weights: np.ndarray) -> tuple[Self, np.ndarray]:
        """From an array of floats or a raw frame. Rows of weight 0 play no part."""
        encoder, left_out = (None, {}) if isinstance(rows, np.ndarray) else _encoder(rows, weights)
        x, used = _encoded(rows, encoder), slice(None) if weights.all() else weights > 0
        found = [
            _limits(x[used, j].astype(np.float64), weights[used])
            if feature.is_quantity
            else (-1.0, 1.0, 0.0, False)
            for j, feature in enumerate(_meanings(encoder, x.shape[1]))
        ]
        low, high, fill, has_blanks = map(np.array, zip(*found, strict=True))
        features = cls(encoder, left_out, low, high, fill, np.flatnonzero(has_blanks).tolist())
        return features, features._filled(x)

    @classmethod
    def unlimited(cls, columns: int) -> Self:
        """Numbers as they are, with no value for a blank."""
        ends = np.full(columns, np.inf)
        return cls(None, {}, -ends, ends, ends * np.nan, [])

    @property
    def meanings(self) -> list[Feature]:
        own = _meanings(self.encoder, len(self.fill))
        return own + [Feature(own[j].column, "blank") for j in self.flagged]

    def transform(self, rows: Any) -> np.ndarray:
        """(rows, features)."""
        return self._filled(_encoded(rows, self.encoder))

    def without_idle_flags(self, is_used: np.ndarray) -> tuple[Self, np.ndarray]:
        """And which features stay. So a table of numbers usually has just its own columns."""
        kept = is_used | (np.arange(len(is_used)) < len(self.fill))
        flagged = np.array(self.flagged, int)[kept[len(self.fill) :]]
        return replace(self, flagged=flagged.tolist()), kept

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"encoder": self.encoder and self.encoder.as_dict()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        encoder: Any = saved["encoder"] and TableEncoder.from_dict(saved["encoder"])
        return cls(**saved | {"encoder": encoder})

    def _filled(self, x: np.ndarray) -> np.ndarray:
        known = (self.low <= x) & (x <= self.high)
        if not known.all():
            x = np.where(known, x, self.fill)
        return np.c_[x, ~known[:, self.flagged]] if self.flagged else x


def is_raw(rows: Any) -> bool:
    """Whether this is a pandas or polars frame with more than numbers and truth values."""

    def is_number(dtype: Any) -> bool:
        if hasattr(dtype, "is_numeric"):
            return dtype.is_numeric() or str(dtype) == "Boolean"
        return dtype.kind in "biufc"

    return hasattr(rows, "columns") and not all(map(is_number, getattr(rows, "dtypes", ())))


def _limits(values: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, bool]:
    """The lowest and highest value to believe, the mean of those, and whether there are others."""
    distinct = np.unique(values[np.isfinite(values)])  # so that a weight of 2 is a row given twice
    if not len(distinct):
        return 0.0, 0.0, 0.0, False
    ends = np.concatenate(tame_range(distinct[:, None]))
    is_wild = np.isfinite(values) & ((values < ends[0]) | (values > ends[1]))
    if not 0 < weights[is_wild].sum() <= WILD_SHARE * weights.sum():
        room = _ROOM * (np.ptp(distinct) or abs(distinct[0]) or 1)
        ends = distinct[[0, -1]] + [-room, room]
    low, high = rounded(ends, np.ptp(ends) / 20)
    known = (low <= values) & (values <= high)
    tame = values[known]
    mean = rounded(np.average(tame, weights=weights[known]), np.ptp(tame) / 100)
    return low, high, float(mean.clip(tame.min(), tame.max())), not known.all()


def _encoder(frame: Any, weights: np.ndarray) -> tuple[TableEncoder, dict[int, str]]:
    with _estimator_advice():
        table = read_cells(frame, None, []).keep(weights > 0)
        columns = ColumnReader(table).read_all(range(len(table.columns)))
        ids = {i: why for i, c in columns.items() if (why := identifies_rows(table.name(i), c))}
        inputs = {i: _in_order(column) for i, column in columns.items() if i not in ids}
        encoder, _, remarks = TableEncoder.fit(table, inputs)
    used = {column.position for column in encoder.columns}
    left_out = {i: why for i, why in sorted((ids | remarks).items()) if i not in used}
    if not used:
        raise _no_usable_column(table, left_out)
    own = [_in_own_units(column, columns[column.position]) for column in encoder.columns]
    return replace(encoder, columns=own), left_out


def _no_usable_column(table: Table, left_out: dict[int, str]) -> InputError:
    reasons = listed((f"{quoted(table.name(i))} ({why})" for i, why in left_out.items()), most=5)
    return InputError(f"X has no usable column: {reasons}. Add other columns.")


def _in_order(column: Column) -> Column:
    """With sorted labels, so that the order of the rows does not decide which get an indicator."""
    if column.labels is None:
        return column
    order = pc.sort_indices(column.labels)
    ranks = np.append(np.argsort(to_numpy(order)), -1)
    return replace(column, values=ranks[column.values], labels=column.labels.take(order))


def _in_own_units(encoding: ColumnEncoding, column: Column) -> ColumnEncoding:
    """Unscaled, with days counted from a New Year among the dates. `Features` flags the blanks."""
    shift = 0.0
    if encoding.kind == "date":
        middle = SHEET_EPOCH + int(np.median(np.unique(column.known)))
        shift = float(as_days(middle.astype("datetime64[Y]")))
    return replace(encoding, shift=shift, scale=1.0, has_gaps=False)


def _encoded(rows: Any, encoder: TableEncoder | None) -> np.ndarray:
    """As `encoder.transform`, but in float64, so that the printed rules give the predictions."""
    if encoder is None:
        return rows
    parts = []
    with _estimator_advice():
        reader = ColumnReader(read_cells(rows, None, []))
        for encoding in encoder.columns:
            column = encoding.read(reader, encoding.position)
            parts.append(encoding.apply(column)(slice(None)).astype(np.float64))
            if encoding.kind in ("number", "date"):
                parts[-1][0] = column.values - encoding.shift
    return np.concatenate(parts).T


def _meanings(encoder: TableEncoder | None, count: int) -> list[Feature]:
    if encoder is None:
        return [Feature(j, "number") for j in range(count)]
    return [feature for encoding in encoder.columns for feature in _meanings_of(encoding)]


def _meanings_of(encoding: ColumnEncoding) -> list[Feature]:
    at = encoding.position
    if encoding.kind == "category":
        return [Feature(at, "category" if c else "blank", c or "") for c in encoding.levels]
    if encoding.kind == "date":
        days = Feature(at, "date", str(SHEET_EPOCH + int(encoding.shift)))
        return [days, Feature(at, "sin"), Feature(at, "cos")] if encoding.has_time else [days]
    return [Feature(at, "present" if encoding.kind == "presence" else "number")]


@contextmanager
def _estimator_advice() -> Iterator[None]:
    """The readers' errors end by naming options of a study, which an estimator does not have."""
    try:
        yield
    except InputError as error:
        found, _, advice = error.with_flags.rpartition(". ")
        if "--" not in advice:
            raise
        raise InputError(f"{found}. Convert or drop such columns first.") from None
