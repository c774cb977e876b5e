"""Whether a column holds numbers, dates or categories."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.tables import spellings
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.labels import Column, Spelling, as_meant, as_written, loosened
from hyperstrip.data.tables.marks import DecimalMarks, is_day_first
from hyperstrip.data.tables.spellings import Numerals, matches, to_numpy
from hyperstrip.errors import InputError
from hyperstrip.text import counted, quoted

FEW_LEVELS = 20
FEW_WORDS = 3
STRAY_SHARE = 0.1
MOST_THREADS, THREADED_ROWS = 8, 5000
CURRENCIES = {*"$€£¥₹"}


Result = TypeVar("Result")


def in_threads(work: Callable[[Any], Result], items: Sequence[Any], table: Table) -> list[Result]:
    """`work` on each item, in threads if the table is long enough to repay them."""
    if len(table.rows) < THREADED_ROWS:
        return list(map(work, items))
    with ThreadPoolExecutor(min(pa.cpu_count(), MOST_THREADS)) as pool:
        return list(pool.map(work, items))


class ColumnReader:
    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self.table = replace(table, columns=[_simplified(column) for column in table.columns])
        self.marks = DecimalMarks(self.table, decimal)

    def read(self, index: int, keep_words: bool = False, is_target: bool = False) -> Column:
        """With `keep_words`, any word among numbers makes the column one of categories."""
        cells = self.table.columns[index]
        if cells.type != pa.string():
            return _typed(cells)
        if numbers := self._bare_numbers(index):
            return numbers
        written = as_written(cells)
        text = loosened(written)
        parsed = self._parse(index, text, Spelling())
        column = text if parsed is None else self._weigh_words(text, *parsed, keep_words)
        if column.kind != "category" or self.table.labels == "loose":
            return column
        if self.table.labels != "exact":
            written = as_meant(written, self.table.name(index) if is_target else None)
        return written if parsed is None else replace(written, remark=column.remark)

    def read_all(self, indices: Sequence[int]) -> dict[int, Column]:
        return dict(zip(indices, in_threads(self.read, indices, self.table), strict=True))

    def read_as(self, index: int, kind: str, usual: Spelling) -> Column:
        """The column as numbers or dates, with any other cell missing."""
        cells = self.table.columns[index]
        if usual.is_forced and not self.marks.given:
            alone = replace(self.table, columns=[cells], header=[self.table.name(index)])
            return ColumnReader(alone, usual.mark).read_as(0, kind, usual)
        if cells.type != pa.string() and not pa.types.is_dictionary(cells.type):
            column = _typed(cells)
        elif numbers := self._bare_numbers(index):
            column = numbers
        else:
            text = loosened(as_written(cells))
            parsed, gaps = self._parse(index, text, usual, kind) or (text, False)
            column = replace(parsed, values=np.append(parsed.values, np.nan)[text.values])
            words = np.isnan(parsed.values) & ~np.asarray(gaps)
            if (strays := np.append(words, False)[text.values]).any():
                # A few words may stand for "unknown", but digits are in another unit or spelling.
                is_other = words.sum() > FEW_WORDS or matches(text.labels, r"\d").any()
                if is_other and column.missing.all():
                    raise self._not_as_in_training(index, kind, self._example(text, strays))
                column = replace(column, remark=self._unread(text, strays, kind))
        if column.kind != kind and not column.missing.all():
            raise self._not_as_in_training(index, kind, f"values of the type {cells.type}")
        return column

    def _not_as_in_training(self, index: int, kind: str, found: str) -> InputError:
        return InputError(
            f"{quoted(self.table.name(index))} in {self.table.source} holds no {kind}s like those "
            f"in training, but {found}. Write them as in training, in the same unit."
        )

    def _bare_numbers(self, index: int) -> Column | None:
        """The quick way, for a column whose first cells leave no doubt about its decimal mark."""
        cells = self.table.columns[index].cast(pa.string())
        mark, is_own = self.marks.evident(cells)
        numbers = spellings.plain_numbers(cells, mark or ".")
        if numbers is None or (not is_own and _is_unclear(cells, mark)):
            return None
        return replace(_finite(numbers), spelling=Spelling(mark))

    def _parse(
        self, index: int, text: Column, usual: Spelling, kind: str | None = None
    ) -> tuple[Column, np.ndarray] | None:
        """The labels as numbers or dates, and which of them say "no value".

        None if most are neither, unless a `kind` is expected.
        """
        labels = text.labels
        assert labels is not None
        gaps = matches(labels, spellings.NO_VALUE)
        counts = np.bincount(text.values + 1, minlength=len(labels) + 1)[1:] * ~gaps

        def most(found: np.ndarray) -> bool:
            return 2 * counts[found].sum() > counts.sum() or 2 * found.sum() > (~gaps).sum()

        if kind == "date" or most(matches(labels, spellings.DATE)):
            day_first = is_day_first(labels, self.table.name(index), usual.day_first)
            days = spellings.date_days(labels, day_first is not False)  # dots put the day first
            if kind == "date" or most(~np.isnan(days)):
                return Column("date", days, spelling=Spelling(day_first=day_first)), gaps
        if most(matches(labels, spellings.CLOCK)):
            return Column("number", spellings.clock_seconds(labels)), gaps
        numerals = Numerals(labels)
        if not (kind or most(numerals.is_number)):
            return None
        mark = self.marks.settle(index, labels, numerals, usual.mark)
        values = numerals.values(mark)
        units = np.where(numerals.is_number, numerals.units(), "")
        is_bare = (units == "") & ((values == 0) | bool(kind))
        unit = usual.unit if kind else _usual_unit(units, counts * (numerals.is_number & ~is_bare))
        # 5 kg and 300 g, or 900 and 1.2k, cannot be compared by their digits.
        fits = is_bare | np.isin(units, [unit, ""] if unit in CURRENCIES else [unit])
        values[~fits | np.isinf(values)] = np.nan
        has_mark = (numerals.only(mark) | numerals.ambiguous).any()
        spelling = Spelling(mark if has_mark else None, unit, is_forced=self.marks.overrules(mark))
        return Column("number", values, spelling=spelling), gaps

    def _weigh_words(
        self, text: Column, parsed: Column, gaps: np.ndarray, keep_words: bool
    ) -> Column:
        """Words among numbers are slips, or levels such as "3+", or the sign of a code."""
        assert text.labels is not None
        words = np.isnan(parsed.values) & ~(gaps & (not keep_words))
        bounds = matches(text.labels, spellings.BOUND)
        if keep_words or (len(words) <= FEW_LEVELS and _are_bands(parsed.values, bounds)):
            words |= bounds
        strays = np.append(words, False)[text.values]
        column = replace(parsed, values=np.append(parsed.values, np.nan)[text.values])
        if not strays.any():
            count = np.isin(text.values, np.flatnonzero(bounds)).sum()
            read = f"{counted(count, 'cell')} with < or > taken at the bound"
            return replace(column, remark=read) if count else column
        count = int(strays.sum())
        mixed = f"it mixes {parsed.kind}s with text such as {self._example(text, strays)}"
        if keep_words or (len(words) <= FEW_LEVELS and count > max(1, len(strays) / 100)):
            return replace(text, remark=f"taken as categories, as {mixed}")
        if count <= STRAY_SHARE * len(strays) or words.sum() <= FEW_WORDS:
            return replace(column, remark=self._unread(text, strays, parsed.kind))
        return replace(column, kind="unusable", remark=mixed)

    def _unread(self, text: Column, strays: np.ndarray, kind: str) -> str:
        cells = f"{counted(strays.sum(), 'cell')} with no {kind}"
        return f"{cells} taken as missing, such as {self._example(text, strays)}"

    def _example(self, text: Column, rows: np.ndarray) -> str:
        assert text.labels is not None
        row = int(rows.argmax())
        return f"{quoted(text.labels[text.values[row]].as_py())} in {self.table.place(row)}"


def _simplified(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whatever is best read from its spelling becomes plain text."""
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    is_text = kind in (pa.large_string(), pa.string_view(), pa.string(), pa.bool_(), pa.null())
    return cells.cast(pa.string()) if is_text or pa.types.is_time(kind) else cells


