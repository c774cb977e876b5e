"""Whether 1.234 is about one or about a thousand, and whether 01/02 is in January."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.spellings import DAY_AND_MONTH, Numerals, captured, matches
from hyperstrip.errors import InputError
from hyperstrip.text import quoted

FEW_CELLS = 10
FIRST_CELLS = 20
SAMPLE_CELLS = 20_000
CERTAIN_MARK = re.compile(r"(?m)^-?(?:0([.,])\d+|\d+([.,])(?:\d\d?|\d{4,}))$")


class DecimalMarks:
    """A column's mark is told by its own values, else by those of the other columns."""

    def __init__(self, table: Table, given: str | None) -> None:
        if given not in (None, ".", ","):
            raise InputError(f"{quoted(str(given))} is no decimal mark. Give --decimal '.' or ','.")
        self.table = table
        self.given = given

    def evident(self, cells: pa.ChunkedArray) -> tuple[str | None, bool]:
        """The mark to try on a column of bare numbers, and whether its first cells prove it."""
        first = "\n".join(filter(None, cells[:FIRST_CELLS].to_pylist()))
        if found := CERTAIN_MARK.search(first):
            return found[1] or found[2], True
        return self.given or (self._of_file if re.search(r"\d[.,]\d", first) else None), False

    def settle(self, column: int, texts: pa.Array, numerals: Numerals, usual: str | None) -> str:
        """The mark, from all of a column's values. `usual` is what it had in another table."""
        marks = [mark for mark in ".," if numerals.only(mark).any()]
        if len(marks) == 1 or self.given or not numerals.ambiguous.any():
            return marks[0] if len(marks) == 1 else self.given or "."
        example = texts[int(numerals.ambiguous.argmax())].as_py()
        shown, other = ".," if "." in example else ",."
        assumed = self._of_file or usual or (self.table.usual_mark if shown == "." else None)
        # Three decimals in every fraction, beside whole numbers with none, are seldom decimals.
        grouped = numerals.is_number & ~numerals.ambiguous & matches(texts, "[1-9]")
        is_odd = (
            assumed == shown != usual and grouped.any() and numerals.ambiguous.sum() > FEW_CELLS
        )
        if assumed and not marks and not is_odd:
            return assumed
        raise InputError(
            f"{quoted(example)} in {quoted(self.table.name(column))} may have a decimal mark or a "
            f"thousands separator. Give --decimal '{other}' if it is thousands, "
            f"or else --decimal '{shown}'."
        )

    def overrules(self, mark: str) -> bool:
        return mark == self.given and self._of_file not in (None, mark)

    @cached_property
    def _of_file(self) -> str | None:
        """The one mark that the first rows of the number columns show, if there is one."""
        columns = [cells for cells in self.table.columns if cells.type == pa.string()]
        if not columns:
            return None
        rows = max(FIRST_CELLS, SAMPLE_CELLS // len(columns))
        samples = [cells[:rows].combine_chunks() for cells in columns[: SAMPLE_CELLS // rows]]
        numerals = Numerals(pc.utf8_trim_whitespace(pa.concat_arrays(samples)))
        shape = (len(samples), -1)
        is_numeric = numerals.is_number.reshape(shape).mean(1) > 0.1
        marks = [mark for mark in ".," if numerals.only(mark).reshape(shape)[is_numeric].any()]
        return marks[0] if len(marks) == 1 else None


def is_day_first(texts: pa.Array, name: str, usual: bool | None) -> bool | None:
    """None if it makes no difference. `usual` is what the column had in another table."""
    parts = pc.extract_regex(texts, DAY_AND_MONTH)
    first, second = captured(parts, "first"), captured(parts, "second")
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return bool(day_first)
    unclear = (np.abs(first - second) > 0) & ~matches(pc.struct_field(parts, "mark"), r"\.")
    if unclear.any() and usual is None:
        raise InputError(
            f"{quoted(texts[int(unclear.argmax())].as_py())} in {quoted(name)} may have the day "
            "or the month first. Save the dates like 2024-01-31, or --drop the column."
        )
    return usual if unclear.any() else None
