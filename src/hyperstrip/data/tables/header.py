"""Which of a file's first rows names the columns, and which is the first example."""

import re
from collections import Counter
from itertools import pairwise
from statistics import median_low

from hyperstrip.data.tables.spellings import MISSING, NO_VALUE, looks_like_value

Row = list[str]


class Head:
    """The first rows that are not blank, judged against what their columns mostly hold."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = [[cell.casefold() for cell in row] for row in rows]
        columns = list(zip(*self.rows, strict=True))
        later = len(rows) // 2
        self.usual_fill = median_low(_fill(row) for row in rows[later:])
        self.value_columns = [i for i, cells in enumerate(columns) if _holds_values(cells[later:])]
        self.label_counts = {
            i: Counter(cells)
            for i, cells in enumerate(columns)
            if i not in self.value_columns and _holds_labels(cells[later:])
        }

    def header(self) -> int | None:
        """Of the rows of names above the data, the one with the most different names."""
        above = [i for i in range(self._first_full_example()) if self._names_columns(i)]
        best = max(above, key=lambda i: len(set(self.rows[i]) - {""}), default=None)
        return best if best is not None and not self._is_sparse(best) else None

    def first_example(self, header: int | None) -> int:
        """Skips units below a header, or titles above data that has no header."""
        skip = self._is_title if header is None else self._holds_units
        start = 0 if header is None else header + 1
        return next((i for i in range(start, len(self.rows)) if not skip(i)), start)

    def _first_full_example(self) -> int:
        for i in range(len(self.rows) - 1):
            is_full = _fill(self.rows[i]) >= self.usual_fill
            if is_full and not self._names_columns(i) and not self._names_columns(i + 1):
                return i
        return max(1, len(self.rows) - 1)

    def _names_columns(self, i: int) -> bool:
        row = self.rows[i]
        words, values = self._words_and_values(i)
        repeats = [seen[row[column]] > 1 for column, seen in self.label_counts.items()]
        if words > len(values) or _counts_up(row):
            return True
        if any(repeats) or (not words and not repeats and self.value_columns):
            return False
        if not self.value_columns:
            return bool(repeats) or i == 0
        # Years or wavelengths as names, beside a name that is unlike the rest of its column.
        return _ascend(values) and (len(values) > 2 or words > 0)

    def _words_and_values(self, i: int) -> tuple[int, list[str]]:
        cells = [self.rows[i][column] for column in self.value_columns]
        values = [cell for cell in cells if looks_like_value(cell)]
        return sum(not _is_gap(cell) for cell in cells) - len(values), values

    def _holds_units(self, i: int) -> bool:
        words, values = self._words_and_values(i)
        only_signs = not re.search(r"\w", "".join(self.rows[i]))
        return only_signs or (words > 0 and not values and self._names_columns(i))

    def _is_title(self, i: int) -> bool:
        return self._is_sparse(i) and not self._words_and_values(i)[1]

    def _is_sparse(self, i: int) -> bool:
        return _fill(self.rows[i]) <= self.usual_fill / 2


def _fill(row: Row) -> int:
    return sum(map(bool, row))


def _is_gap(cell: str) -> bool:
    return cell in MISSING or cell.upper() in MISSING or bool(re.match(NO_VALUE, cell))


def _holds_values(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells[:30] if not _is_gap(cell)]
    return 2 * sum(map(looks_like_value, filled)) > len(filled)


def _holds_labels(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell]
    return 0 < 2 * len(set(filled)) <= len(filled)


def _counts_up(row: Row) -> bool:
    """0, 1, 2, … is what pandas writes for columns without names."""
    names = row[1:] if not row[0] else row
    return len(names) > 2 and names == [str(number) for number in range(len(names))]


def _ascend(cells: list[str]) -> bool:
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return True  # names that merely start with a digit
    steps = [after - before for before, after in pairwise(numbers)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)
