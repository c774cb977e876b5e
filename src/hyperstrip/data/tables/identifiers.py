"""Columns that name or number the rows, or the groups that rows belong to."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from hyperstrip.data.likeness import Neighbours
from hyperstrip.data.tables.cells import Table
from hyperstrip.data.tables.labels import Column
from hyperstrip.data.tables.spellings import matches
from hyperstrip.text import words_of

FEW_VALUES = 20
FEWEST_GROUPS, FEWEST_IDS = 5, 10
MOST_EXAMINED = 16
INDIVIDUAL = (
    "user|customer|client|patient|person|participant|subject|subj|individual|respondent|speaker|"
    "writer|donor|student|employee|player|member|account|animal|mouse|rat|sample|specimen|case"
)
INDIVIDUAL_NAME = re.compile(rf"^({INDIVIDUAL})( ?(id|no|nr|num|number|code|key|name|#))?$")
ID_NAME = re.compile(rf"^id\b|\b(id|uuid|guid|identifier|mrn)$|^({INDIVIDUAL}|record|row)id$")
COUNTER_NAME = re.compile(
    rf"^(unnamed.*|column 1|index|index level \d+|#|{INDIVIDUAL}|record|obs|seq|serial|)$"
    r"|\b(idx|no|nr|number|row|key|code)$"
)
MEASURE_NAME = re.compile(
    r"\b(years?|age|date|days?|time|timestamp|temp|temperature|dose|size|rank(ing)?|position)\b"
)


def identifies_rows(name: str, column: Column) -> str:
    """Why the column is an ID, if it is. In a sorted file an ID gives the target away."""
    if not _is_discrete(column):
        return ""
    known, words = column.known, words_of(name)
    distinct = _distinct(known)
    is_unique = distinct >= 0.95 * len(known)
    if ID_NAME.search(words) and (is_unique or distinct > FEW_VALUES):
        return "it is an ID"
    if column.kind == "category":
        is_text = distinct > len(known) / 2 and (is_unique or distinct > FEW_VALUES)
        return "most values occur once, as in an ID or free text" if is_text else ""
    if not is_unique or MEASURE_NAME.search(words):
        return ""
    steps = np.diff(known)
    is_dense = distinct >= FEW_VALUES and np.ptp(known) < 2 * distinct
    counts_up = (steps == 1).all() or (is_dense and np.mean(steps > 0) > 0.9)
    is_named = COUNTER_NAME.search(words) and known.min() >= 0
    if words == "column 1":
        is_named = is_dense or (distinct >= FEW_VALUES and steps.min() > 0)
    return "it numbers the rows" if counts_up or is_named else ""


def find_group(
    table: Table, columns: Mapping[int, Column], likeness: Mapping[int, float], sample: Neighbours
) -> int | None:
    """The ID that rows share. Of several, the coarsest among those that tell most of the target.

    `likeness` is how alike the targets of neighbours in each column are.
    """
    telling = sorted(columns, key=lambda index: -likeness[index])[:MOST_EXAMINED]
    found = [index for index, column in columns.items() if _is_named_id(table.name(index), column)]
    found += [i for i in telling if likeness[i] > 0.2 and _acts_as_id(i, columns, sample)]
    sizes = {index: _distinct(columns[index].known) for index in found}
    shared = [index for index in found if sizes[index] < len(columns[index].known)]
    enough = max([likeness[index] for index in shared], default=0) / 2
    best = [index for index in shared if likeness[index] >= enough or enough < 0.05]
    return min(best, key=sizes.__getitem__, default=None)


def _is_named_id(name: str, column: Column) -> bool:
    """By its name, or by labels that are one prefix and a number, such as P001."""
    words = words_of(name)
    is_individual, is_id = INDIVIDUAL_NAME.search(words), ID_NAME.search(words)
    if not (is_individual or is_id or column.labels is not None) or not _is_discrete(column):
        return False
    if 2 * len(column.known) < len(column.values):
        return False
    if (distinct := _distinct(column.known)) > FEW_VALUES:
        return bool(is_individual or is_id or _are_serial(column))
    # Among few values, "subject" and "animal" may as well hold maths and cats.
    is_numbered = column.labels is None or matches(column.labels, r"\d").all()
    if is_individual and (is_id or is_numbered):
        return distinct >= FEWEST_GROUPS
    return bool(is_id) and distinct >= FEWEST_IDS


def _are_serial(column: Column) -> bool:
    assert column.labels is not None
    prefixes = pc.replace_substring_regex(column.labels[:1000], r"\d+$", "#").unique()
    return len(prefixes) == 1


def _acts_as_id(index: int, columns: Mapping[int, Column], sample: Neighbours) -> bool:
    """Whatever its name: rows that share a value are alike, and rows of the next value are not."""
    column = columns[index]
    if not _is_discrete(column):
        return False
    keys = sample.of(column.values)
    counts = np.unique(keys, return_counts=True)[1]
    if not FEW_VALUES < len(counts) < len(keys) - FEW_VALUES or counts.max() > len(keys) / 5:
        return False
    others = [c for i, c in columns.items() if i != index and c.kind == "number"][:MOST_EXAMINED]
    if len(others) < 2:
        return False
    within, between = np.mean([sample.within_and_between(keys, c.values) for c in others], axis=0)
    return within > 0.5 and (column.kind == "category" or between < within / 3)


def _is_discrete(column: Column) -> bool:
    if column.kind not in ("number", "category") or (column.values[:100] % 1 > 0).any():
        return False
    known = column.known
    return len(known) > 1 and known.min() < known.max() and (known == np.rint(known)).all()


def _distinct(values: np.ndarray) -> int:
    if values.dtype.kind == "i":
        return int(np.count_nonzero(np.bincount(values)))
    return int(np.count_nonzero(np.diff(np.sort(values)))) + 1
