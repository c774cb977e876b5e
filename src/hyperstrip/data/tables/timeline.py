"""When each row happened, from a date or its parts, and whether the target follows it."""

import re
from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np

from hyperstrip.data.likeness import Neighbours
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.labels import Column
from hyperstrip.data.tables.spellings import MONTHS
from hyperstrip.text import listed, quoted, words_of

PARTS = {  # from the largest, with the values that each can have
    "year|yr": (0, 2200),
    "quarter|qtr": (1, 4),
    "month|mnth|mon": (1, 12),
    "week|wk|week number": (0, 53),
    "day|day of month|day of year": (1, 366),
    "hour|hr": (0, 24),
    "minute": (0, 59),
}
STAMP_NAME = re.compile(r"(date|time|day|stamp|epoch|\bts|\bat|\bdt)$|^(date|time|yyyy)")
STEP_NAME = re.compile(r"(time )?(year|quarter|month|week|day|hour|minute|time|t|step|period)s?")
BIRTH_NAME = re.compile(r"birth|\b(born|dob)\b")  # it tells an age, not when a row happened
FEWEST_TIMES = 10
MOST_TRIED = 8


def find_time(
    table: Table, columns: Mapping[int, Column], sample: Neighbours, groups: np.ndarray | None
) -> tuple[np.ndarray, str] | None:
    """The times along which targets are most alike, with their columns' names, if any are."""
    best, most = None, 0.0
    for indices, time in list(_timelines(table, columns))[:MOST_TRIED]:
        sampled = sample.of(time)
        if np.isnan(sampled).mean() > 0.2 or len(np.unique(sampled)) < FEWEST_TIMES:
            continue
        # A table may interleave several series, such as those of its shops.
        others = (sample.of(column.values) for i, column in columns.items() if i not in indices)
        series = [keys for keys in others if len(np.unique(keys)) <= len(keys) / FEWEST_TIMES]
        for keys in (np.zeros(len(sampled)), *series[:MOST_TRIED]):
            found = sample.likeness_in_time(sampled, keys, groups)
            if found > most:
                best, most = (time, listed(quoted(table.name(i)) for i in indices)), found
    return best


def _timelines(
    table: Table, columns: Mapping[int, Column]
) -> Iterator[tuple[list[int], np.ndarray]]:
    parts: dict[int, tuple[int, np.ndarray]] = {}
    for index, column in columns.items():
        words = words_of(table.name(index))
        if BIRTH_NAME.search(words):
            continue
        if column.kind == "date" or (column.kind == "number" and _is_clock(words, column.known)):
            yield [index], column.values
        elif part := _part(words, column):
            parts.setdefault(part[0], (index, part[1]))
    if len(parts) > 1 and (0 in parts or {2, 4} <= parts.keys()):  # a year, or a month and a day
        indices, values = zip(*(parts[size] for size in sorted(parts)), strict=True)
        yield list(indices), reduce(lambda time, part: 400 * time + part, values)


def _is_clock(words: str, values: np.ndarray) -> bool:
    """Numbers such as 20240131, Unix times, or a count of days that goes up row by row."""
    is_stamp, is_step = STAMP_NAME.search(words), STEP_NAME.fullmatch(words)
    if not (is_stamp or is_step) or len(values) < FEWEST_TIMES:
        return False
    low, high = values.min(), values.max()
    ranges: list[tuple[float, float]] = [(1900_01, 2100_12), (1900_01_01, 2100_12_31)]
    ranges += [(3e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
    if is_stamp and any(start <= low and high <= end for start, end in ranges):
        return True
    steps = np.diff(np.sort(values))
    return bool(is_step and steps.min() > 0 and np.isclose(steps, np.median(steps)).mean() > 0.7)


def _part(words: str, column: Column) -> tuple[int, np.ndarray] | None:
    """Which of `PARTS` the column is, and its numbers."""
    for size, (names, (low, high)) in enumerate(PARTS.items()):
        if re.search(rf"\b({names})$", words) and not re.search(r"\b(per|of week)\b", words):
            values = column.values
            if column.labels is not None:
                months = (text[:3].lower() for text in column.labels[:30].to_pylist())
                numbers = [MONTHS.index(m) + 1 if m in MONTHS else np.nan for m in months]
                values = np.array([*numbers, np.nan])[np.where(values < 30, values, -1)]
            known = values[~np.isnan(values)]
            if len(known) and low <= known.min() and known.max() <= high and not (known % 1).any():
                return size, values
    return None
