"""A table's cells, before their meaning is known."""

import difflib
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hyperstrip.data.wording import folded, listed, quoted
from hyperstrip.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    """Each row's number in its source, from 1."""
    header: list[str] | None = None
    ragged: dict[int, list[str]] = field(default_factory=dict)
    """The cells of rows that are longer or shorter than the others, by row number."""
    usual_mark: str | None = "."
    """The decimal mark of a value such as 1.234 when no other value tells."""
    is_test: np.ndarray | None = None

    def name(self, column: int) -> str:
        if self.header is None:
            return f"column {column + 1}"
        return self.header[column] or f"unnamed column {column + 1}"

    def place(self, row: int) -> str:
        in_test = self.is_test is not None and self.is_test[row]
        return f"row {self.rows[row]}{' of the test table' if in_test else ''}"

    def places(self, rows: np.ndarray) -> str:
        return listed([self.place(row) for row in np.flatnonzero(rows)[:3]], total=rows.sum())

    def keep(self, rows: np.ndarray) -> "Table":
        """The rows where a mask is true."""
        first = int(rows.argmax())
        if rows[first:].all():
            columns = [column[first:] for column in self.columns]
        else:
            columns = pa.table(self.columns, names=[""] * len(self.columns)).filter(rows).columns
        is_test = None if self.is_test is None else self.is_test[rows]
        return replace(self, columns=columns, rows=self.rows[rows], is_test=is_test)

    def find(self, wanted: str | int, option: str) -> int:
        """The column with this name, or else at this position: from 1, or from −1 at the end."""
        names = [self.name(column) for column in range(len(self.columns))]
        text = str(wanted)
        found = [i for i, name in enumerate(names) if name == text]
        found = found or [i for i, name in enumerate(names) if folded(name) == folded(text)]
        if len(found) == 1:
            return found[0]
        if re.fullmatch(r"-?\d+", text) and 0 < abs(int(text)) <= len(names):
            return int(text) - 1 if int(text) > 0 else len(names) + int(text)
        choices = difflib.get_close_matches(text, names) or names
        raise InputError(
            f"{self.source} has {len(found) or 'no'} column{'s' * bool(found)} {quoted(text)}. "
            f"Give {option} a position from 1 to {len(names)}, "
            f"or a name such as {listed([quoted(name) for name in choices], most=8)}."
        )
