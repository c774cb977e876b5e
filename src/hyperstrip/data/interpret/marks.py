"""Whether 1.234 is about one or about a thousand, and whether 01/02 is in January."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.spellings import DAY_AND_MONTH, Numerals, captured, matches
from hyperstrip.data.table import Table
from hyperstrip.data.wording import quoted
from hyperstrip.errors import InputError

SAMPLE_CELLS = 200


class DecimalMarks:
    """A column's mark is told by its own values, else by those of the other columns."""

    def __init__(self, table: Table, given: str | None) -> None:
        if given not in (None, ".", ","):
            raise InputError(f"{quoted(str(given))} is no decimal mark. Give --decimal '.' or ','.")
        self.table = table
        self.given = given

    def evident(self, column: int) -> str | None:
        """The mark, where a sample of the column leaves no doubt."""
        if self.given:
            return self.given
        shown = self._shown[column]
        if shown == {"?"}:
            return self._of_file if self._of_file == "." else None
        marks = shown - {"?"}
        return next(iter(marks)) if len(marks) == 1 else None

    def settle(self, column: int, texts: pa.Array, numerals: Numerals) -> str:
        """The mark, from all of a column's values."""
        marks = [mark for mark in ".," if numerals.only(mark).any()]
        if self.given or not numerals.ambiguous.any():
            return self.given or "."
        if len(marks) == 1:
            return marks[0]
        example = texts[int(numerals.ambiguous.argmax())].as_py()
        usual = self.table.usual_mark if "." in example else None
        if not marks and (mark := self._of_file or usual):
            return mark
        raise InputError(
            f"{quoted(example)} in {quoted(self.table.name(column))} may have a decimal mark "
            "or a thousands separator. Give the decimal mark: --decimal '.' or --decimal ','."
        )

    @cached_property
    def _shown(self) -> list[set[str]]:
        """The marks in each column's sample, with ? for a value that fits both."""
        step = max(1, len(self.table.rows) // SAMPLE_CELLS)
        rows = pa.array(np.arange(0, len(self.table.rows), step))
        samples = [_sample(column, rows) for column in self.table.columns]
        numerals = Numerals(pc.utf8_trim_whitespace(pa.concat_arrays(samples)))
        signs = {".": numerals.only("."), ",": numerals.only(","), "?": numerals.ambiguous}
        counts = {sign: found.reshape(len(samples), -1).sum(1) for sign, found in signs.items()}
        is_numeric = numerals.is_number.reshape(len(samples), -1).mean(1) > 0.1
        return [
            {sign for sign in signs if counts[sign][column] and is_numeric[column]}
            for column in range(len(samples))
        ]

    @cached_property
    def _of_file(self) -> str | None:
        marks = set().union(*self._shown) - {"?"}
        return marks.pop() if len(marks) == 1 else None


def _sample(column: pa.ChunkedArray, rows: pa.Array) -> pa.Array:
    if column.type != pa.string():
        return pa.nulls(len(rows), pa.string())
    return column.take(rows).combine_chunks()


def is_day_first(texts: pa.Array, name: str) -> bool:
    parts = pc.extract_regex(texts, DAY_AND_MONTH)
    first, second = captured(parts, "first"), captured(parts, "second")
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return bool(day_first)
    unclear = (np.abs(first - second) > 0) & ~matches(pc.struct_field(parts, "mark"), r"\.")
    if unclear.any():
        raise InputError(
            f"{quoted(texts[int(unclear.argmax())].as_py())} in {quoted(name)} may have the day "
            "or the month first. Save the dates like 2024-01-31, or --drop the column."
        )
    return True  # nobody writes the month first with dots
