"""A table's cells, before their meaning is known."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hyperstrip.errors import InputError
from hyperstrip.text import folded, listed, quoted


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
    labels: str | None = None
    """How labels are read: exact, loose, or None to judge each column by itself."""
    delimiter: str | None = None
    """Of a text file, or a comma for a sheet. None where the cells came with their types."""

    def name(self, column: int) -> str:
        if self.header is None:
            return f"column {column + 1}"
        return self.header[column] or f"unnamed column {column + 1}"

    def place(self, row: int) -> str:
        return f"row {self.rows[row]}"

    def places(self, rows: np.ndarray) -> str:
        return listed([self.place(row) for row in np.flatnonzero(rows)[:3]], total=rows.sum())

    def keep(self, rows: np.ndarray) -> "Table":
        """The rows where a mask is true."""
        first = int(rows.argmax())
        if rows[first:].all():
            columns = [column[first:] for column in self.columns]
        else:
            columns = pa.table(self.columns, names=[""] * len(self.columns)).filter(rows).columns
        return replace(self, columns=columns, rows=self.rows[rows])

    def counterparts(
        self, wanted: Sequence[int], header: Sequence[str] | None, width: int
    ) -> list[int]:
        """Where the `wanted` columns of another table are in this one, by name or else position."""
        if not (header and self.header) or list(header) == self.header:
            if len(self.columns) != width:
                raise InputError(
                    f"{self.source} has {len(self.columns)} columns and the training table has "
                    f"{width}. Give both the same columns, or a header."
                )
            return list(wanted)
        places = {folded(name): i for i, name in enumerate(self.header)}
        places |= {name: i for i, name in enumerate(self.header)}
        names = [header[i] if header[i] in places else folded(header[i]) for i in wanted]
        if absent := [header[i] for i, n in zip(wanted, names, strict=True) if n not in places]:
            raise InputError(
                f"{self.source} has no column {listed(map(quoted, absent), 'or', most=8)}. "
                "Give it every column that the training table uses."
            )
        return [places[name] for name in names]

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
            f"{self.source} has {len(found) or 'no'} column{'s' if found else ''} {quoted(text)}. "
            f"Give {option} a position from 1 to {len(names)}, "
            f"or a name such as {listed([quoted(name) for name in choices], most=8)}."
        )