def _typed(cells: pa.ChunkedArray) -> Column:
    kind = cells.type
    if pa.types.is_dictionary(kind) and pa.types.is_primitive(kind.value_type):
        return replace(as_written(cells), remark="taken as categories, as its type says")
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column("date", spellings.as_days(to_numpy(cells)))
    if pa.types.is_duration(kind):
        return Column("number", to_numpy(cells) / np.timedelta64(1, "s"))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _finite(to_numpy(cells.cast(pa.float64(), safe=False)))
    return Column("unusable", np.full(len(cells), np.nan), remark=f"its type is {kind}")


def _finite(numbers: np.ndarray) -> Column:
    infinite = np.isinf(numbers)
    if not infinite.any():
        return Column("number", numbers)
    remark = f"{counted(infinite.sum(), 'infinite value')} taken as missing"
    return Column("number", np.where(infinite, np.nan, numbers), remark=remark)


def _is_unclear(cells: pa.ChunkedArray, mark: str | None) -> bool:
    """Whether a mark in these cells may be a thousands separator."""
    marked = pc.match_substring(cells, mark or ".")
    if not pc.any(marked).as_py():
        return False
    return mark is None or bool(matches(cells.filter(pc.invert(marked)), "^-?[1-9]").any())


def _are_bands(values: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether <50 and >50, or 3 and >3, would become one number."""
    return bool(bounds.any()) and len(np.unique(values)) < len(values)


def _usual_unit(units: np.ndarray, counts: np.ndarray) -> str:
    kinds = pc.dictionary_encode(pa.array(units, pa.string()))
    named = set(kinds.dictionary.to_pylist()) - {""}
    if len(named) == 1 and named <= CURRENCIES:  # it may be left off most cells
        return named.pop()
    return kinds.dictionary[np.bincount(to_numpy(kinds.indices), counts).argmax()].as_py()
